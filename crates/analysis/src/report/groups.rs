//! Sums a metric by what the rows of a report stand for.

use std::collections::BTreeMap;

use dwell_profile::{
    FileId, FunctionId, Id, ModuleId, ProcessId, Profile, Sample, StateId, Table, ThreadId, marker,
};

use super::{GroupBy, Subject};
use crate::measure::Residency;
use crate::{Gap, Measure, Weight, labels};

/// The identity of a row. Names are made only for the rows that are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key<'p> {
    Function(FunctionId),
    Line(FunctionId, FileId, u32),
    File(FileId),
    /// The part of a module that has no source files.
    Sourceless(ModuleId),
    Module(ModuleId),
    Thread(ThreadId),
    Process(ProcessId),
    State(StateId),
    /// A label's value, or none for the processes without that label.
    Label(Option<&'p str>),
}

impl Key<'_> {
    pub fn subject(self, profile: &Profile) -> Subject {
        let in_module = |id: ModuleId, name: &str| Subject {
            module: profile.modules[id].name().to_owned(),
            ..Subject::named(name)
        };
        match self {
            Self::Function(id) => Subject::function(profile, id),
            Self::Line(function, file, line) => Subject::line(profile, function, file, line),
            Self::File(id) => {
                let path = &profile.files[id].path;
                Subject { file: Some(path.clone()), ..Subject::named(path) }
            }
            Self::Sourceless(id) => in_module(id, marker::NO_SOURCE),
            Self::Module(id) => in_module(id, profile.modules[id].name()),
            Self::Thread(id) => Subject::task(&profile.threads[id].name, profile.threads[id].tid),
            Self::Process(id) => Subject::task(&profile.processes[id].name, profile.processes[id].pid),
            Self::State(id) => Subject::named(profile.states[id].to_string()),
            Self::Label(value) => Subject::named(value.unwrap_or(labels::UNLABELLED)),
        }
    }
}

pub(super) fn group<'p>(measure: &Measure<'p>, by: &GroupBy) -> Vec<(Key<'p>, Residency)> {
    let profile = measure.profile;
    let process_of = |sample: Sample| profile.threads[sample.thread].process;
    match by {
        GroupBy::Function => {
            // A function that no sample found is still worth a row if its calls were counted.
            let was_missed = |id| !measure.metric().exact && measure.calls_of(id).is_some();
            let costs = measure.functions().entries();
            let used = costs.filter(|&(id, cost)| cost.inclusive.value > 0 || was_missed(id));
            used.map(|(id, &cost)| (Key::Function(id), cost)).collect()
        }
        GroupBy::Line => {
            // Several functions can share a line, as the instances of a template do. The first names it.
            let mut owners = rustc_hash::FxHashMap::default();
            for frame in profile.locations.iter().flat_map(|location| &location.frames) {
                owners.entry((frame.file, frame.line)).or_insert(frame.function);
            }
            measure.residency(|_, frame| match frame.file {
                Some(file) if frame.line > 0 => {
                    Key::Line(owners[&(frame.file, frame.line)], file, frame.line)
                }
                _ => Key::Function(frame.function),
            })
        }
        GroupBy::File => measure.residency(|location, frame| {
            let key = frame.file.map(Key::File).or(location.module.map(Key::Sourceless));
            key.unwrap_or(Key::Function(frame.function))
        }),
        GroupBy::Module => measure
            .residency(|location, frame| location.module.map_or(Key::Function(frame.function), Key::Module)),
        GroupBy::Thread => partition(measure, &profile.threads, Key::Thread, |sample| sample.thread),
        GroupBy::Process => partition(measure, &profile.processes, Key::Process, process_of),
        GroupBy::State => partition(measure, &profile.states, Key::State, |sample| sample.state),
        GroupBy::Label(key) => {
            let mut sums = BTreeMap::<_, Weight>::new();
            let value = |id| Key::Label(labels::value(&profile.processes[id], key));
            for (label, cost) in partition(measure, &profile.processes, value, process_of) {
                *sums.entry(label).or_default() += cost.own;
            }
            sums.into_iter().map(|(label, own)| (label, Residency { own, inclusive: own })).collect()
        }
    }
}

/// Names the module that has the most self cost in rows of whole functions, where rows of lines were asked for.
pub(super) fn module_without_lines(measure: &Measure, groups: &[(Key, Residency)]) -> Option<Gap> {
    /// Below this share, a library without debug data is the usual state of things.
    const NOTABLE_SHARE: f64 = 0.1;
    let mut sums = BTreeMap::<_, Weight>::new();
    for &(key, cost) in groups {
        if let Key::Function(id) = key {
            *sums.entry(measure.profile.module_name(id)).or_default() += cost.own;
        }
    }
    // The kernel, generated code and markers have no build to repeat.
    sums.retain(|name, _| !name.is_empty() && !name.starts_with('['));
    let (name, own) = sums.into_iter().max_by_key(|(_, own)| own.value)?;
    let text = format!("{name} has no line data, so its rows are whole functions; build it with -g.");
    (own.fraction_of(measure.total) >= NOTABLE_SHARE).then(|| Gap::general(text))
}

/// Groups by something that each sample has exactly one of.
fn partition<'p, I: Id, T>(
    measure: &Measure,
    table: &Table<I, T>,
    key: impl Fn(I) -> Key<'p>,
    part: impl Fn(Sample) -> I,
) -> Vec<(Key<'p>, Residency)> {
    let mut sums = table.map(|_| Weight::default());
    measure.samples().for_each(|(sample, weight)| sums[part(sample)] += weight);
    let used = sums.entries().filter(|(_, weight)| weight.value > 0);
    used.map(|(id, &weight)| (key(id), Residency { own: weight, inclusive: weight })).collect()
}
