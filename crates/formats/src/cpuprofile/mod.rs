//! V8's `.cpuprofile`, as Node, Chrome, Deno and Bun write it: `Profiler.Profile` of the DevTools protocol.

mod nested;

use dwell_profile::{Function, LocationId, Metric, Module, Profile, Sample, StackId, Unit};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::json::{parse, scaled, script_path};
use crate::{Draft, Error, Result};

const ROOT: &str = "(root)";
const NANOSECONDS_A_MICROSECOND: f64 = 1e3;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    nodes: Vec<Node>,
    #[serde(default)]
    start_time: f64,
    #[serde(default)]
    end_time: f64,
    #[serde(default)]
    samples: Vec<i64>,
    time_deltas: Option<Vec<f64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: i64,
    call_frame: CallFrame,
    hit_count: Option<u64>,
    children: Option<Vec<i64>>,
    parent: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: Option<String>,
    /// Of the definition, from 0.
    line_number: Option<i64>,
}

pub(crate) fn read(text: &[u8]) -> Result<Profile> {
    convert(&parse(text)?)
}

pub(crate) fn read_nested(text: &[u8]) -> Result<Profile> {
    convert(&nested::flatten(text)?)
}

fn convert(file: &File) -> Result<Profile> {
    let deltas = file.time_deltas.as_deref().filter(|_| !file.samples.is_empty());
    let wall = deltas.map(|_| Metric::sampled(Metric::WALL, Unit::Nanoseconds));
    let mut draft = Draft::new(wall.into_iter().chain([Metric::sampled("samples", Unit::Count)]))?;
    let stacks = stacks(&file.nodes, &mut draft)?;
    let mut counted = Vec::new();
    for (index, id) in file.samples.iter().enumerate() {
        let missing = || Error::new(format!("samples[{index}]: there is no node {id}"));
        counted.push((*stacks.get(id).ok_or_else(missing)?, 1));
    }
    if counted.is_empty() {
        counted.extend(file.nodes.iter().filter_map(|node| Some((stacks[&node.id], node.hit_count?))));
    }
    draft.profile.run.duration =
        scaled(file.end_time - file.start_time, NANOSECONDS_A_MICROSECOND).unwrap_or(0);
    match deltas {
        Some(deltas) => add_timed(&counted, deltas, &mut draft)?,
        None => counted.into_iter().try_for_each(|(stack, count)| {
            let sample = draft.plain_sample(stack, count);
            draft.sum(sample, &[count])
        })?,
    }
    Ok(draft.finish())
}

/// A sample lasts until the next, and the last one for the mean of those times.
fn add_timed(stacks: &[(StackId, u64)], deltas: &[f64], draft: &mut Draft) -> Result<()> {
    if deltas.len() != stacks.len() {
        return Err(Error::new(format!(
            "there are {} samples and {} timeDeltas",
            stacks.len(),
            deltas.len()
        )));
    }
    let (mut now, mut timed) = (0.0, Vec::with_capacity(stacks.len()));
    for (index, (&(stack, _), delta)) in stacks.iter().zip(deltas).enumerate() {
        now += delta;
        let time = scaled(f64::max(now, 0.0), NANOSECONDS_A_MICROSECOND);
        timed.push((time.map_err(|error| error.within(format!("timeDeltas[{index}]")))?, stack));
    }
    // A delta is negative where two threads of V8 added samples out of order.
    timed.sort_by_key(|&(time, _)| time);
    let (first, last) = (timed[0].0, timed[timed.len() - 1].0);
    let mean = (last - first).checked_div(timed.len() as u64 - 1).unwrap_or(first);
    for (index, &(time, stack)) in timed.iter().enumerate() {
        let length = timed.get(index + 1).map_or(mean, |&(next, _)| next - time);
        let sample = Sample { time, ..draft.plain_sample(stack, 1) };
        draft.push(sample, &[length, 1])?;
    }
    let run = &mut draft.profile.run;
    (run.timed, run.duration) = (true, run.duration.max(last.saturating_add(mean)));
    Ok(())
}

/// The stack of each node, without the artificial root.
fn stacks(nodes: &[Node], draft: &mut Draft) -> Result<FxHashMap<i64, StackId>> {
    let by_id: FxHashMap<_, _> = nodes.iter().map(|node| (node.id, node)).collect();
    let mut parents: FxHashMap<_, _> =
        nodes.iter().filter_map(|node| Some((node.id, node.parent?))).collect();
    parents
        .extend(nodes.iter().flat_map(|node| node.children.iter().flatten().map(|&child| (child, node.id))));
    parents.retain(|_, parent| by_id.get(parent).is_some_and(|node| node.call_frame.function_name != ROOT));
    let (mut stacks, mut pending) = (FxHashMap::default(), Vec::new());
    for node in nodes {
        let mut next = Some(node.id);
        while let Some(id) = next.filter(|id| !stacks.contains_key(id)) {
            if pending.len() == nodes.len() {
                return Err(Error::new(format!("node {id} is its own ancestor")));
            }
            pending.push(id);
            next = parents.get(&id).copied();
        }
        let mut parent = next.map(|id| stacks[&id]);
        while let Some(id) = pending.pop() {
            let location = location(&by_id[&id].call_frame, draft)?;
            let stack = draft.stack(parent, location);
            stacks.insert(id, stack);
            parent = Some(stack);
        }
    }
    Ok(stacks)
}

fn location(frame: &CallFrame, draft: &mut Draft) -> Result<LocationId> {
    let name = if frame.function_name.is_empty() { "(anonymous)" } else { &frame.function_name };
    let file = draft.file_at(script_path(frame.url.as_deref().unwrap_or_default()));
    let line = frame.line_number.and_then(|line| u32::try_from(line.saturating_add(1)).ok()).unwrap_or(0);
    let module = draft.module_at(Module::JAVASCRIPT);
    draft.source_location(Function { name: name.to_owned(), module, file, line }, file, 0)
}
