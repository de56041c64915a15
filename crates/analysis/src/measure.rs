//! One metric summed over the stack tree.
//!
//! The samples are read once. After that every analysis takes time in proportion to the number of tree
//! nodes, however many samples there were and however deep the stacks go. Nothing here recurses.

use std::cell::OnceCell;
use std::hash::Hash;

use dwell_profile::{Frame, Id, Location, Metric, MetricId, Profile, Sample, StackId, Table};
use rustc_hash::FxHashMap;

use crate::report::{Row, Subject};
use crate::{Error, Share, Weight, names};

/// A profile seen through one metric.
pub struct Measure<'p> {
    /// The profile.
    pub profile: &'p Profile,
    /// The metric.
    pub metric: MetricId,
    /// The sum of all samples.
    pub total: Weight,
    /// For each stack, the samples with exactly that stack.
    pub own: Table<StackId, Weight>,
    /// For each stack, the samples with that stack or one that continues it.
    pub under: Table<StackId, Weight>,
    links: OnceCell<Links>,
}

/// The stack tree read downwards, without the stacks that have no weight under them.
struct Links {
    first_root: Option<StackId>,
    first_child: Table<StackId, Option<StackId>>,
    next_sibling: Table<StackId, Option<StackId>>,
}

/// A move in a depth-first walk of the stack tree.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Arrived from the parent.
    Enter(StackId),
    /// Done with all the children.
    Leave(StackId),
}

/// What one function, line or other key costs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Residency {
    /// The samples on which it is innermost.
    pub own: Weight,
    /// The samples on which it appears, each counted once.
    pub inclusive: Weight,
}

impl Residency {
    /// The cost as a row of a table.
    pub fn row(self, measure: &Measure, subject: Subject) -> Row {
        Row { subject, own: self.own, inclusive: self.inclusive, share: measure.share(self.inclusive) }
    }
}

impl<'p> Measure<'p> {
    /// Sums the metric of this name, or the profile's default.
    pub fn named(profile: &'p Profile, name: Option<&str>) -> Result<Self, Error> {
        let Some(name) = name else { return Ok(Self::new(profile, MetricId::new(0))) };
        let known = profile.metrics.iter().map(|metric| metric.name.as_str());
        let metric = profile.metric(name).ok_or_else(|| names::no_match("metric", name, known))?;
        Ok(Self::new(profile, metric))
    }

    /// Sums one metric.
    pub fn new(profile: &'p Profile, metric: MetricId) -> Self {
        Self::of_samples(profile, metric, |_| true)
    }

    /// Sums one metric over the samples that `wanted` accepts.
    pub fn of_samples(profile: &'p Profile, metric: MetricId, wanted: impl Fn(&Sample) -> bool) -> Self {
        let mut own = profile.stacks.map(|_| Weight::default());
        for (sample, weight) in weighted(profile, metric).filter(|(sample, _)| wanted(sample)) {
            own[sample.stack] += weight;
        }
        let (mut under, mut total) = (own.clone(), Weight::default());
        for (id, node) in profile.stacks.entries().rev() {
            let weight = under[id];
            *node.parent.map_or(&mut total, |parent| &mut under[parent]) += weight;
        }
        Self { profile, metric, total, own, under, links: OnceCell::new() }
    }

    /// The metric's name, unit and exactness.
    pub fn metric(&self) -> &'p Metric {
        &self.profile.metrics[self.metric]
    }

    /// Every sample with its weight.
    pub fn samples(&self) -> impl Iterator<Item = (Sample, Weight)> + use<'p> {
        weighted(self.profile, self.metric)
    }

    /// The share of `weight` in the total. An exact metric's interval is a point.
    pub fn share(&self, weight: Weight) -> Share {
        if self.metric().exact {
            let share = weight.fraction_of(self.total);
            return Share { share, low: share, high: share };
        }
        weight.share_of(self.total)
    }

    /// Whether the profile has whole stacks, rather than only pairs of caller and callee.
    pub fn has_stacks(&self) -> bool {
        self.profile.arcs.is_empty() || self.profile.stacks.iter().any(|node| node.parent.is_some())
    }

    /// Fails unless there is anything to show.
    pub(crate) fn require_samples(&self) -> Result<(), Error> {
        if self.total.value > 0 { Ok(()) } else { Err(Error::Empty(self.metric().name.clone())) }
    }

    /// Fails unless there are whole stacks to show.
    pub(crate) fn require_stacks(&self) -> Result<(), Error> {
        if self.has_stacks() { self.require_samples() } else { Err(Error::NoStacks) }
    }

    fn links(&self) -> &Links {
        self.links.get_or_init(|| {
            let stacks = &self.profile.stacks;
            let (mut first_child, mut next_sibling) = (stacks.map(|_| None), stacks.map(|_| None));
            let mut first_root = None;
            for (id, node) in stacks.entries().rev().filter(|&(id, _)| self.under[id].value > 0) {
                let first = node.parent.map_or(&mut first_root, |parent| &mut first_child[parent]);
                next_sibling[id] = first.replace(id);
            }
            Links { first_root, first_child, next_sibling }
        })
    }

    /// The stacks with any weight that continue `parent` by one location, or else the roots.
    pub(crate) fn children(&self, parent: Option<StackId>) -> impl Iterator<Item = StackId> {
        let links = self.links();
        let first = parent.map_or(links.first_root, |parent| links.first_child[parent]);
        std::iter::successors(first, |&id| links.next_sibling[id])
    }

    /// Visits, depth first, every stack that has any weight under it.
    pub fn walk(&self, mut visit: impl FnMut(Step)) {
        let (stacks, Links { first_root, first_child, next_sibling }) = (&self.profile.stacks, self.links());
        let mut next = *first_root;
        while let Some(id) = next {
            visit(Step::Enter(id));
            next = first_child[id];
            let mut open = Some(id);
            while let (None, Some(done)) = (next, open) {
                visit(Step::Leave(done));
                (next, open) = (next_sibling[done], stacks[done].parent);
            }
        }
    }

    /// Groups frames by `key`, and counts each sample once for each key on its stack.
    pub(crate) fn residency<K: Copy + Eq + Hash>(
        &self,
        key: impl Fn(&Location, Frame) -> K,
    ) -> Vec<(K, Residency)> {
        let (mut numbers, mut rows) = (FxHashMap::default(), Vec::new());
        let mut keys_at = Vec::new();
        let spans = self.profile.locations.map(|location| {
            let start = keys_at.len();
            keys_at.extend(location.frames.iter().map(|&frame| {
                *numbers.entry(key(location, frame)).or_insert_with_key(|&key| {
                    rows.push((key, Residency::default()));
                    rows.len() - 1
                })
            }));
            start..keys_at.len()
        });
        let keys_of = |id: StackId| &keys_at[spans[self.profile.stacks[id].location].clone()];
        let mut depths = vec![0u32; rows.len()];
        self.walk(|step| match step {
            Step::Enter(id) => {
                let keys = keys_of(id);
                for &key in keys {
                    if depths[key] == 0 {
                        rows[key].1.inclusive += self.under[id];
                    }
                    depths[key] += 1;
                }
                rows[keys[keys.len() - 1]].1.own += self.own[id];
            }
            Step::Leave(id) => keys_of(id).iter().for_each(|&key| depths[key] -= 1),
        });
        rows.retain(|(_, residency)| residency.inclusive.value > 0);
        rows
    }
}

/// Every sample with its weight in one metric.
pub(crate) fn weighted(profile: &Profile, metric: MetricId) -> impl Iterator<Item = (Sample, Weight)> {
    let pairs = profile.samples.iter().zip(profile.samples.values(metric));
    pairs.map(|(sample, &value)| (sample, Weight::of(value, sample.observations)))
}
