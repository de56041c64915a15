//! The residency table.

use std::cmp::Reverse;

use dwell_profile::{
    FileId, FunctionId, Id, Metric, ModuleId, ProcessId, Profile, Sample, StateId, Table, ThreadId, marker,
};

use crate::measure::{Residency, weighted};
use crate::{Gap, Measure, Share, Weight};

/// What the rows of a report stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupBy {
    /// Functions, inlined ones included.
    #[default]
    Function,
    /// Source lines.
    Line,
    /// Source files.
    File,
    /// Executables and libraries.
    Module,
    /// Threads.
    Thread,
    /// Processes.
    Process,
    /// Running, runnable, and waiting in each system call.
    State,
}

/// The column by which rows fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortBy {
    /// Residency.
    #[default]
    Inclusive,
    /// Self cost.
    Own,
}

/// What a row is about. Fields that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    /// The name to show.
    pub name: String,
    /// The short name of the module.
    pub module: String,
    /// The source file.
    pub file: Option<String>,
    /// The source line.
    pub line: Option<u32>,
    /// For a line, the function that it is in.
    pub function: Option<String>,
    /// For a thread or process, its id.
    pub id: Option<u32>,
}

impl Subject {
    /// A function, with the place of its definition.
    pub fn function(profile: &Profile, id: FunctionId) -> Self {
        let function = &profile.functions[id];
        Self {
            name: function.name.clone(),
            module: profile.module_name(id).to_owned(),
            file: function.file.map(|file| profile.files[file].path.clone()),
            line: Some(function.line).filter(|&line| line > 0),
            ..Self::default()
        }
    }

    /// A line of a function.
    pub fn line(profile: &Profile, function: FunctionId, file: FileId, line: u32) -> Self {
        let (path, within) = (&profile.files[file].path, Self::function(profile, function));
        Self {
            name: format!("{path}:{line}"),
            file: Some(path.clone()),
            line: Some(line),
            function: Some(within.name),
            ..within
        }
    }

    fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn task(name: &str, id: u32) -> Self {
        Self { id: Some(id), ..Self::named(format!("{name} ({id})")) }
    }
}

/// One line of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// What it is about.
    pub subject: Subject,
    /// The samples on which it is innermost.
    pub own: Weight,
    /// The samples on which it appears, each counted once.
    pub inclusive: Weight,
    /// The share of `inclusive` in the total: the residency.
    pub share: Share,
}

/// The answer of `dwell report`.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// What the rows stand for.
    pub by: GroupBy,
    /// The metric of the rows.
    pub metric: Metric,
    /// Its total.
    pub total: Weight,
    /// Every metric with its total.
    pub metrics: Vec<(Metric, Weight)>,
    /// The samples whose stack is cut.
    pub truncated: Weight,
    /// What is missing, and why.
    pub gaps: Vec<Gap>,
    /// The rows within the limit.
    pub rows: Vec<Row>,
    /// How many rows are past the limit.
    pub omitted: usize,
}

impl Report {
    /// Ranks everything in the profile, and keeps the first `limit` rows.
    pub fn new(measure: &Measure, by: GroupBy, sort: SortBy, limit: Option<usize>) -> Self {
        let profile = measure.profile;
        let mut groups = group(measure, by);
        groups.sort_by_key(|(_, cost)| {
            let (inclusive, own) = (cost.inclusive.value, cost.own.value);
            Reverse(if sort == SortBy::Own { (own, inclusive) } else { (inclusive, own) })
        });
        let shown = groups.len().min(limit.unwrap_or(usize::MAX));
        let row = |&(key, cost): &(Key, Residency)| cost.row(measure, key.subject(profile));
        let total_of = |metric| weighted(profile, metric).map(|(_, weight)| weight).sum();
        Self {
            by,
            metric: measure.metric().clone(),
            total: measure.total,
            metrics: profile.metrics.entries().map(|(id, metric)| (metric.clone(), total_of(id))).collect(),
            truncated: measure.truncated(),
            gaps: measure.gaps(),
            rows: groups[..shown].iter().map(row).collect(),
            omitted: groups.len() - shown,
        }
    }
}

/// The identity of a row. Names are made only for the rows that are shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Function(FunctionId),
    Line(FunctionId, FileId, u32),
    File(FileId),
    /// The part of a module that has no source files.
    Sourceless(ModuleId),
    Module(ModuleId),
    Thread(ThreadId),
    Process(ProcessId),
    State(StateId),
}

impl Key {
    fn subject(self, profile: &Profile) -> Subject {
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
        }
    }
}

fn group(measure: &Measure, by: GroupBy) -> Vec<(Key, Residency)> {
    let profile = measure.profile;
    match by {
        GroupBy::Function => measure.residency(|_, frame| Key::Function(frame.function)),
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
        GroupBy::Process => partition(measure, &profile.processes, Key::Process, |sample| {
            profile.threads[sample.thread].process
        }),
        GroupBy::State => partition(measure, &profile.states, Key::State, |sample| sample.state),
    }
}

/// Groups by something that each sample has exactly one of.
fn partition<I: Id, T>(
    measure: &Measure,
    table: &Table<I, T>,
    key: fn(I) -> Key,
    part: impl Fn(Sample) -> I,
) -> Vec<(Key, Residency)> {
    let mut sums = table.map(|_| Weight::default());
    measure.samples().for_each(|(sample, weight)| sums[part(sample)] += weight);
    let used = sums.entries().filter(|(_, weight)| weight.value > 0);
    used.map(|(id, &weight)| (key(id), Residency { own: weight, inclusive: weight })).collect()
}
