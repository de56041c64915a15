//! Builds the profile's tables from batches.
//!
//! Samples go to the file and are not kept. Only their sums stay, for the summary, so memory grows with
//! the number of distinct stacks and not with time.

use dwell_binary::Debuginfod;
use dwell_profile::{
    Activity, Builder, LocationId, Metric, Note, Profile, Sample, Samples, StackId, State, StateId, Table,
    ThreadId,
};
use rustc_hash::FxHashMap;

use super::Batch;
use super::names::{Extent, Namer};
use crate::clock::MICROSECOND;
use crate::procfs::Call;
use crate::tracker::ledger::{Cost, Row};

/// A function's code is stored once it has been innermost in this many samples, and one in `HOT_SHARE`.
const HOT_SAMPLES: u64 = 5;
const HOT_SHARE: u64 = 100;
/// The metrics `wall` and `cpu` come before the counters.
const CLOCK_METRICS: usize = 2;

pub struct Assembler {
    builder: Builder,
    origin: u64,
    labels: Vec<(String, String)>,
    namer: Namer,
    extents: Table<LocationId, Option<Extent>>,
    /// The samples in each function, or none once its code is stored.
    heat: FxHashMap<Extent, Option<u64>>,
    running_samples: u64,
    states: FxHashMap<Cost, StateId>,
    sums: FxHashMap<(StackId, ThreadId, StateId), usize>,
    unwritten: Vec<(StackId, Row)>,
}

impl Assembler {
    pub fn new(
        metrics: Vec<Metric>,
        debuginfod: Option<Debuginfod>,
        labels: Vec<(String, String)>,
        origin: u64,
    ) -> Self {
        let (extents, heat, running_samples, states, sums, unwritten) = Default::default();
        Self {
            builder: Builder::new(metrics),
            origin,
            labels,
            namer: Namer::new(debuginfod),
            extents,
            heat,
            running_samples,
            states,
            sums,
            unwritten,
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.builder.profile
    }

    pub fn into_profile(self) -> Profile {
        // Freeing the debug data piece by piece would only delay the summary.
        std::mem::forget(self.namer);
        self.builder.profile
    }

    /// Takes in a batch. If it is one to write, returns the samples since the last such.
    pub fn add(&mut self, batch: Batch) -> Option<Samples> {
        batch
            .places
            .into_iter()
            .for_each(|place| _ = self.extents.push(self.namer.add(place, &mut self.builder)));
        let profile = &mut self.builder.profile;
        profile.stacks.extend(batch.nodes);
        for (id, mut process) in batch.processes {
            process.set_labels(&self.labels);
            profile.processes.put(id, process);
        }
        batch.threads.into_iter().for_each(|(id, thread)| _ = profile.threads.put(id, thread));
        profile.notes.extend(batch.notes.into_iter().map(|text| Note { about: None, text }));
        self.unwritten.extend(batch.rows);
        profile.run = batch.run?;
        let mut samples = Samples::new(profile.metrics.len());
        std::mem::take(&mut self.unwritten)
            .into_iter()
            .for_each(|(stack, row)| self.add_row(stack, row, &mut samples));
        self.store_hot_code();
        Some(samples)
    }

    fn add_row(&mut self, stack: StackId, row: Row, samples: &mut Samples) {
        let state = *self.states.entry(row.cost).or_insert_with(|| self.builder.state(state_of(row.cost)));
        // Finer times would say nothing, and cost a byte a sample.
        let time = row.time.saturating_sub(self.origin) / MICROSECOND * MICROSECOND;
        let sample = Sample { stack, thread: row.thread, state, time, observations: row.observations };
        let value = |metric: usize| match (row.cost, metric) {
            (Cost::Counted(counter), _) if metric == CLOCK_METRICS + counter => row.amount,
            (Cost::Running, 0 | 1) | (Cost::Runnable | Cost::Waiting(_), 0) => row.amount,
            _ => 0,
        };
        samples.push(sample, (0..).map(value));
        let profile = &mut self.builder.profile;
        if matches!(row.cost, Cost::Counted(_)) {
            return;
        }
        let sum = *self.sums.entry((stack, row.thread, state)).or_insert_with(|| {
            profile.samples.push(Sample { time: 0, observations: 0, ..sample }, []);
            profile.samples.len() - 1
        });
        profile.samples.add(sum, row.observations, (0..).map(value));
        if let (Cost::Running, Some(extent)) = (row.cost, self.extents[profile.stacks[stack].location]) {
            self.running_samples += 1;
            self.heat.entry(extent).or_insert(Some(0)).iter_mut().for_each(|count| *count += 1);
        }
    }

    fn store_hot_code(&mut self) {
        let threshold = HOT_SAMPLES.max(self.running_samples / HOT_SHARE);
        for (&extent, count) in self.heat.iter_mut().filter(|(_, count)| **count >= Some(threshold)) {
            *count = None;
            let code = self.namer.code(extent, &mut self.builder);
            self.builder.profile.code.extend(code);
        }
    }
}

fn state_of(cost: Cost) -> State {
    match cost {
        Cost::Running | Cost::Counted(_) => Activity::Running.into(),
        Cost::Runnable => Activity::Runnable.into(),
        Cost::Waiting(call) => State { activity: Activity::Waiting, call: call.map(name_of) },
    }
}

fn name_of(call: Call) -> String {
    match call {
        Call::System(number) => syscalls::Sysno::new(number as usize)
            .map_or_else(|| format!("syscall-{number}"), |call| call.name().to_owned()),
        Call::PageFault => "page-fault".to_owned(),
        Call::Stop => "stop".to_owned(),
    }
}
