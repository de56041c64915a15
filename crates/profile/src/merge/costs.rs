//! The tables of a merged profile that hold costs. Every function here gives none if a sum overflows.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::code::CodeIds;
use crate::{
    Arc, FunctionId, Id, IdMap, Jump, LocationId, MemorySnapshot, Metric, MetricId, Profile, Sample,
    SizeClass, StackId, StateId, Table, ThreadId, Total,
};

/// How one profile's ids and times appear in the merged one.
pub(super) struct Translation {
    /// For each merged metric, the profile's own id of it.
    pub metrics: Table<MetricId, Option<MetricId>>,
    pub code: CodeIds,
    pub threads: Table<ThreadId, ThreadId>,
    pub states: Table<StateId, StateId>,
    /// Where its time 0 lies.
    pub start: u64,
}

impl Translation {
    fn thread(&self, thread: Option<ThreadId>) -> Option<ThreadId> {
        thread.map(|thread| self.threads[thread])
    }

    fn add_values(&self, sums: &mut [u64], values: &[u64]) -> Option<()> {
        let values = self.metrics.iter().map(|own| own.map_or(0, |own| values[own.index()]));
        sums.iter_mut().zip(values).try_for_each(|(sum, value)| add(sum, value))
    }
}

/// A bit for each metric that a sample has a value of. Its observations count for those alone.
type MetricSet = u64;

/// Where in its table each thing that adds up lies.
#[derive(Default)]
pub(super) struct Costs {
    grand_totals: Vec<u64>,
    untimed: IdMap<StackId, (ThreadId, StateId, MetricSet), usize>,
    arcs: IdMap<LocationId, (FunctionId, Option<ThreadId>), usize>,
    totals: IdMap<FunctionId, Option<ThreadId>, usize>,
    jumps: IdMap<LocationId, (LocationId, Option<ThreadId>), usize>,
    sizes: FxHashMap<u64, usize>,
}

/// Gives a profile one more metric, of which it has nothing so far.
pub(super) fn add_metric(merged: &mut Profile, metric: Metric) -> MetricId {
    merged.samples.values.push(vec![0; merged.samples.len()]);
    merged.arcs.iter_mut().for_each(|arc| arc.values.push(0));
    merged.totals.iter_mut().for_each(|total| total.values.push(0));
    merged.metrics.push(metric)
}

impl Costs {
    pub fn add(&mut self, profile: &Profile, ids: &Translation, merged: &mut Profile) -> Option<()> {
        let totals: Vec<_> = profile.samples.values.iter().map(|column| column.iter().sum()).collect();
        self.grand_totals.resize(merged.metrics.len(), 0);
        ids.add_values(&mut self.grand_totals, &totals)?;
        self.add_samples(profile, ids, merged)?;
        self.add_calls(profile, ids, merged)?;
        self.add_memory(profile, ids, merged)
    }

    fn add_samples(&mut self, profile: &Profile, ids: &Translation, merged: &mut Profile) -> Option<()> {
        let columns: Vec<_> =
            ids.metrics.iter().map(|own| own.map(|own| profile.samples.values(own))).collect();
        for (index, sample) in profile.samples.iter().enumerate() {
            let values = columns.iter().map(|column| column.map_or(0, |column| column[index]));
            let sample = Sample {
                stack: ids.code.stacks[sample.stack],
                thread: ids.threads[sample.thread],
                state: ids.states[sample.state],
                time: sample.time.checked_add(ids.start)?,
                observations: sample.observations,
            };
            if profile.run.timed || !is_shared(Some(sample.thread), merged) {
                merged.samples.push(sample, values);
                continue;
            }
            let bits =
                (0..).zip(values.clone()).map(|(bit, value)| MetricSet::from(value > 0).rotate_left(bit));
            let key = (sample.thread, sample.state, bits.fold(0, |set, bit| set | bit));
            let row = self.untimed.get_or_insert_with(sample.stack, key, || {
                merged.samples.push(Sample { observations: 0, ..sample }, []);
                merged.samples.len() - 1
            });
            merged.samples.add(row, sample.observations, values);
        }
        Some(())
    }

    fn add_calls(&mut self, profile: &Profile, ids: &Translation, merged: &mut Profile) -> Option<()> {
        let (code, metrics) = (&ids.code, merged.metrics.len());
        for arc in &profile.arcs {
            let (caller, callee) = (code.locations[arc.caller], code.functions[arc.callee]);
            let thread = ids.thread(arc.thread);
            let places = is_shared(thread, merged).then_some(&mut self.arcs);
            let empty = || Arc { caller, callee, thread, calls: 0, values: vec![0; metrics] };
            let sum = entry(places, &mut merged.arcs, (caller, (callee, thread)), empty);
            add(&mut sum.calls, arc.calls)?;
            ids.add_values(&mut sum.values, &arc.values)?;
        }
        for total in &profile.totals {
            let (function, thread) = (code.functions[total.function], ids.thread(total.thread));
            let places = is_shared(thread, merged).then_some(&mut self.totals);
            let empty = || Total { function, thread, values: vec![0; metrics] };
            let sum = entry(places, &mut merged.totals, (function, thread), empty);
            ids.add_values(&mut sum.values, &total.values)?;
        }
        for jump in &profile.jumps {
            let (from, to, thread) =
                (code.locations[jump.from], code.locations[jump.to], ids.thread(jump.thread));
            let places = is_shared(thread, merged).then_some(&mut self.jumps);
            let empty = || Jump { from, to, thread, taken: 0 };
            add(&mut entry(places, &mut merged.jumps, (from, (to, thread)), empty).taken, jump.taken)?;
        }
        Some(())
    }

    fn add_memory(&mut self, profile: &Profile, ids: &Translation, merged: &mut Profile) -> Option<()> {
        for class in &profile.sizes {
            let place = *self.sizes.entry(class.bound).or_insert_with(|| {
                merged.sizes.push(SizeClass { bound: class.bound, count: 0, bytes: 0 });
                merged.sizes.len() - 1
            });
            let sum = &mut merged.sizes[place];
            add(&mut sum.count, class.count)?;
            add(&mut sum.bytes, class.bytes)?;
        }
        for snapshot in &profile.memory {
            let live = snapshot.live.iter().map(|&(stack, bytes)| (ids.code.stacks[stack], bytes)).collect();
            merged.memory.push(MemorySnapshot {
                time: snapshot.time.checked_add(ids.start)?,
                live,
                ..*snapshot
            });
        }
        Some(())
    }
}

fn add(sum: &mut u64, value: u64) -> Option<()> {
    sum.checked_add(value).map(|new| *sum = new)
}

/// Whether a later profile can have costs of this merged thread too. A real process occurs only once.
fn is_shared(thread: Option<ThreadId>, merged: &Profile) -> bool {
    thread.is_none_or(|thread| merged.processes[merged.threads[thread].process].pid == 0)
}

/// The entry with this key. Without `places` it is always a new one.
fn entry<'t, I: Id + Eq + Hash, K: Copy + Eq + Hash, T>(
    places: Option<&mut IdMap<I, K, usize>>,
    table: &'t mut Vec<T>,
    (id, key): (I, K),
    empty: impl FnOnce() -> T,
) -> &'t mut T {
    let append = || {
        table.push(empty());
        table.len() - 1
    };
    let place = match places {
        Some(places) => places.get_or_insert_with(id, key, append),
        None => append(),
    };
    &mut table[place]
}
