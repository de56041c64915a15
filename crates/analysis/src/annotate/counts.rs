//! What a counted profile knows of an instruction or a line, whichever metric is shown.

use std::ops::AddAssign;

use dwell_profile::{LocationId, Metric, Profile, Table};

use crate::measure::weighted;

/// The metrics that count executions, as dwell and Valgrind name them.
pub const EXECUTIONS: [&str; 2] = [Metric::INSTRUCTIONS, "Ir"];

/// A kind of simulated miss.
pub struct Miss {
    /// Its name, which is also that of dwell's metric.
    pub name: &'static str,
    /// The heading of a narrow column.
    pub short: &'static str,
    /// Valgrind's events that add up to it.
    events: &'static [&'static str],
}

/// The kinds, in the order of [`Counts::misses`].
pub const MISSES: [Miss; 4] = [
    Miss { name: "i1-misses", short: "I1", events: &["I1mr"] },
    Miss { name: "d1-misses", short: "D1", events: &["D1mr", "D1mw"] },
    Miss { name: "ll-misses", short: "LL", events: &["ILmr", "DLmr", "DLmw"] },
    Miss { name: "branch-misses", short: "br", events: &["Bcm", "Bim"] },
];

impl Miss {
    /// Whether the profile counts misses of this kind.
    pub fn is_in(&self, profile: &Profile) -> bool {
        profile.metrics.iter().any(|metric| self.is_counted_by(metric))
    }

    /// Whether the metric counts misses of this kind.
    pub fn is_counted_by(&self, metric: &Metric) -> bool {
        metric.exact && (metric.name == self.name || self.events.contains(&&*metric.name))
    }
}

/// The events at one or more instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// How often they ran.
    pub executions: u64,
    /// How often they jumped.
    pub taken: u64,
    /// How often they missed, for each of [`MISSES`].
    pub misses: [u64; MISSES.len()],
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.executions = self.executions.saturating_add(other.executions);
        self.taken = self.taken.saturating_add(other.taken);
        self.misses = std::array::from_fn(|kind| self.misses[kind].saturating_add(other.misses[kind]));
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut total = Self::default();
        counts.for_each(|counts| total += counts);
        total
    }
}

/// The events at each location, or none if the profile does not count executions.
pub(super) fn by_location(profile: &Profile) -> Option<Table<LocationId, Counts>> {
    let executions = profile.metrics.find(|metric| metric.exact && EXECUTIONS.contains(&&*metric.name))?;
    let mut counts = profile.locations.map(|_| Counts::default());
    for (id, metric) in profile.metrics.entries() {
        let kind = MISSES.iter().position(|miss| miss.is_counted_by(metric));
        for (sample, weight) in weighted(profile, id).take_while(|_| id == executions || kind.is_some()) {
            let mut more = Counts::default();
            *kind.map_or(&mut more.executions, |kind| &mut more.misses[kind]) = weight.value;
            counts[profile.stacks[sample.stack].location] += more;
        }
    }
    for jump in &profile.jumps {
        counts[jump.from] += Counts { taken: jump.taken, ..Counts::default() };
    }
    Some(counts)
}
