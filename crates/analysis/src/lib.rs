//! Turns a profile into answers. Every analysis returns data and does no I/O.
//!
//! A [`Filter`] narrows a profile to a smaller profile. A [`Measure`] sums one metric over its stack
//! tree, and the analyses read that.

#![forbid(unsafe_code)]

pub mod annotate;
pub mod butterfly;
mod calls;
mod check;
pub mod diff;
pub mod draw;
mod filter;
pub mod focus;
mod gaps;
pub mod graph;
mod measure;
pub mod memory;
pub mod names;
pub mod report;
pub mod source;
pub mod summary;
pub mod tree;
mod weight;

pub use check::Check;
pub use filter::Filter;
pub use gaps::Gap;
pub use measure::{Measure, Step};
pub use weight::{Share, Weight};

/// A question that the profile cannot answer.
#[derive(Debug, PartialEq, thiserror::Error)]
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
    /// A name given by the user matches several things, where one is needed.
    #[error("`{wanted}` matches {count} {kind}s; name one of them")]
    Ambiguous {
        /// What was looked for, such as `function`.
        kind: &'static str,
        /// The name as given.
        wanted: String,
        /// How many match.
        count: usize,
        /// The heaviest matches: a spelling that selects each, and its share of the total.
        matches: Vec<(String, f64)>,
    },
    /// The function or line exists, but has no cost.
    #[error("`{0}` is on none of the selected samples")]
    Unsampled(String),
    /// The filters leave nothing of this metric.
    #[error(
        "there are no `{0}` samples to show; loosen the filters, choose another --metric or record for longer"
    )]
    Empty(String),
    /// The view needs whole stacks.
    #[error("this profile has calls but no whole stacks; try `dwell graph` or `dwell butterfly`")]
    NoStacks,
    /// Two profiles count one metric in different units.
    #[error("cannot compare `{0}`: the two profiles measure it in different units")]
    Incomparable(String),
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
