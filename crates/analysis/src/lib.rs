//! Turns a profile into answers. Every analysis returns data and does no I/O.
//!
//! A [`Filter`] narrows a profile to a smaller profile. A [`Measure`] sums one metric over its stack
//! tree, and the analyses read that.

#![forbid(unsafe_code)]

pub mod annotate;
pub mod arcs;
pub mod butterfly;
mod calls;
mod check;
pub mod diff;
pub mod draw;
mod filter;
pub mod focus;
mod gaps;
pub mod graph;
pub mod labels;
mod lacks;
mod measure;
pub mod memory;
pub mod names;
pub mod report;
pub mod source;
pub mod summary;
pub mod tree;
mod weight;

use dwell_profile::{MetricId, Profile};

pub use check::Check;
pub use filter::Filter;
pub use gaps::Gap;
pub use lacks::Data;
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
    /// The metric is one that another command measures.
    #[error("this profile has no `{wanted}`, only {present}; `{command}` measures that")]
    OtherMetric {
        /// The name as given.
        wanted: String,
        /// The profile's metrics.
        present: String,
        /// The command whose profiles have it.
        command: &'static str,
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
    /// A view or a filter needs whole stacks, and the metric has none.
    #[error("{wanted} needs whole stacks, and {lack}")]
    NoStacks {
        /// What needs them, such as `--focus`.
        wanted: &'static str,
        /// What there is instead, and what to try.
        lack: String,
    },
    /// A view or a filter needs data that the profile is without.
    #[error("{wanted} needs {}, and this profile has none{}", data.name(), data.remedy())]
    Lacks {
        /// What is missing.
        data: Data,
        /// What needs it, such as `--by line`.
        wanted: &'static str,
    },
    /// Some threads were asked for, and the calls are known only for all together.
    #[error("this profile does not say which thread made each call, so it cannot be narrowed to some")]
    SharedCalls,
    /// Two profiles count one metric in different units.
    #[error("cannot compare `{0}`: the two profiles measure it in different units")]
    Incomparable(String),
    /// The range of time ends before it starts.
    #[error("--from must be earlier than --to")]
    EmptyRange,
}

impl Error {
    /// The error for a `metric` without the stacks that are `wanted`.
    pub fn no_stacks(profile: &Profile, metric: MetricId, wanted: &'static str) -> Self {
        let lack = match profile.metrics.ids().find(|&id| arcs::has_stacks(profile, id)) {
            Some(other) => {
                let [name, other] = [metric, other].map(|id| &profile.metrics[id].name);
                format!("`{name}` has none; leave out --metric, or use `{other}`")
            }
            None if profile.arcs.is_empty() => {
                "this profile has only self costs; try `dwell report` or `dwell annotate`".to_owned()
            }
            None => "this profile has only calls; try `dwell graph` or `dwell butterfly`".to_owned(),
        };
        Self::NoStacks { wanted, lack }
    }
}

fn suggest(nearest: &[String]) -> String {
    if nearest.is_empty() { String::new() } else { format!("; the nearest: {}", nearest.join(", ")) }
}
