//! `dwell record` on programs whose right profile is known, with every sampler and as every kind of user.

mod attach;
mod faults;
mod harmless;
mod lab;
mod runtimes;
mod shares;
mod stacks;
mod stress;
mod symbols;
