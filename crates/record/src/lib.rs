//! Records where a program's threads run and wait.
//!
//! ```text
//! samplers ─ events ─▶ tracker ─ batches ─▶ output thread ─▶ .dwell file
//!                        ▲ unwinds stacks       names addresses
//!            /proc ──────┘ keeps the books
//! ```
//!
//! Samplers see running threads. The tracker reads waiting ones from `/proc`, and divides each thread's
//! kernel clocks among what was seen. All of that happens while the program runs.

pub mod clock;
pub mod doctor;
mod error;
mod options;
mod output;
pub mod perf_records;
mod procfs;
mod samplers;
mod session;
mod target;
mod tracker;

pub use error::Error;
pub use options::{Listener, Options, SamplerChoice, Subject};
pub use output::{Extent, Namer, Pending};
pub use procfs::{Task, parse_maps};
pub use samplers::perf::{Counter, Tally};
pub use session::{Progress, Recording, record};
pub use target::launch::{Environment, Invocation, find_program};
pub use target::preload;
pub use target::program::Program;
pub use tracker::{Binaries, own_vdso, read_perf_map};
