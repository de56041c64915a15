//! `dwell samples --json`.

use std::io::{self, Write};

use dwell_analysis::draw::Draw;
use dwell_analysis::source::Sources;
use dwell_analysis::{Gap, Measure};
use dwell_profile::{Location, Profile};
use serde::Serialize;

use super::Head;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: Head<'a>,
    seed: u64,
    stacks: Vec<Stack<'a>>,
}

#[derive(Serialize)]
struct Stack<'a> {
    value: u64,
    time: Option<u64>,
    pid: u32,
    process: &'a str,
    tid: u32,
    thread: &'a str,
    state: &'a str,
    call: Option<&'a str>,
    frames: Vec<JsonFrame<'a>>,
}

#[derive(Serialize)]
struct JsonFrame<'a> {
    name: &'a str,
    module: &'a str,
    address: u64,
    inlined: bool,
    file: Option<&'a str>,
    line: Option<u32>,
    source: Option<&'a str>,
}

fn frames<'a>(
    profile: &'a Profile,
    sources: &'a Sources,
    location: &'a Location,
) -> impl Iterator<Item = JsonFrame<'a>> {
    location.frames.iter().enumerate().rev().map(|(index, frame)| JsonFrame {
        name: &profile.functions[frame.function].name,
        module: profile.module_name(frame.function),
        address: location.address,
        inlined: index > 0,
        file: frame.file.map(|file| profile.files[file].path.as_str()),
        line: Some(frame.line).filter(|&line| line > 0),
        source: sources.line(frame.file, frame.line),
    })
}

/// Writes drawn samples as one line of JSON.
pub fn samples(
    measure: &Measure,
    draw: &Draw,
    sources: &Sources,
    gaps: &[Gap],
    output: impl Write,
) -> io::Result<()> {
    let profile = measure.profile;
    let stacks = draw.samples.iter().map(|&(sample, value)| {
        let (thread, state) = (&profile.threads[sample.thread], &profile.states[sample.state]);
        let process = &profile.processes[thread.process];
        Stack {
            value,
            time: profile.run.timed.then_some(sample.time),
            pid: process.pid,
            process: &process.name,
            tid: thread.tid,
            thread: &thread.name,
            state: state.activity.name(),
            call: state.call.as_deref(),
            frames: profile
                .locations_of(sample.stack)
                .flat_map(|location| frames(profile, sources, location))
                .collect(),
        }
    });
    super::write(
        &Document { head: Head::new(measure, gaps), seed: draw.seed, stacks: stacks.collect() },
        output,
    )
}
