//! `dwell annotate --json`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use dwell_analysis::annotate::{Annotation, Counts, Entry, MISSES};
use dwell_analysis::source::Sources;
use dwell_analysis::{Gap, Measure, Weight};
use dwell_profile::{Delay, Instruction, Profile};
use serde::Serialize;

use super::Head;
use crate::numbers::hex_bytes;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: Head<'a>,
    function: &'a str,
    module: &'a str,
    #[serde(rename = "self")]
    own: u64,
    inclusive: u64,
    ticks: u64,
    unplaced: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
    #[serde(flatten)]
    counts: Option<JsonCounts>,
    instructions: Vec<JsonInstruction<'a>>,
    blocks: Vec<Span>,
    loops: Vec<Span>,
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct JsonInstruction<'a> {
    address: u64,
    offset: u64,
    bytes: String,
    text: String,
    #[serde(rename = "self")]
    own: u64,
    inclusive: u64,
    ticks: u64,
    file: Option<&'a str>,
    line: Option<u32>,
    inlined: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callee: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skid: Option<&'a str>,
    #[serde(flatten)]
    counts: Option<JsonCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    taken: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    taken_share: Option<f64>,
}

#[derive(Serialize)]
struct JsonCounts {
    executions: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    misses: BTreeMap<&'static str, u64>,
}

impl JsonCounts {
    /// None unless the profile counts executions. Misses are those of the kinds that it simulated.
    fn new(profile: &Profile, annotation: &Annotation, counts: Counts) -> Option<Self> {
        let simulated = MISSES.iter().zip(counts.misses).filter(|(miss, _)| miss.is_in(profile));
        let misses = simulated.map(|(miss, count)| (miss.name, count)).collect();
        annotation.counts.map(|_| Self { executions: counts.executions, misses })
    }
}

#[derive(Serialize)]
struct Span {
    start: u64,
    end: u64,
    #[serde(rename = "self")]
    own: u64,
}

#[derive(Serialize)]
struct Line<'a> {
    function: &'a str,
    file: &'a str,
    line: u32,
    #[serde(rename = "self")]
    own: u64,
    inclusive: u64,
    source: Option<&'a str>,
    #[serde(flatten)]
    counts: Option<JsonCounts>,
}

impl<'a> JsonInstruction<'a> {
    fn new(profile: &'a Profile, annotation: &Annotation, entry: &'a Entry) -> Self {
        let Instruction { address, mnemonic, operands, target, .. } = &entry.instruction;
        let callee = entry.callee.as_ref().map(|name| format!(" <{name}>")).unwrap_or_default();
        let (innermost, taken_share) = (entry.frames.last(), annotation.taken_share(entry));
        Self {
            address: *address,
            offset: entry.offset,
            bytes: hex_bytes(&entry.bytes),
            text: format!("{mnemonic} {operands}{callee}").trim_end().to_owned(),
            own: entry.own.value,
            inclusive: entry.inclusive.value,
            ticks: entry.own.observations,
            file: innermost.and_then(|frame| frame.file).map(|file| profile.files[file].path.as_str()),
            line: innermost.map(|frame| frame.line).filter(|&line| line > 0),
            inlined: entry
                .frames
                .iter()
                .skip(1)
                .map(|frame| profile.functions[frame.function].name.as_str())
                .collect(),
            target: *target,
            callee: entry.callee.as_deref(),
            skid: entry.skid.map(Delay::name),
            counts: JsonCounts::new(profile, annotation, entry.counts),
            taken: taken_share.map(|_| entry.counts.taken),
            taken_share,
        }
    }
}

/// Writes an annotated function, with nothing folded, as one line of JSON.
pub fn annotate(
    measure: &Measure,
    annotation: &Annotation,
    sources: &Sources,
    gaps: &[Gap],
    output: impl Write,
) -> io::Result<()> {
    let (profile, Annotation { row, entries, .. }) = (measure.profile, annotation);
    let belongs = |entry: &Entry| !entry.frames.is_empty() || entry.inclusive.value > 0;
    let span = |range: &Range<usize>, own: Weight| {
        let (first, last) = (&entries[range.start].instruction, &entries[range.end - 1].instruction);
        let span = Span { start: first.address, end: last.address + last.length as u64, own: own.value };
        entries[range.clone()].iter().any(belongs).then_some(span)
    };
    let lines = annotation.sections.iter().flat_map(|section| {
        section.lines.iter().map(|(&line, cost)| Line {
            function: &profile.functions[section.function].name,
            file: &profile.files[section.file].path,
            line,
            own: cost.own.value,
            inclusive: cost.inclusive.value,
            source: sources.line(Some(section.file), line),
            counts: JsonCounts::new(profile, annotation, cost.counts),
        })
    });
    let document = Document {
        head: Head::new(measure, gaps),
        function: &row.subject.name,
        module: &row.subject.module,
        own: row.own.value,
        inclusive: row.inclusive.value,
        ticks: row.own.observations,
        unplaced: annotation.unplaced.value,
        calls: row.calls,
        counts: annotation.counts.and_then(|counts| JsonCounts::new(profile, annotation, counts)),
        instructions: entries
            .iter()
            .filter(|entry| belongs(entry))
            .map(|entry| JsonInstruction::new(profile, annotation, entry))
            .collect(),
        blocks: annotation.blocks.iter().filter_map(|block| span(&block.entries, block.own)).collect(),
        loops: annotation.loops.iter().filter_map(|found| span(&found.entries, found.own)).collect(),
        lines: lines.collect(),
    };
    super::write(&document, output)
}
