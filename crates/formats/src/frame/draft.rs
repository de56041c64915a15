//! A profile while it is being read.

use std::ops::{Deref, DerefMut};

use dwell_profile::{
    Builder, File, FileId, Frame, Function, FunctionId, Id, IdMap, LastStack, Location, LocationId, Metric,
    MetricId, Module, ModuleId, Note, Process, ProcessId, Profile, Sample, Samples, StackId, State, StateId,
    Thread, ThreadId, marker,
};
use rustc_hash::FxHashMap;

use super::limits::{METRICS, NAME_BYTES};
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
    sums: IdMap<StackId, (ThreadId, StateId), usize>,
    unknown_state: Option<StateId>,
    name_bytes: usize,
    last: LastStack,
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

    /// The id of a function, within the limit on the size of all names.
    pub fn checked_function(&mut self, function: Function) -> Result<FunctionId> {
        let (length, known) = (function.name.len(), self.profile.functions.len());
        let id = self.function(function);
        self.name_bytes += if id.index() == known { length } else { 0 };
        match self.name_bytes > NAME_BYTES {
            true => {
                Err(Error::new(format!("the names take more than the limit of {} MiB", NAME_BYTES >> 20)))
            }
            false => Ok(id),
        }
    }

    /// A line of a function, with no address.
    pub fn source_location(
        &mut self,
        function: Function,
        file: Option<FileId>,
        line: u32,
    ) -> Result<LocationId> {
        let module = function.module;
        let frames = vec![Frame { function: self.checked_function(function)?, file, line }];
        Ok(self.location(Location { module, address: 0, frames }))
    }

    /// The location of an address: named by `symbols`, or else `module+0xADDRESS`. Ask once for each.
    pub fn bare(&mut self, bare: BareAddress, symbols: &mut dyn Symbols) -> LocationId {
        let location = symbols.locate(bare, self).unwrap_or_else(|| {
            let (Address::Linked(address) | Address::FileOffset(address) | Address::FromBase(address)) =
                bare.address;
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
    #[inline]
    pub fn stack_of(&mut self, locations: impl IntoIterator<Item = LocationId, IntoIter: Clone>) -> StackId {
        let stack =
            self.last.follow(locations.into_iter(), |parent, location| self.builder.stack(parent, location));
        stack.unwrap_or_else(|| {
            let unknown = self.named(marker::UNKNOWN.as_bytes());
            self.stack(None, unknown)
        })
    }

    /// A sample of a format that knows no threads, states or times.
    pub fn plain_sample(&mut self, stack: StackId, observations: u64) -> Sample {
        let thread = self.thread(0, 0, "");
        Sample {
            observations: observations.try_into().unwrap_or(u32::MAX),
            ..self.thread_sample(stack, thread)
        }
    }

    /// One observation of a thread, in a format that knows no states.
    pub fn thread_sample(&mut self, stack: StackId, thread: ThreadId) -> Sample {
        let state = *self.unknown_state.get_or_insert_with(|| self.builder.state(State::default()));
        Sample { stack, thread, state, time: 0, observations: 1 }
    }

    /// Appends a sample. `values` follows the order of the metrics; those left out are 0.
    #[inline]
    pub fn push(&mut self, sample: Sample, values: &[u64]) -> Result<()> {
        self.count(values)?;
        self.profile.samples.push(sample, values.iter().copied());
        Ok(())
    }

    /// Appends a sample that has a value of one metric only.
    pub fn push_one(&mut self, sample: Sample, metric: MetricId, value: u64) -> Result<()> {
        let mut values = [0; METRICS];
        values[metric.index()] = value;
        self.push(sample, &values)
    }

    /// Adds a sample to the one that was summed for the same stack, thread and state, whose time stays.
    #[inline]
    pub fn sum(&mut self, sample: Sample, values: &[u64]) -> Result<()> {
        self.count(values)?;
        let samples = &mut self.builder.profile.samples;
        let index = self.sums.get_or_insert_with(sample.stack, (sample.thread, sample.state), || {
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
