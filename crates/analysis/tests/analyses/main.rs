//! Each analysis gives the known answer for a made-up profile.

mod annotate;
mod arcs;
mod butterfly;
mod diff;
mod filter;
mod graph;
mod made_up;
mod residency;
mod source;
mod tree;
