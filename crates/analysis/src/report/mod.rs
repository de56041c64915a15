//! The residency table.

mod groups;
mod row;

use std::cmp::Reverse;

use dwell_profile::{Metric, Profile};

use self::groups::{Key, group, module_without_lines};
pub use self::row::{Row, Subject};
use crate::measure::{Residency, weighted};
use crate::{Data, Error, Gap, Measure, Weight, labels};

/// Why the totals of files and modules can be too large in a profile of calls.
pub const RETURNING_CALLS: &str =
    "Without whole stacks, a total is an upper bound where calls leave a file or module and come back to it.";

/// What the rows of a report stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum GroupBy {
    /// Functions, inlined ones included.
    #[default]
    Function,
    /// Source lines.
    Line,
    /// Source files.
    File,
    /// Executables and libraries.
    Module,
    /// Threads.
    Thread,
    /// Processes.
    Process,
    /// Running, runnable, and waiting in each system call.
    State,
    /// The values of the label with this key.
    Label(String),
}

impl GroupBy {
    /// Fails if the profile lacks what the rows would stand for.
    pub fn check(&self, profile: &Profile) -> Result<(), Error> {
        match self {
            Self::Function => Ok(()),
            Self::Line => Data::Lines.require(profile, "--by line"),
            Self::File => Data::Files.require(profile, "--by file"),
            Self::Module => Data::Modules.require(profile, "--by module"),
            Self::Thread => Data::Threads.require(profile, "--by thread"),
            Self::Process => Data::Processes.require(profile, "--by process"),
            Self::State => Data::States.require(profile, "--by state"),
            Self::Label(key) => labels::require_key(profile, key, "--by label"),
        }
    }
}

/// The column by which rows fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortBy {
    /// Residency.
    #[default]
    Inclusive,
    /// Self cost.
    Own,
    /// How often a function was called.
    Calls,
}

/// The answer of `dwell report`.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// What the rows stand for.
    pub by: GroupBy,
    /// The metric of the rows.
    pub metric: Metric,
    /// Its total.
    pub total: Weight,
    /// Every metric with its total.
    pub metrics: Vec<(Metric, Weight)>,
    /// The samples whose stack is cut.
    pub truncated: Weight,
    /// What is missing, and why.
    pub gaps: Vec<Gap>,
    /// The rows within the limit.
    pub rows: Vec<Row>,
    /// How many rows are past the limit.
    pub omitted: usize,
}

impl Report {
    /// Ranks everything in the profile, and keeps the first `limit` rows.
    pub fn new(measure: &Measure, by: GroupBy, sort: SortBy, limit: Option<usize>) -> Self {
        let profile = measure.profile;
        let mut groups = group(measure, &by);
        let calls = |key: Key| match (key, &by) {
            (Key::Function(id), GroupBy::Function) => measure.calls_of(id),
            _ => None,
        };
        groups.sort_by_key(|&(key, cost)| {
            let (inclusive, own) = (cost.inclusive.value, cost.own.value);
            Reverse(match sort {
                SortBy::Inclusive => (inclusive, own),
                SortBy::Own => (own, inclusive),
                SortBy::Calls => (calls(key).unwrap_or(0), inclusive),
            })
        });
        let shown = groups.len().min(limit.unwrap_or(usize::MAX));
        let row = |&(key, cost): &(Key, Residency)| Row {
            calls: calls(key),
            ..cost.row(measure, key.subject(profile))
        };
        let rows = groups[..shown].iter().map(row).collect();
        let total_of = |metric| weighted(profile, metric).map(|(_, weight)| weight).sum();
        let mut gaps = measure.gaps();
        if matches!(by, GroupBy::File | GroupBy::Module) && !measure.has_stacks() && !profile.arcs.is_empty()
        {
            gaps.push(Gap::general(RETURNING_CALLS));
        }
        if by == GroupBy::Line {
            gaps.extend(module_without_lines(measure, &groups));
        }
        Self {
            by,
            metric: measure.metric().clone(),
            total: measure.total,
            metrics: profile.metrics.entries().map(|(id, metric)| (metric.clone(), total_of(id))).collect(),
            truncated: measure.truncated(),
            gaps,
            rows,
            omitted: groups.len() - shown,
        }
    }
}
