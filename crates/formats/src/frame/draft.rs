//! A profile while it is being read.

use std::ops::{Deref, DerefMut};

use dwell_profile::{
    Builder, File, FileId, Id, Location, LocationId, Metric, MetricId, Module, ModuleId, Note, Process,
    ProcessId, Profile, Sample, Samples, StackId, State, StateId, Thread, ThreadId, marker,
};
use rustc_hash::FxHashMap;

use super::limits::METRICS;
use crate::{Address, BareAddress, Error, Result, Symbols};

/// A [`Builder`] with the steps that every reader takes, checked for input that cannot be trusted.
///
/// Its errors have no place: add one with [`Error::at`].
#[derive(Default)]
pub struct Draft {
    builder: Builder,
    totals: Vec<u64>,
    named: FxHashMap<Box<[u8]>, LocationId>,
    processes: FxHashMap<u32, ProcessId>,
    threads: FxHashMap<(u32, u32), ThreadId>,
    sums: FxHashMap<(StackId, ThreadId, StateId), usize>,
    untimed: Option<(ThreadId, StateId)>,
}

impl Draft {
    /// Starts a profile with these metrics.
    pub fn new(metrics: impl IntoIterator<Item = Metric>) -> Result<Self> {
        let mut draft = Self::default();
        metrics.into_iter().try_for_each(|metric| draft.add_metric(metric).map(drop))?;
        Ok(draft)
    }

    /// The metric with this one's name. If it is new, the samples so far have 0 of it.
    pub fn metric(&mut self, metric: Metric) -> Result<MetricId> {
        self.profile.metric(&metric.name).map_or_else(|| self.add_metric(metric), Ok)
    }

    fn add_metric(&mut self, metric: Metric) -> Result<MetricId> {
        if self.totals.len() == METRICS {
            return Err(Error::new(format!("there are more than {METRICS} metrics")));
        }
        self.totals.push(0);
        let old = std::mem::replace(&mut self.builder.profile.samples, Samples::new(self.totals.len()));
        old.iter().enumerate().for_each(|(index, sample)| self.profile.samples.push(sample, old.row(index)));
        Ok(self.profile.metrics.push(metric))
    }

    /// The process with this id. A name that is not empty replaces the one that it had.
    pub fn process(&mut self, pid: u32, name: &str) -> ProcessId {
        let processes = &mut self.builder.profile.processes;
        let id = *self
            .processes
            .entry(pid)
            .or_insert_with(|| processes.push(Process { pid, ..Process::default() }));
        rename(&mut processes[id].name, name);
        id
    }

    /// The thread with these ids, which are 0 if unknown. A name that is not empty replaces the one that it had.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) -> ThreadId {
        let id = self.threads.get(&(pid, tid)).copied().unwrap_or_else(|| {
            let process = self.process(pid, "");
            let id = self.profile.threads.push(Thread { process, tid, name: String::new() });
            self.threads.insert((pid, tid), id);
            id
        });
        rename(&mut self.profile.threads[id].name, name);
        id
    }

    /// The module at a path, or none for an empty one.
    pub fn module_at(&mut self, path: &str) -> Option<ModuleId> {
        (!path.is_empty()).then(|| self.module(Module { path: path.to_owned(), build_id: Vec::new() }))
    }

    /// The source file at a path, or none for an empty one.
    pub fn file_at(&mut self, path: &str) -> Option<FileId> {
        (!path.is_empty()).then(|| self.file(File { path: path.to_owned(), ..File::default() }))
    }

    /// A location of which only the function's name is known. A name seen before costs one lookup.
    #[inline]
    pub fn named(&mut self, name: &[u8]) -> LocationId {
        self.named.get(name).copied().unwrap_or_else(|| {
            let id = self.named_location(&String::from_utf8_lossy(name));
            self.named.insert(name.into(), id);
            id
        })
    }

    /// The location of an address: named by `symbols`, or else `module+0xADDRESS`. Ask once for each.
    pub fn bare(&mut self, bare: BareAddress, symbols: &mut dyn Symbols) -> LocationId {
        let location = symbols.locate(bare, self).unwrap_or_else(|| {
            let (Address::Linked(address) | Address::FileOffset(address)) = bare.address;
            let module = (!bare.module.path.is_empty()).then(|| self.module(bare.module.clone()));
            let name = match module {
                Some(_) => format!("{}+{address:#x}", bare.module.name()),
                None => format!("{address:#x}"),
            };
            Location { module, address, frames: vec![self.named_frame(&name, module)] }
        });
        self.location(location)
    }

    /// The stack of these locations, from the root. No locations give the stack `[unknown]`.
    pub fn stack_of(&mut self, locations: impl IntoIterator<Item = LocationId>) -> StackId {
        let stack = locations.into_iter().fold(None, |parent, location| Some(self.stack(parent, location)));
        stack.unwrap_or_else(|| {
            let unknown = self.named(marker::UNKNOWN.as_bytes());
            self.stack(None, unknown)
        })
    }

    /// A sample of a format that knows no threads, states or times.
    pub fn plain_sample(&mut self, stack: StackId, observations: u64) -> Sample {
        let (thread, state) =
            self.untimed.unwrap_or_else(|| (self.thread(0, 0, ""), self.state(State::default())));
        self.untimed = Some((thread, state));
        Sample { stack, thread, state, time: 0, observations: observations.try_into().unwrap_or(u32::MAX) }
    }

    /// Appends a sample. `values` follows the order of the metrics; those left out are 0.
    #[inline]
    pub fn push(&mut self, sample: Sample, values: &[u64]) -> Result<()> {
        self.count(values)?;
        self.profile.samples.push(sample, values.iter().copied());
        Ok(())
    }

    /// Adds a sample to the one that was summed for the same stack, thread and state, whose time stays.
    #[inline]
    pub fn sum(&mut self, sample: Sample, values: &[u64]) -> Result<()> {
        self.count(values)?;
        let samples = &mut self.builder.profile.samples;
        let index = *self.sums.entry((sample.stack, sample.thread, sample.state)).or_insert_with(|| {
            samples.push(Sample { observations: 0, ..sample }, []);
            samples.len() - 1
        });
        samples.add(index, sample.observations, values.iter().copied());
        Ok(())
    }

    #[inline]
    fn count(&mut self, values: &[u64]) -> Result<()> {
        for (index, (total, &value)) in self.totals.iter_mut().zip(values).enumerate() {
            *total = total.checked_add(value).ok_or_else(|| {
                let name = &self.builder.profile.metrics[MetricId::new(index)].name;
                Error::new(format!("the total of `{name}` does not fit in 64 bits"))
            })?;
        }
        Ok(())
    }

    /// Tells the user, in one sentence, something about the whole profile.
    pub fn note(&mut self, text: impl Into<String>) {
        self.profile.notes.push(Note { about: None, text: text.into() });
    }

    /// The profile.
    pub fn finish(self) -> Profile {
        self.builder.profile
    }
}

fn rename(name: &mut String, new: &str) {
    if !new.is_empty() && name != new {
        new.clone_into(name);
    }
}

impl Deref for Draft {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Draft {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
