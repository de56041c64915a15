//! Writes one metric in the processed format, which unlike the gecko one has weights.

use std::hash::Hash;
use std::io::{self, Write};

use dwell_profile::{Frame, FunctionId, Id, Metric, MetricId, Module, ModuleId, Profile, StackId, Unit};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::threads::NANOSECONDS_A_MILLISECOND;
use crate::frame::timeline::{Timeline, timelines};

/// The viewer upgrades every older version, so an old one is what most viewers read.
const PROCESSED_VERSION: u32 = 47;
const GECKO_VERSION: u32 = 27;
/// The name and colour of each category. The viewer needs a grey one for its default.
const CATEGORIES: [(&str, &str); 3] = [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange")];
const LIBRARY_RESOURCE: u32 = 1;

/// Writes one metric. With `wall`, the viewer's activity graph shows `cpu`.
pub fn write(profile: &Profile, metric: MetricId, output: &mut dyn Write) -> io::Result<()> {
    let libraries: Vec<_> = profile.modules.iter().map(library).collect();
    write!(output, r#"{{"meta":{},"libs":{},"pages":[],"threads":["#, meta(profile), json!(libraries))?;
    for (index, timeline) in timelines(profile, metric).iter().enumerate() {
        write!(output, "{}", if index > 0 { ",\n" } else { "\n" })?;
        serde_json::to_writer(&mut *output, &thread(profile, metric, timeline))?;
    }
    writeln!(output, "]}}")
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / NANOSECONDS_A_MILLISECOND
}

fn meta(profile: &Profile) -> Value {
    let run = &profile.run;
    json!({
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "product": if run.command.is_empty() { "dwell".to_owned() } else { run.command.join(" ") },
        "interval": if run.frequency > 0 { 1e3 / f64::from(run.frequency) } else { 1.0 },
        "startTime": milliseconds(run.started),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
        "untimed": !run.timed,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
        "markerSchema": [],
        "categories": CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]})),
    })
}

fn library(module: &Module) -> Value {
    let (name, path) = (module.name(), &module.path);
    let id = Some(hex::encode(&module.build_id)).filter(|id| !id.is_empty());
    json!({"name": name, "path": path, "debugName": name, "debugPath": path, "breakpadId": "", "codeId": id, "arch": null})
}

fn thread(profile: &Profile, metric: MetricId, timeline: &Timeline) -> Value {
    let thread = &profile.threads[timeline.thread];
    let process = &profile.processes[thread.process];
    let mut tables = Tables::new(profile);
    let samples = samples(profile, metric, timeline, &mut tables);
    let (stacks, frames) = (tables.stack_table(), tables.frame_table());
    let (functions, resources) = (tables.function_table(), tables.resource_table());
    let mut value = json!({
        "name": if thread.name.is_empty() { &profile.metrics[metric].name } else { &thread.name },
        "processName": process.name,
        "pid": process.pid.to_string(),
        // The viewer needs ids that differ, which those of merged hosts or of one thread across `exec` do not.
        "tid": format!("{}.{}", thread.tid, timeline.thread.index()),
        "isMainThread": thread.tid == process.pid,
        "processType": "default",
        "processStartupTime": 0, "processShutdownTime": null,
        "registerTime": 0, "unregisterTime": null,
        "pausedRanges": [],
        "markers": {"length": 0, "name": [], "data": [], "startTime": [], "endTime": [], "phase": [], "category": []},
        "nativeSymbols": {"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []},
        "stringArray": tables.strings.keys,
    });
    value["samples"] = samples;
    (value["stackTable"], value["frameTable"]) = (stacks, frames);
    (value["funcTable"], value["resourceTable"]) = (functions, resources);
    value
}

fn samples(profile: &Profile, metric: MetricId, timeline: &Timeline, tables: &mut Tables) -> Value {
    let (rows, values) = (&timeline.samples, profile.samples.values(metric));
    let (kind, weights) = match profile.metrics[metric].unit {
        Unit::Nanoseconds => ("tracing-ms", column(rows, |&row| milliseconds(values[row]))),
        Unit::Bytes => ("bytes", column(rows, |&row| values[row])),
        Unit::Count | Unit::Other(_) => ("samples", column(rows, |&row| values[row])),
    };
    let mut table = json!({"length": rows.len(), "weightType": kind});
    table["weight"] = weights;
    table["stack"] = column(rows, |&row| tables.stack(profile.samples.get(row).stack));
    table["time"] = match profile.run.timed {
        true => column(rows, |&row| milliseconds(profile.samples.get(row).time)),
        false => (0..rows.len()).collect(),
    };
    if let Some(cpu) = profile.metric(Metric::CPU).filter(|_| profile.metrics[metric].name == Metric::WALL) {
        table["threadCPUDelta"] = column(rows, |&row| profile.samples.values(cpu)[row]);
    }
    table
}

fn column<T, V: Into<Value>>(rows: &[T], cell: impl FnMut(&T) -> V) -> Value {
    rows.iter().map(cell).collect()
}

/// Numbers keys in the order in which they first appear.
struct Numbered<K> {
    numbers: FxHashMap<K, usize>,
    keys: Vec<K>,
}

impl<K> Default for Numbered<K> {
    fn default() -> Self {
        Self { numbers: FxHashMap::default(), keys: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash> Numbered<K> {
    fn number(&mut self, key: K) -> usize {
        *self.numbers.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }
}

/// What one thread uses of the profile's tables. Each table fills the next, so they are taken in order.
struct Tables<'p> {
    profile: &'p Profile,
    known: FxHashMap<StackId, usize>,
    /// The prefix and the frame.
    stacks: Numbered<(Option<usize>, usize)>,
    /// With the depth of inlining.
    frames: Numbered<(Frame, usize)>,
    functions: Numbered<FunctionId>,
    resources: Numbered<ModuleId>,
    strings: Numbered<&'p str>,
}

impl<'p> Tables<'p> {
    fn new(profile: &'p Profile) -> Self {
        let (known, stacks, frames, functions, resources, strings) = Default::default();
        Self { profile, known, stacks, frames, functions, resources, strings }
    }

    fn stack(&mut self, stack: StackId) -> Option<usize> {
        let ancestors = std::iter::successors(Some(stack), |&node| self.profile.stacks[node].parent);
        let new: Vec<_> = ancestors.take_while(|node| !self.known.contains_key(node)).collect();
        for &node in new.iter().rev() {
            let mut prefix = self.profile.stacks[node].parent.map(|parent| self.known[&parent]);
            for (depth, &frame) in self.profile.leaf(node).frames.iter().enumerate() {
                prefix = Some(self.stacks.number((prefix, self.frames.number((frame, depth)))));
            }
            self.known.insert(node, prefix?);
        }
        Some(self.known[&stack])
    }

    fn category(&self, frame: Frame) -> usize {
        let module = self.profile.functions[frame.function].module;
        module.map_or(0, |module| 1 + usize::from(self.profile.modules[module].is_kernel()))
    }

    fn stack_table(&self) -> Value {
        let rows = &self.stacks.keys;
        json!({
            "length": rows.len(),
            "prefix": column(rows, |&(prefix, _)| prefix),
            "frame": column(rows, |&(_, frame)| frame),
            "category": column(rows, |&(_, frame)| self.category(self.frames.keys[frame].0)),
            "subcategory": column(rows, |_| 0),
        })
    }

    fn frame_table(&mut self) -> Value {
        let (rows, profile) = (&self.frames.keys, self.profile);
        let nulls = column(rows, |_| ());
        // The format has one file for each function, and a line of another file would mislead.
        let has_line = |frame: &Frame| frame.line > 0 && frame.file == profile.functions[frame.function].file;
        json!({
            "length": rows.len(),
            "func": column(rows, |(frame, _)| self.functions.number(frame.function)),
            "line": column(rows, |(frame, _)| has_line(frame).then_some(frame.line)),
            "inlineDepth": column(rows, |&(_, depth)| depth),
            "category": column(rows, |&(frame, _)| self.category(frame)),
            "subcategory": column(rows, |_| 0),
            "address": column(rows, |_| -1),
            "nativeSymbol": nulls, "innerWindowID": nulls, "implementation": nulls, "column": nulls,
        })
    }

    fn function_table(&mut self) -> Value {
        let profile = self.profile;
        let rows: Vec<_> = self.functions.keys.iter().map(|&id| &profile.functions[id]).collect();
        let no = column(&rows, |_| false);
        json!({
            "length": rows.len(),
            "name": column(&rows, |it| self.strings.number(&it.name)),
            "fileName": column(&rows, |it| it.file.map(|file| self.strings.number(&profile.files[file].path))),
            "lineNumber": column(&rows, |it| Some(it.line).filter(|&line| line > 0)),
            "resource": column(&rows, |it| it.module.map_or(-1, |module| self.resources.number(module) as i64)),
            "columnNumber": column(&rows, |_| ()),
            "isJS": no, "relevantForJS": no,
        })
    }

    fn resource_table(&mut self) -> Value {
        let (rows, profile) = (&self.resources.keys, self.profile);
        json!({
            "length": rows.len(),
            "lib": column(rows, |module| module.index()),
            "name": column(rows, |&module| self.strings.number(profile.modules[module].name())),
            "host": column(rows, |_| ()),
            "type": column(rows, |_| LIBRARY_RESOURCE),
        })
    }
}
