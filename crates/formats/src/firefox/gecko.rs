//! Reads the gecko format: a tree of processes, whose tables are rows under a schema.

use dwell_profile::{Function, LocationId, StackId};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::threads::{Cell, Identity, Meta, Samples, Target, index, required};
use crate::json::{entry, script_path};
use crate::{Draft, Result};

#[derive(Deserialize)]
pub(super) struct Process<'a> {
    meta: Meta,
    #[serde(default)]
    libs: Vec<Library>,
    #[serde(borrow)]
    threads: Vec<Thread<'a>>,
    #[serde(default, borrow)]
    processes: Vec<Process<'a>>,
}

#[derive(Deserialize)]
struct Library {
    start: f64,
    end: f64,
    path: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    name: Option<String>,
    process_name: Option<String>,
    #[serde(default)]
    pid: Value,
    #[serde(default)]
    tid: Value,
    #[serde(borrow)]
    samples: Table<'a>,
    #[serde(borrow)]
    stack_table: Table<'a>,
    #[serde(borrow)]
    frame_table: Table<'a>,
    string_table: Vec<String>,
}

#[derive(Deserialize)]
struct Table<'a> {
    schema: FxHashMap<String, usize>,
    #[serde(borrow)]
    data: Vec<Box<[&'a RawValue]>>,
}

impl Table<'_> {
    /// Rows leave out the nulls at their end.
    fn column(&self, name: &str) -> Option<Vec<Cell>> {
        let position = *self.schema.get(name)?;
        let cell = |row: &[&RawValue]| row.get(position)?.get().parse().ok();
        Some(self.data.iter().map(|row| Cell(cell(row).unwrap_or(f64::NAN))).collect())
    }
}

pub(super) fn add(root: &Process, draft: &mut Draft) -> Result<()> {
    let mut pending = vec![root];
    while let Some(process) = pending.pop() {
        let offset = process.meta.start_time.zip(root.meta.start_time).map_or(0.0, |(own, root)| own - root);
        let mut libraries: Vec<_> = process.libs.iter().collect();
        libraries.sort_by(|a, b| a.start.total_cmp(&b.start));
        for (number, thread) in process.threads.iter().enumerate() {
            let added = stacks(thread, &libraries, draft).and_then(|stacks| {
                let target = Target {
                    meta: &process.meta,
                    offset,
                    thread: thread.identity().add(draft),
                    stacks: &stacks,
                };
                target.add_samples(&thread.samples(), draft)
            });
            added.map_err(|error| error.within(format!("threads[{number}]")))?;
        }
        pending.extend(process.processes.iter().rev());
    }
    Ok(())
}

impl Thread<'_> {
    fn identity(&self) -> Identity<'_> {
        let (name, process_name) = (self.name.as_deref(), self.process_name.as_deref());
        Identity { pid: &self.pid, tid: &self.tid, name, process_name }
    }

    fn samples(&self) -> Samples {
        Samples {
            stack: self.samples.column("stack").unwrap_or_default(),
            time: self.samples.column("time").unwrap_or_default(),
            weight: self.samples.column("weight"),
            cpu: self.samples.column("threadCPUDelta"),
            ..Samples::default()
        }
    }
}

fn stacks(thread: &Thread, libraries: &[&Library], draft: &mut Draft) -> Result<Vec<StackId>> {
    let [names, lines] = ["location", "line"].map(|name| thread.frame_table.column(name).unwrap_or_default());
    let mut locations = Vec::new();
    for row in 0..thread.frame_table.data.len() {
        let name = entry(&thread.string_table, required(&names, row, "frameTable.location")?, "string")?;
        locations.push(location(name, index(&lines, row).unwrap_or(0) as u32, libraries, draft)?);
    }
    let [prefixes, frames] =
        ["prefix", "frame"].map(|name| thread.stack_table.column(name).unwrap_or_default());
    let mut stacks = Vec::new();
    for row in 0..thread.stack_table.data.len() {
        let parent = index(&prefixes, row).map(|prefix| entry(&stacks, prefix, "earlier stack").copied());
        let location = entry(&locations, required(&frames, row, "stackTable.frame")?, "frame")?;
        stacks.push(draft.stack(parent.transpose()?, *location));
    }
    Ok(stacks)
}

/// A frame is one string: `0xADDRESS`, `name (in library)`, `name (script:line:column)`, or a label.
fn location(text: &str, line: u32, libraries: &[&Library], draft: &mut Draft) -> Result<LocationId> {
    let mut function = Function { name: text.to_owned(), ..Function::default() };
    if let Some(address) = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        let before = &libraries[..libraries.partition_point(|library| library.start <= address as f64)];
        let library = before.last().filter(|library| (address as f64) < library.end);
        function.module = library.and_then(|library| draft.module_at(&library.path));
    } else if let Some((name, rest)) = text.rsplit_once(" (in ")
        && let Some((library, _)) = rest.rsplit_once(')')
    {
        (function.name, function.module) = (name.to_owned(), draft.module_at(library));
    } else if let Some((script, line)) = script_position(text) {
        (function.file, function.line) = (draft.file_at(script_path(script)), line);
    }
    let file = function.file;
    draft.source_location(function, file, line)
}

fn script_position(text: &str) -> Option<(&str, u32)> {
    fn split_number(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(rest, number)| Some((rest, number.parse().ok()?)))
    }
    let (inside, _) = text.split_once(" (")?.1.rsplit_once(')')?;
    let last = split_number(inside)?;
    Some(split_number(last.0).unwrap_or(last))
}
