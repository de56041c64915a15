//! What changed between two profiles, in absolute terms, and whether it is more than noise.

mod matching;
mod noise;
mod tree;

use std::cmp::Reverse;

use dwell_profile::{Metric, Module, Profile};

pub use tree::{DiffNode, DiffTree};

use self::matching::Matching;
use self::noise::Noise;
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
    fn new(noise: &Noise, weights: [Weight; 2]) -> Self {
        Self { before: weights[0].value, after: weights[1].value, significant: noise.is_exceeded(weights) }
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
struct Comparison {
    matching: Matching,
    /// The cost before and after, for each number of the matching.
    costs: Vec<[Residency; 2]>,
}

impl Comparison {
    fn new(measures: [&Measure; 2]) -> Result<Self, Error> {
        if measures[0].metric().unit != measures[1].metric().unit {
            return Err(Error::Incomparable(measures[1].metric().name.clone()));
        }
        let matching = Matching::new(measures.map(|measure| measure.profile));
        let mut costs = vec![[Residency::default(); 2]; matching.subjects.len()];
        for (side, (measure, numbers)) in measures.iter().zip(&matching.numbers).enumerate() {
            for (number, cost) in measure.residency(|_, frame| numbers[frame.function]) {
                costs[number][side] = cost;
            }
        }
        Ok(Self { matching, costs })
    }

    /// The calls before and after, for each number of the matching that has any.
    fn calls(&self, measures: [&Measure; 2]) -> Vec<Option<[u64; 2]>> {
        let mut counts = vec![[0u64; 2]; self.costs.len()];
        for (side, (measure, numbers)) in measures.iter().zip(&self.matching.numbers).enumerate() {
            for (id, &number) in numbers.entries() {
                counts[number][side] = counts[number][side].saturating_add(measure.calls_of(id).unwrap_or(0));
            }
        }
        let both_count = (0..2).all(|side| counts.iter().any(|pair| pair[side] > 0));
        counts.into_iter().map(|pair| (both_count && pair != [0; 2]).then_some(pair)).collect()
    }

    fn noise(&self, measures: [&Measure; 2], tests: usize) -> Noise {
        Noise::new(measures, self.costs.iter().map(|pair| pair.map(|cost| cost.own)), tests)
    }
}

impl Diff {
    /// Compares two profiles by function.
    pub fn new(before: &Measure, after: &Measure) -> Result<Self, Error> {
        let measures = [before, after];
        let comparison = Comparison::new(measures)?;
        let is_used = |pair: &[Residency; 2]| pair.iter().any(|cost| cost.inclusive.value > 0);
        let used = comparison.costs.iter().filter(|pair| is_used(pair)).count();
        // Each row is judged twice: by its total and by its self cost.
        let noise = comparison.noise(measures, 2 * used);
        let calls = comparison.calls(measures);
        let pairs = comparison.matching.subjects.into_iter().zip(comparison.costs).zip(calls);
        let row = |((subject, pair), calls): ((Subject, [Residency; 2]), _)| DiffRow {
            subject,
            calls,
            inclusive: Change::new(&noise, pair.map(|cost| cost.inclusive)),
            own: Change::new(&noise, pair.map(|cost| cost.own)),
        };
        let mut rows: Vec<_> = pairs.filter(|((_, pair), _)| is_used(pair)).map(row).collect();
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
            && is_rerun(before.profile, after.profile)
        {
            let text = "Both ran the same command and the same binaries, so these changes come from the input \
                        or the machine.";
            gaps.insert(0, Gap::general(text));
        }
        Ok(Self {
            metric: after.metric().clone(),
            total: Change::new(&noise, measures.map(|measure| measure.total)),
            drift: noise.drift,
            rows,
            gaps,
        })
    }
}

/// Whether the command is the same, and no module that both profiles have was rebuilt or lacks a build-id.
fn is_rerun(before: &Profile, after: &Profile) -> bool {
    let is_unchanged = |module: &Module| {
        let mut twins = before.modules.iter().filter(|twin| twin.path == module.path);
        twins.all(|twin| twin == module && (!module.build_id.is_empty() || module.path.starts_with('[')))
    };
    !after.run.command.is_empty()
        && before.run.command == after.run.command
        && after.modules.iter().all(is_unchanged)
}

fn gaps(measures: [&Measure; 2], drift: f64) -> Vec<Gap> {
    let mut gaps = Vec::new();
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
