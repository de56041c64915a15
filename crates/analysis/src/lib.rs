//! Turns a profile into answers. Every analysis returns data and does no I/O.
//!
//! A [`Filter`] narrows a profile to a smaller profile. A [`Measure`] sums one metric over its stack
//! tree, and the analyses read that.

#![forbid(unsafe_code)]

mod filter;
mod gaps;
mod measure;
pub mod names;
pub mod report;
pub mod summary;
mod weight;

pub use filter::Filter;
pub use gaps::Gap;
pub use measure::{Measure, Step};
pub use weight::{Share, Weight};

/// A question that the profile cannot answer.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A name given by the user matches nothing.
    #[error("no {kind} matches `{wanted}`{}", suggest(nearest))]
    NoMatch {
        /// What was looked for, such as `function`.
        kind: &'static str,
        /// The name as given.
        wanted: String,
        /// The most similar names that exist.
        nearest: Vec<String>,
    },
    /// A range of time was asked of samples that have no times.
    #[error("this profile has no sample times, so --from and --to cannot apply")]
    Untimed,
    /// The range of time ends before it starts.
    #[error("--from must be earlier than --to")]
    EmptyRange,
}

fn suggest(nearest: &[String]) -> String {
    if nearest.is_empty() { String::new() } else { format!("; the nearest: {}", nearest.join(", ")) }
}
