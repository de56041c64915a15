//! The residency table.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dwell_profile::{
    FileId, FunctionId, Id, Metric, ModuleId, ProcessId, Profile, Sample, StateId, Table, ThreadId, marker,
};

use crate::measure::{Residency, weighted};
use crate::{Data, Error, Gap, Measure, Share, Weight, labels};

/// Why the totals of files and modules can be too large in a profile of calls.
pub const RETURNING_CALLS: &str =
    "Without whole stacks, a total is an upper bound where calls leave a file or module and come back to it.";

/// What the rows of a report stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// The values of the label with this key.
    Label(String),
}

impl GroupBy {
    /// Fails if the profile lacks what the rows would stand for.
    pub fn check(&self, profile: &Profile) -> Result<(), Error> {
        match self {
            Self::Function => Ok(()),
            Self::Line => Data::Lines.require(profile, "--by line"),
            Self::File => Data::Files.require(profile, "--by file"),
            Self::Module => Data::Modules.require(profile, "--by module"),
            Self::Thread => Data::Threads.require(profile, "--by thread"),
            Self::Process => Data::Processes.require(profile, "--by process"),
            Self::State => Data::States.require(profile, "--by state"),
            Self::Label(key) => labels::require_key(profile, key, "--by label"),
        }
    }
}

/// The column by which rows fall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortBy {
    /// Residency.
    #[default]
    Inclusive,
    /// Self cost.
    Own,
    /// How often a function was called.
    Calls,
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
    /// How often it was called, where the profile counts calls.
    pub calls: Option<u64>,
}

impl Row {
    /// The row of one function.
    pub fn of_function(measure: &Measure, id: FunctionId) -> Self {
        let row = measure.functions()[id].row(measure, Subject::function(measure.profile, id));
        Self { calls: measure.calls_of(id), ..row }
    }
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
        let mut groups = group(measure, &by);
        let calls = |key: Key| match (key, &by) {
            (Key::Function(id), GroupBy::Function) => measure.calls_of(id),
            _ => None,
        };
        groups.sort_by_key(|&(key, cost)| {
            let (inclusive, own) = (cost.inclusive.value, cost.own.value);
            Reverse(match sort {
                SortBy::Inclusive => (inclusive, own),
                SortBy::Own => (own, inclusive),
                SortBy::Calls => (calls(key).unwrap_or(0), inclusive),
            })
        });
        let shown = groups.len().min(limit.unwrap_or(usize::MAX));
        let row = |&(key, cost): &(Key, Residency)| Row {
            calls: calls(key),
            ..cost.row(measure, key.subject(profile))
        };
        let rows = groups[..shown].iter().map(row).collect();
        let total_of = |metric| weighted(profile, metric).map(|(_, weight)| weight).sum();
        let mut gaps = measure.gaps();
        if matches!(by, GroupBy::File | GroupBy::Module) && !measure.has_stacks() && !profile.arcs.is_empty()
        {
            gaps.push(Gap::general(RETURNING_CALLS));
        }
        if by == GroupBy::Line {
            gaps.extend(module_without_lines(measure, &groups));
        }
        Self {
            by,
            metric: measure.metric().clone(),
            total: measure.total,
            metrics: profile.metrics.entries().map(|(id, metric)| (metric.clone(), total_of(id))).collect(),
            truncated: measure.truncated(),
            gaps,
            rows,
            omitted: groups.len() - shown,
        }
    }
}

/// The identity of a row. Names are made only for the rows that are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key<'p> {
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
            Self::Label(value) => Subject::named(value.unwrap_or(labels::UNLABELLED)),
        }
    }
}

fn group<'p>(measure: &Measure<'p>, by: &GroupBy) -> Vec<(Key<'p>, Residency)> {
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
fn module_without_lines(measure: &Measure, groups: &[(Key, Residency)]) -> Option<Gap> {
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
