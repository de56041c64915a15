//! The records inside a chunk. The order of variants and of fields is the wire format: only append.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::columns::{SampleColumns, StackColumns};
use crate::validate::require;
use crate::{
    Arc, Code, File, Function, Invalid, Jump, Location, MemorySnapshot, Metric, Module, Note, Process,
    ProcessId, Profile, Run, Samples, SizeClass, State, Thread, ThreadId, Total,
};

const SKIPS: &str = "it skips a thread or process number";

/// One addition to a profile. Lists append to their table; `Run`, `Process` and `Thread` also replace.
#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    Metrics(Cow<'a, [Metric]>),
    Run(Cow<'a, Run>),
    Modules(Cow<'a, [Module]>),
    Files(Cow<'a, [File]>),
    Functions(Cow<'a, [Function]>),
    Locations(Cow<'a, [Location]>),
    Stacks(StackColumns),
    Process(ProcessId, Cow<'a, Process>),
    Thread(ThreadId, Cow<'a, Thread>),
    States(Cow<'a, [State]>),
    Samples(SampleColumns),
    Arcs(Cow<'a, [Arc]>),
    Memory(Cow<'a, [MemorySnapshot]>),
    Code(Cow<'a, [Code]>),
    Notes(Cow<'a, [Note]>),
    /// The writer finished. Its absence tells a reader that the recording was cut short.
    End,
    Totals(Cow<'a, [Total]>),
    Jumps(Cow<'a, [Jump]>),
    Sizes(Cow<'a, [SizeClass]>),
}

impl Record<'_> {
    pub(super) fn apply(self, profile: &mut Profile) -> Result<(), Invalid> {
        match self {
            Self::Metrics(metrics) => {
                require(profile.metrics.is_empty(), "it defines its metrics twice")?;
                profile.samples = Samples::new(metrics.len());
                profile.metrics.extend(metrics.into_owned());
            }
            Self::Run(run) => profile.run = run.into_owned(),
            Self::Modules(modules) => profile.modules.extend(modules.into_owned()),
            Self::Files(files) => profile.files.extend(files.into_owned()),
            Self::Functions(functions) => profile.functions.extend(functions.into_owned()),
            Self::Locations(locations) => profile.locations.extend(locations.into_owned()),
            Self::Stacks(columns) => columns.append_to(&mut profile.stacks)?,
            Self::Process(id, process) => require(profile.processes.put(id, process.into_owned()), SKIPS)?,
            Self::Thread(id, thread) => require(profile.threads.put(id, thread.into_owned()), SKIPS)?,
            Self::States(states) => profile.states.extend(states.into_owned()),
            Self::Samples(columns) => columns.append_to(&mut profile.samples)?,
            Self::Arcs(arcs) => profile.arcs.extend(arcs.into_owned()),
            Self::Memory(snapshots) => profile.memory.extend(snapshots.into_owned()),
            Self::Code(code) => profile.code.extend(code.into_owned()),
            Self::Notes(notes) => profile.notes.extend(notes.into_owned()),
            Self::End => {}
            Self::Totals(totals) => profile.totals.extend(totals.into_owned()),
            Self::Jumps(jumps) => profile.jumps.extend(jumps.into_owned()),
            Self::Sizes(sizes) => profile.sizes.extend(sizes.into_owned()),
        }
        Ok(())
    }
}
