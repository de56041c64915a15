//! Inclusive costs for a metric that has self costs and calls, but no whole stacks.
//!
//! A key is a function, line, file or anything else that a frame can hold. Take a moment at which the key
//! is on the stack, and the innermost frame that holds it. Either that frame is running, or it has called
//! a function that is now at a place without the key. So the key costs at most its own instructions plus,
//! for each function that it calls, the lesser of those calls and of what that function spends at places
//! without the key. That is exact unless calls lead away from the key and back to it, and for that case
//! the totals of the functions that hold the key bound it from both sides.
//!
//! `page/sums/arcs.js` follows this module, and a test holds it to the same results.

use std::hash::Hash;

use dwell_profile::{Arc, Frame, FunctionId, Id, LocationId, Metric, MetricId, Profile, Table};
use rustc_hash::FxHashMap;

use crate::calls::{Call, CallCost};
use crate::measure::{Residency, weighted};
use crate::{Measure, Weight};

/// Whether a metric's samples have whole stacks, rather than only the place that was running.
pub fn has_stacks(profile: &Profile, metric: MetricId) -> bool {
    let Metric { name, exact, .. } = &profile.metrics[metric];
    if profile.arcs.is_empty() && profile.totals.is_empty() {
        let is_flat = || profile.stacks.iter().all(|node| node.parent.is_none());
        let is_unobserved = || profile.samples.iter().all(|sample| sample.observations == 0);
        return !(*exact && !profile.samples.is_empty() && is_flat() && is_unobserved());
    }
    name == Metric::SAMPLED_INSTRUCTIONS
        || weighted(profile, metric)
            .any(|(sample, weight)| weight.value > 0 && profile.stacks[sample.stack].parent.is_some())
}

/// How often each out-of-line function was entered, or 0 where the profile does not count that.
pub fn entries(profile: &Profile) -> Table<FunctionId, u64> {
    let mut counts = profile.functions.map(|_| 0u64);
    // The metric also knows of entries that no function made, such as those into a signal handler.
    if let Some(metric) = profile.metric(Metric::CALLS).filter(|&metric| !has_stacks(profile, metric)) {
        for (sample, weight) in weighted(profile, metric).filter(|(_, weight)| weight.value > 0) {
            counts[profile.leaf(sample.stack).frames[0].function] += weight.value;
        }
    } else {
        profile.arcs.iter().for_each(|arc| add(&mut counts[arc.callee], arc.calls));
    }
    counts
}

/// Arcs can count a recursion once a level, so their sums have no bound.
fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// Each of `keys` once.
fn distinct(keys: &[usize]) -> impl Iterator<Item = usize> {
    keys.iter().enumerate().filter(|&(at, key)| !keys[..at].contains(key)).map(|(_, &key)| key)
}

/// Some locations of one out-of-line function.
#[derive(Clone, Copy, Default)]
struct Part {
    locations: usize,
    /// Their self cost, plus the calls made from them.
    spent: u64,
}

impl Part {
    fn add(&mut self, spent: u64) {
        self.locations += 1;
        add(&mut self.spent, spent);
    }
}

/// One metric summed by place and by out-of-line function.
pub(crate) struct Arcs {
    /// The self cost of each location.
    own: Table<LocationId, Weight>,
    /// The same, plus the calls made from there.
    pub spent: Table<LocationId, u64>,
    /// All locations of each function.
    wholes: Table<FunctionId, Part>,
    /// Each function's inclusive cost.
    totals: Table<FunctionId, u64>,
    /// The functions for which that is only an upper bound, with it.
    pub bounded: Vec<(u64, FunctionId)>,
}

impl Arcs {
    pub fn new(measure: &Measure) -> Self {
        let profile = measure.profile;
        let mut own = profile.locations.map(|_| Weight::default());
        profile.stacks.entries().for_each(|(id, node)| own[node.location] += measure.own[id]);
        let mut spent = own.map(|weight| weight.value);
        profile.arcs.iter().for_each(|arc| add(&mut spent[arc.caller], measure.cost_of(arc)));
        let mut wholes = profile.functions.map(|_| Part::default());
        spent.entries().for_each(|(id, &value)| wholes[profile.host(id)].add(value));
        let mut arcs = Self { own, spent, wholes, totals: Table::default(), bounded: Vec::new() };
        arcs.find_totals(measure);
        arcs
    }

    /// Takes the measured totals. Any other function costs itself and its calls of others, but no more
    /// than the cycle that it is in: a call that leaves a cycle cannot lie under another that does.
    fn find_totals(&mut self, measure: &Measure) {
        let (profile, cycle_of) = (measure.profile, measure.profile.cycles());
        let mut own = profile.functions.map(|_| 0);
        self.own.entries().for_each(|(id, weight)| own[profile.host(id)] += weight.value);
        let (mut outward, mut of_cycle) = (own.clone(), vec![0; own.len()]);
        own.entries().for_each(|(id, value)| of_cycle[cycle_of[id]] += value);
        let mut in_cycle = profile.functions.map(|_| false);
        for arc in &profile.arcs {
            let caller = profile.host(arc.caller);
            if caller != arc.callee {
                add(&mut outward[caller], measure.cost_of(arc));
                match cycle_of[caller] == cycle_of[arc.callee] {
                    true => in_cycle[caller] = true,
                    false => add(&mut of_cycle[cycle_of[caller]], measure.cost_of(arc)),
                }
            }
        }
        let mut measured = profile.functions.map(|_| None);
        for total in &profile.totals {
            add(measured[total.function].get_or_insert(0), total.values[measure.metric.index()]);
        }
        let total = |id: FunctionId| {
            let total = measured[id].unwrap_or(outward[id].min(of_cycle[cycle_of[id]]));
            total.clamp(own[id], measure.total.value)
        };
        self.totals = profile.functions.ids().map(total).collect();
        let bounded = profile.functions.ids().filter(|&id| in_cycle[id] && measured[id].is_none());
        self.bounded = bounded.map(|id| (self.totals[id], id)).collect();
    }

    /// The cost of each of `count` keys. `keys_at` gives the key of each frame of a location.
    pub fn residency<'k>(
        &self,
        measure: &Measure,
        count: usize,
        keys_at: impl Fn(LocationId) -> &'k [usize],
    ) -> Vec<Residency> {
        let profile = measure.profile;
        let mut costs = vec![Residency::default(); count];
        // Both are by key and function: the function's part that holds the key, and the calls to it from the key.
        let (mut held, mut called) = (FxHashMap::<_, Part>::default(), FxHashMap::default());
        for (id, &spent) in self.spent.entries() {
            let keys = keys_at(id);
            costs[keys[keys.len() - 1]].own += self.own[id];
            for key in distinct(keys) {
                costs[key].inclusive += self.own[id];
                held.entry((key, profile.host(id))).or_default().add(spent);
            }
        }
        for arc in &profile.arcs {
            for key in distinct(keys_at(arc.caller)) {
                add(called.entry((key, arc.callee)).or_insert(0), measure.cost_of(arc));
            }
        }
        let mut sums: Vec<_> = costs.iter().map(|cost| cost.inclusive.value).collect();
        for ((key, callee), value) in called {
            let elsewhere = |part: &Part| self.wholes[callee].spent - part.spent;
            add(&mut sums[key], value.min(held.get(&(key, callee)).map_or(u64::MAX, elsewhere)));
        }
        let (mut least, mut most) = (vec![0; count], vec![0; count]);
        for ((key, function), part) in held {
            let is_whole = part.locations == self.wholes[function].locations;
            add(&mut most[key], if is_whole || part.spent > 0 { self.totals[function] } else { 0 });
            least[key] = least[key].max(if is_whole { self.totals[function] } else { 0 });
        }
        for (key, cost) in costs.iter_mut().enumerate() {
            let value = sums[key].clamp(least[key], most[key]);
            if value > cost.inclusive.value {
                cost.inclusive = measure.total.part(value);
            }
        }
        costs
    }

    /// Groups real and inlined calls by `key`. None costs more than its caller or its callee.
    pub fn calls<K: Copy + Eq + Hash>(
        &self,
        measure: &Measure,
        key: impl Fn(Call) -> Option<K>,
    ) -> Vec<(K, CallCost)> {
        let (profile, functions) = (measure.profile, measure.functions());
        let mut pairs = FxHashMap::<_, CallCost>::default();
        let mut note = |caller: Frame, callee: Frame, split: bool, value, own, count: Option<u64>| {
            let call = Call { caller: Some(caller), callee, direct: true, inlined: count.is_none(), split };
            let Some(key) = key(call) else { return };
            let pair = pairs.entry((key, caller.function, callee.function)).or_default();
            let inclusive = Weight { value, ..Weight::default() };
            let cost = Residency { own, inclusive };
            pair.join(CallCost { cost, direct: true, out_of_line: count.is_some(), count });
        };
        for (id, &spent) in self.spent.entries().filter(|&(_, &spent)| spent > 0) {
            let frames = &profile.locations[id].frames;
            for (depth, pair) in frames.windows(2).enumerate() {
                let own = if depth + 2 == frames.len() { self.own[id] } else { Weight::default() };
                note(pair[0], pair[1], pair[0].function == pair[1].function, spent, own, None);
            }
        }
        for arc in &profile.arcs {
            let caller = profile.locations[arc.caller].innermost();
            let callee = Frame { function: arc.callee, file: None, line: 0 };
            let split = caller.function == arc.callee && profile.host(arc.caller) != arc.callee;
            note(caller, callee, split, measure.cost_of(arc), Weight::default(), Some(arc.calls));
        }
        let mut groups = FxHashMap::<K, CallCost>::default();
        for ((key, caller, callee), mut pair) in pairs {
            let [caller, callee] = [caller, callee].map(|id| functions[id].inclusive.value);
            // A callee with no cost of its own is one that the profile does not describe.
            let most = if callee == 0 { caller } else { caller.min(callee) };
            pair.cost.inclusive.value = pair.cost.inclusive.value.min(most);
            groups.entry(key).or_default().join(pair);
        }
        groups.retain(|_, group| group.cost.inclusive.value > 0 || group.count.is_some());
        groups.values_mut().for_each(|it| it.cost.inclusive = measure.total.part(it.cost.inclusive.value));
        groups.into_iter().collect()
    }
}

impl Measure<'_> {
    fn cost_of(&self, arc: &Arc) -> u64 {
        arc.values[self.metric.index()]
    }
}
