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
//!
//! `dwell heap` and `dwell count` start and follow their programs through [`Program`] too, and write their
//! files through [`Rewriter`].

pub mod clock;
pub mod doctor;
mod error;
mod options;
mod outcome;
mod output;
pub mod perf_records;
mod procfs;
mod samplers;
mod session;
mod target;
mod tracker;

pub use error::Error;
pub use options::{Listener, Options, SamplerChoice, Setup, Subject, Window};
pub use outcome::{Progress, Recording};
pub use output::{Extent, Namer, Pending, Rewriter};
pub use procfs::{Task, parse_maps};
pub use samplers::perf::{Counter, Tally};
pub use session::record;
pub use target::launch::{Environment, Invocation, find_program};
pub use target::preload;
pub use target::program::{Notice, Program};
pub use tracker::{Binaries, own_vdso, read_perf_map};
