//! Finds out whether one thing is faster than another.
//!
//! [`rounds::run`] interleaves any contenders that yield a cost, and decides when to stop. [`measure`]
//! applies it to commands, and a [`Report`] holds the figures and verdicts. [`asm`] times instructions.
//! A [`Gain`] holds the verdicts on profile-guided builds.

pub mod asm;
mod baseline;
mod compare;
mod counting;
mod error;
mod gain;
mod image;
mod interrupt;
mod job;
mod launcher;
mod machine;
mod measure;
mod report;
pub mod rounds;
mod stage;
mod statistics;
mod wire;

pub use baseline::Baseline;
pub use compare::{Comparison, Verdict};
pub use counting::{Functions, Metric};
pub use error::Error;
pub use gain::{Contest, Gain, Step};
pub use interrupt::catch_interrupt;
pub use job::{Invocation, Job, MOST_JOBS, Shell, Templates};
pub use machine::Machine;
pub use measure::{Counters, Measurement, Options, Progress, Run, measure};
pub use report::{Judgement, Outcome, Report};
pub use statistics::Distribution;
