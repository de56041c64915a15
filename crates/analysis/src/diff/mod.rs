//! What changed between two profiles, in absolute terms, and whether it is more than noise.

mod machine;
mod matching;
mod noise;
mod tree;

use std::cmp::Reverse;

use dwell_profile::Metric;

pub use matching::own_costs;
pub use tree::{DiffNode, DiffTree};

use self::matching::Matching;
use self::noise::{Noise, Witness};
use crate::measure::Residency;
use crate::report::Subject;
use crate::{Error, Gap, Measure, Weight};

/// A common factor is pointed out when it is this far from 1.
const NOTABLE_DRIFT: f64 = 0.05;

/// One cost in both profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// In the old profile.
    pub before: u64,
    /// In the new profile.
    pub after: u64,
    /// The difference is beyond noise.
    pub significant: bool,
}

impl Change {
    /// `steady` is the part of `weights` that the machine does not make erratic. It must have changed too.
    fn new(noise: &Noise, weights: [Weight; 2], steady: [Weight; 2]) -> Self {
        let significant = noise.is_exceeded(weights) && noise.is_exceeded(steady);
        Self { before: weights[0].value, after: weights[1].value, significant }
    }

    /// The difference without its sign.
    pub fn size(self) -> u64 {
        self.before.abs_diff(self.after)
    }

    /// `new`, `gone`, `more` or `less`, or `same` if the difference is within noise.
    pub fn verdict(self) -> &'static str {
        match self {
            Self { significant: false, .. } => "same",
            Self { before: 0, .. } => "new",
            Self { after: 0, .. } => "gone",
            Self { before, after, .. } if after > before => "more",
            Self { .. } => "less",
        }
    }
}

/// One function in both profiles.
#[derive(Clone, Debug, PartialEq)]
pub struct DiffRow {
    /// The function.
    pub subject: Subject,
    /// Its cost with all that it calls.
    pub inclusive: Change,
    /// Its self cost.
    pub own: Change,
    /// How often it was called before and after, where both profiles count calls.
    pub calls: Option<[u64; 2]>,
}

/// The answer of `dwell diff`.
#[derive(Clone, Debug, PartialEq)]
pub struct Diff {
    /// The metric.
    pub metric: Metric,
    /// Its total.
    pub total: Change,
    /// The factor by which the typical function changed. That much is allowed for as the machine's drift.
    pub drift: f64,
    /// Functions that changed in their own code come first, then those that changed through their
    /// callees, then the rest. Each group falls by the size of the change.
    pub rows: Vec<DiffRow>,
    /// What is missing from either profile, and what else a reader should know.
    pub gaps: Vec<Gap>,
}

/// Two profiles with their functions matched.
pub struct Comparison<'a> {
    measures: [&'a Measure<'a>; 2],
    /// The same without what the machine makes erratic, if there is any of that.
    steady: Option<[Measure<'a>; 2]>,
    matching: Matching,
    /// The cost before and after, for each number of the matching.
    costs: Vec<[Residency; 2]>,
}

impl<'a> Comparison<'a> {
    /// Matches the old one's functions with the new one's.
    pub fn new(measures: [&'a Measure<'a>; 2]) -> Result<Self, Error> {
        if measures[0].metric().unit != measures[1].metric().unit {
            return Err(Error::Incomparable(measures[1].metric().name.clone()));
        }
        let matching = Matching::new(measures.map(|measure| measure.profile));
        Ok(Self { measures, steady: machine::steady(measures), costs: matching.costs(measures), matching })
    }

    /// The calls before and after, for each number of the matching that has any.
    fn calls(&self) -> Vec<Option<[u64; 2]>> {
        let mut counts = vec![[0u64; 2]; self.costs.len()];
        for (side, (measure, numbers)) in self.measures.iter().zip(&self.matching.numbers).enumerate() {
            for (id, &number) in numbers.entries() {
                counts[number][side] = counts[number][side].saturating_add(measure.calls_of(id).unwrap_or(0));
            }
        }
        let both_count = (0..2).all(|side| counts.iter().any(|pair| pair[side] > 0));
        counts.into_iter().map(|pair| (both_count && pair != [0; 2]).then_some(pair)).collect()
    }

    fn noise(&self, tests: usize) -> Noise {
        let unchanged = machine::unchanged_modules(self.measures.map(|measure| measure.profile));
        let witness = |(pair, subject): (&[Residency; 2], &Subject)| Witness {
            own: pair.map(|cost| cost.own),
            is_unchanged: unchanged.contains(&&*subject.module),
        };
        Noise::new(self.measures, self.costs.iter().zip(&self.matching.subjects).map(witness), tests)
    }

    fn steady(&self) -> [&Measure<'a>; 2] {
        self.steady.as_ref().map_or(self.measures, |steady| steady.each_ref())
    }

    fn total(&self, noise: &Noise) -> Change {
        let [whole, steady] = [self.measures, self.steady()].map(|pair| pair.map(|measure| measure.total));
        Change::new(noise, whole, steady)
    }
}

impl Diff {
    /// Compares two profiles by function.
    pub fn new(before: &Measure, after: &Measure) -> Result<Self, Error> {
        Ok(Self::of(&Comparison::new([before, after])?))
    }

    /// The same for profiles that are already matched.
    pub fn of(comparison: &Comparison) -> Self {
        let measures @ [before, after] = comparison.measures;
        let is_used = |pair: &[Residency; 2]| pair.iter().any(|cost| cost.inclusive.value > 0);
        let used = comparison.costs.iter().filter(|pair| is_used(pair)).count();
        // Each row is judged twice: by its total and by its self cost.
        let noise = comparison.noise(2 * used);
        let (costs, calls) = (&comparison.costs, comparison.calls());
        let steady = comparison.steady.is_some().then(|| comparison.matching.costs(comparison.steady()));
        let row = |number: usize| {
            let (whole, steady) = (costs[number], steady.as_ref().unwrap_or(costs)[number]);
            DiffRow {
                subject: comparison.matching.subjects[number].clone(),
                inclusive: Change::new(&noise, whole.map(|it| it.inclusive), steady.map(|it| it.inclusive)),
                own: Change::new(&noise, whole.map(|it| it.own), steady.map(|it| it.own)),
                calls: calls[number],
            }
        };
        let mut rows: Vec<_> = (0..costs.len()).filter(|&number| is_used(&costs[number])).map(row).collect();
        rows.sort_by_key(|DiffRow { inclusive, own, .. }| {
            let size = if inclusive.significant { inclusive.size() } else { own.size() };
            Reverse((
                inclusive.significant,
                own.significant,
                size,
                inclusive.size(),
                own.size(),
                inclusive.after,
            ))
        });
        let mut gaps = gaps(measures, noise.drift);
        if rows.first().is_some_and(|row| row.inclusive.significant)
            && machine::is_rerun([before.profile, after.profile])
        {
            let text = "Both ran the same command and the same binaries, so these changes come from the input \
                        or the machine.";
            gaps.insert(0, Gap::general(text));
        }
        Self {
            metric: after.metric().clone(),
            total: comparison.total(&noise),
            drift: noise.drift,
            rows,
            gaps,
        }
    }
}

fn gaps(measures: [&Measure; 2], drift: f64) -> Vec<Gap> {
    let mut gaps = Vec::from_iter(machine::contention(measures));
    if (drift - 1.0).abs() >= NOTABLE_DRIFT {
        let text = format!(
            "Most functions moved together, and {:+.0}% is allowed for as the machine's drift. If the \
             program changed throughout, time several runs of each version.",
            (drift - 1.0) * 100.0
        );
        gaps.push(Gap::general(text));
    }
    let [before, after] = measures.map(Measure::gaps);
    gaps.extend(after.iter().filter(|gap| before.contains(gap)).cloned());
    for (side, own, other) in [("Before", &before, &after), ("After", &after, &before)] {
        let apart = own.iter().filter(|gap| !other.contains(gap));
        gaps.extend(apart.map(|gap| Gap { text: format!("({side}) {}", gap.text), ..gap.clone() }));
    }
    gaps
}
