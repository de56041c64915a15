//! Counts exactly what a program runs: dwell's side of `dwell count`.
//!
//! The program runs under the translator in `dwell-translate`, which leaves raw counters in shared memory.
//! This crate launches it (`session`), picks up the counters of each thread that ends (`harvest`), and adds
//! them up by instruction, arc and stack (`reader`, `sums`).

mod harvest;
mod host;
mod metrics;
mod places;
mod program;
mod reader;
mod session;
mod sums;

pub use dwell_translate::board::Geometry;
pub use host::host_caches;
pub use session::{Counted, Error, Options, count};
