//! The counts of all threads read so far, and their form in a profile.

use dwell_profile::{Activity, Arc, FunctionId, Jump, LocationId, Sample, Samples, StackId, ThreadId, Total};
use rustc_hash::FxHashMap;

use crate::metrics::{Costs, Metrics};
use crate::places::Places;

/// A function's code is stored if it ran at least one in this many instructions.
const HOT_SHARE: u64 = 500;

#[derive(Clone, Default)]
pub struct Sums {
    /// What each instruction cost, in the order in which they were first seen.
    rows: Vec<(ThreadId, LocationId, Costs)>,
    row_numbers: FxHashMap<(ThreadId, LocationId), u32>,
    /// The number and the inclusive cost of the calls from each site to each function.
    pub arcs: FxHashMap<(ThreadId, LocationId, FunctionId), (u64, Costs)>,
    pub totals: FxHashMap<(ThreadId, FunctionId), Costs>,
    pub jumps: FxHashMap<(ThreadId, LocationId, LocationId), u64>,
    /// The observations and instructions of each sampled stack.
    pub stacks: FxHashMap<(ThreadId, StackId), (u64, u64)>,
}

fn in_order<K: Ord + Copy, V>(map: &FxHashMap<K, V>) -> impl Iterator<Item = (K, &V)> {
    let mut entries: Vec<_> = map.iter().map(|(&key, value)| (key, value)).collect();
    entries.sort_unstable_by_key(|&(key, _)| key);
    entries.into_iter()
}

impl Sums {
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// What one instruction cost by itself.
    pub fn own(&mut self, thread: ThreadId, location: LocationId) -> &mut Costs {
        let number = *self.row_numbers.entry((thread, location)).or_insert_with(|| {
            self.rows.push((thread, location, Costs::default()));
            self.rows.len() as u32 - 1
        });
        &mut self.rows[number as usize].2
    }

    /// Replaces the counts in the profile with these.
    pub fn put_into(&self, places: &mut Places, metrics: Metrics) {
        let builder = &mut places.builder;
        let (state, mut samples) =
            (builder.state(Activity::Running.into()), Samples::new(builder.profile.metrics.len()));
        for (thread, location, costs) in &self.rows {
            let sample = Sample {
                stack: builder.stack(None, *location),
                thread: *thread,
                state,
                time: 0,
                observations: 0,
            };
            samples.push(sample, metrics.values(costs, 0));
        }
        for ((thread, stack), &(observations, instructions)) in in_order(&self.stacks) {
            let sample = Sample {
                stack,
                thread,
                state,
                time: 0,
                observations: observations.try_into().unwrap_or(u32::MAX),
            };
            samples.push(sample, metrics.values(&Costs::default(), instructions));
        }
        let (profile, values) = (&mut builder.profile, |costs| metrics.values(costs, 0).collect());
        profile.samples = samples;
        profile.arcs = in_order(&self.arcs)
            .map(|((thread, caller, callee), (calls, costs))| Arc {
                caller,
                callee,
                thread: Some(thread),
                calls: *calls,
                values: values(costs),
            })
            .collect();
        profile.totals = in_order(&self.totals)
            .map(|((thread, function), costs)| Total {
                function,
                thread: Some(thread),
                values: values(costs),
            })
            .collect();
        profile.jumps = in_order(&self.jumps)
            .map(|((thread, from, to), &taken)| Jump { from, to, thread: Some(thread), taken })
            .collect();
    }

    pub fn store_hot_code(&self, places: &mut Places) {
        let (mut heat, mut total) = (FxHashMap::<_, u64>::default(), 0);
        for (_, location, costs) in &self.rows {
            total += costs.instructions();
            if let Some(extent) = places.extents[*location] {
                *heat.entry(extent).or_default() += costs.instructions();
            }
        }
        in_order(&heat)
            .filter(|&(_, &heat)| heat > total / HOT_SHARE)
            .for_each(|(extent, _)| places.store_code(extent));
    }
}
