//! One metric summed over the stack tree.
//!
//! The samples are read once. After that every analysis takes time in proportion to the number of tree
//! nodes, however many samples there were and however deep the stacks go. Nothing here recurses.

use std::cell::OnceCell;
use std::hash::Hash;

use dwell_profile::{
    Frame, FunctionId, Id, Location, LocationId, Metric, MetricId, Profile, Sample, StackId, Table,
};
use rustc_hash::FxHashMap;

use crate::arcs::{self, Arcs};
use crate::report::{Row, Subject};
use crate::{Error, Share, Weight, lacks};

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
    arcs: OnceCell<Option<Arcs>>,
    functions: OnceCell<Table<FunctionId, Residency>>,
    entries: OnceCell<Table<FunctionId, u64>>,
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
        let Self { own, inclusive } = self;
        Row { subject, own, inclusive, share: measure.share(inclusive), calls: None }
    }
}

impl<'p> Measure<'p> {
    /// Sums the metric of this name, or the profile's default.
    pub fn named(profile: &'p Profile, name: Option<&str>) -> Result<Self, Error> {
        let Some(name) = name else { return Ok(Self::new(profile, MetricId::new(0))) };
        let metric = profile.metric(name).ok_or_else(|| lacks::metric(profile, name))?;
        Ok(Self::new(profile, metric))
    }

    /// Sums the metric of this name, or the first that has whole stacks. `wanted` says what needs them.
    pub fn of_stacks(profile: &'p Profile, name: Option<&str>, wanted: &'static str) -> Result<Self, Error> {
        let first = || profile.metrics.ids().find(|&id| arcs::has_stacks(profile, id));
        let measure = Self::named(profile, name.or_else(|| Some(&profile.metrics[first()?].name)))?;
        if measure.has_stacks() {
            Ok(measure)
        } else {
            Err(Error::no_stacks(profile, measure.metric, wanted))
        }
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
        Self::of_own(profile, metric, own)
    }

    /// The same without the stacks that `unwanted` accepts.
    pub(crate) fn without(&self, unwanted: impl Fn(StackId) -> bool) -> Self {
        let own = self.own.entries().map(|(id, &own)| if unwanted(id) { Weight::default() } else { own });
        Self::of_own(self.profile, self.metric, own.collect())
    }

    fn of_own(profile: &'p Profile, metric: MetricId, own: Table<StackId, Weight>) -> Self {
        let (mut under, mut total) = (own.clone(), Weight::default());
        for (id, node) in profile.stacks.entries().rev() {
            let weight = under[id];
            *node.parent.map_or(&mut total, |parent| &mut under[parent]) += weight;
        }
        let (links, arcs, functions, entries) = Default::default();
        Self { profile, metric, total, own, under, links, arcs, functions, entries }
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

    /// Whether the metric has whole stacks, rather than only self costs and perhaps calls.
    pub fn has_stacks(&self) -> bool {
        self.arcs().is_none()
    }

    /// The sums that stand in for stacks, if there are no stacks.
    pub(crate) fn arcs(&self) -> Option<&Arcs> {
        let sum = || (!arcs::has_stacks(self.profile, self.metric)).then(|| Arcs::new(self));
        self.arcs.get_or_init(sum).as_ref()
    }

    /// Which locations are on any stack with a cost, or make a call that has one.
    pub(crate) fn costly_locations(&self) -> Table<LocationId, bool> {
        if let Some(arcs) = self.arcs() {
            return arcs.spent.map(|&spent| spent > 0);
        }
        let mut costly = self.profile.locations.map(|_| false);
        for (id, node) in self.profile.stacks.entries() {
            costly[node.location] |= self.under[id].value > 0;
        }
        costly
    }

    /// Fails unless there is anything to show.
    pub(crate) fn require_samples(&self) -> Result<(), Error> {
        if self.total.value > 0 { Ok(()) } else { Err(Error::Empty(self.metric().name.clone())) }
    }

    /// Fails unless there are whole stacks to show.
    pub(crate) fn require_stacks(&self) -> Result<(), Error> {
        if !self.has_stacks() {
            return Err(Error::no_stacks(self.profile, self.metric, "this view"));
        }
        self.require_samples()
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

    /// How often a function was called, if the profile counts calls and has any of this one.
    pub fn calls_of(&self, function: FunctionId) -> Option<u64> {
        Some(self.entries.get_or_init(|| arcs::entries(self.profile))[function]).filter(|&calls| calls > 0)
    }

    /// What each function costs.
    pub(crate) fn functions(&self) -> &Table<FunctionId, Residency> {
        self.functions.get_or_init(|| {
            let mut costs = self.profile.functions.map(|_| Residency::default());
            for (function, cost) in self.residency(|_, frame| frame.function) {
                costs[function] = cost;
            }
            costs
        })
    }

    /// Groups frames by `key`, and counts each sample once for each key on its stack.
    pub(crate) fn residency<K: Copy + Eq + Hash>(
        &self,
        key: impl Fn(&Location, Frame) -> K,
    ) -> Vec<(K, Residency)> {
        let (mut numbers, mut keys, mut numbered) = (FxHashMap::default(), Vec::new(), Vec::new());
        let spans = self.profile.locations.map(|location| {
            let start = numbered.len();
            numbered.extend(location.frames.iter().map(|&frame| {
                *numbers.entry(key(location, frame)).or_insert_with_key(|&key| {
                    keys.push(key);
                    keys.len() - 1
                })
            }));
            start..numbered.len()
        });
        let keys_at = |id: LocationId| &numbered[spans[id].clone()];
        let costs = match self.arcs() {
            Some(arcs) => arcs.residency(self, keys.len(), keys_at),
            None => self.residency_on_stacks(keys.len(), keys_at),
        };
        keys.into_iter().zip(costs).filter(|(_, cost)| cost.inclusive.value > 0).collect()
    }

    fn residency_on_stacks<'k>(
        &self,
        count: usize,
        keys_at: impl Fn(LocationId) -> &'k [usize],
    ) -> Vec<Residency> {
        let keys_of = |id: StackId| keys_at(self.profile.stacks[id].location);
        let (mut costs, mut depths) = (vec![Residency::default(); count], vec![0u32; count]);
        self.walk(|step| match step {
            Step::Enter(id) => {
                let keys = keys_of(id);
                for &key in keys {
                    if depths[key] == 0 {
                        costs[key].inclusive += self.under[id];
                    }
                    depths[key] += 1;
                }
                costs[keys[keys.len() - 1]].own += self.own[id];
            }
            Step::Leave(id) => keys_of(id).iter().for_each(|&key| depths[key] -= 1),
        });
        costs
    }
}

/// Every sample with its weight in one metric.
pub(crate) fn weighted(profile: &Profile, metric: MetricId) -> impl Iterator<Item = (Sample, Weight)> {
    let pairs = profile.samples.iter().zip(profile.samples.values(metric));
    pairs.map(|(sample, &value)| (sample, Weight::of(value, sample.observations)))
}
