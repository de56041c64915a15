//! What was run, what is missing, and the names of everything.

use std::collections::BTreeSet;

use dwell_analysis::annotate::{EXECUTIONS, MISSES};
use dwell_analysis::names::without_parameters;
use dwell_analysis::report::RETURNING_CALLS;
use dwell_analysis::summary::longest_waits;
use dwell_analysis::{Data, Measure, labels};
use dwell_profile::{Activity, Exit, Id, Metric, Profile, marker};
use serde_json::{Value, json};

use super::position;
use crate::names::{keep_start, printable, shorten};
use crate::svg::TOOLTIP_COLUMNS;

/// The most columns of a name in a row or a frame. The tooltip has the rest.
const LABEL_COLUMNS: usize = 70;

/// A function's name as rows and frames show it.
pub(super) fn label(name: &str) -> String {
    shorten(without_parameters(name), LABEL_COLUMNS)
}

/// A note on what is missing.
pub(super) fn gap(gap: &dwell_analysis::Gap) -> Value {
    let (marker, share) = gap.marker.as_ref().map(|(name, share)| (printable(name), share)).unzip();
    json!({"text": printable(&gap.text), "marker": marker, "share": share})
}

/// What the page needs to know of one metric.
pub(super) fn metric(measure: &Measure) -> Value {
    let Metric { name, unit, exact } = measure.metric();
    let waits = if name == Metric::WALL { longest_waits(measure) } else { Vec::new() };
    let waits = waits.iter().map(|wait| {
        let path: Value = wait.path.iter().map(|name| label(name)).collect();
        let call = wait.call.as_deref().map(printable);
        json!({"longest": wait.longest, "threads": wait.threads, "call": call, "path": path})
    });
    json!({
        "name": printable(name),
        "unit": printable(unit.name()),
        "exact": exact,
        "hasStacks": measure.has_stacks(),
        "role": role(measure),
        "gaps": measure.gaps().iter().map(gap).collect::<Value>(),
        "waits": waits.collect::<Value>(),
        "graph": super::graph::describe(measure),
    })
}

/// All the rest.
pub(super) fn describe(profile: &Profile) -> Value {
    let functions = profile.functions.iter().map(|function| {
        json!({
            "name": shorten(&function.name, TOOLTIP_COLUMNS),
            "label": label(&function.name),
            "module": position(function.module),
            "file": position(function.file),
            "line": function.line,
        })
    });
    let processes = profile.processes.iter().map(|process| {
        let labels: Value =
            process.labels.iter().map(|(key, value)| json!([printable(key), printable(value)])).collect();
        json!({"name": printable(&process.name), "id": process.pid, "labels": labels})
    });
    let sizes = profile.sizes.iter().map(|class| json!([class.bound, class.count, class.bytes]));
    let states = (profile.states.iter())
        .map(|state| json!({"name": printable(&state.to_string()), "activity": state.activity.name(), "call": state.call.as_deref().map(printable)}));
    json!({
        "run": run(profile),
        "groupings": groupings(profile),
        "hasJumps": !profile.jumps.is_empty(),
        "misses": MISSES.iter().filter(|miss| miss.is_in(profile)).map(|it| json!([it.name, it.short])).collect::<Value>(),
        "sizes": sizes.collect::<Value>(),
        "returningCalls": RETURNING_CALLS,
        "unlabelled": labels::UNLABELLED,
        "noSource": marker::NO_SOURCE,
        "modules": profile.modules.iter().map(|module| printable(module.name())).collect::<Value>(),
        "files": profile.files.iter().map(|file| printable(&file.path)).collect::<Value>(),
        "functions": functions.collect::<Value>(),
        "processes": processes.collect::<Value>(),
        "threads": threads(profile),
        "states": states.collect::<Value>(),
    })
}

/// What a listing of instructions makes of an exact metric: `executions`, `calls`, or a kind of miss.
fn role(measure: &Measure) -> Option<&'static str> {
    let metric = Some(measure.metric()).filter(|_| !measure.has_stacks())?;
    match metric.name.as_str() {
        Metric::CALLS => Some(Metric::CALLS),
        name if metric.exact && EXECUTIONS.contains(&name) => Some("executions"),
        _ => MISSES.iter().find(|miss| miss.is_counted_by(metric)).map(|miss| miss.name),
    }
}

/// What the table's rows can stand for, spelled as for `dwell report --by`.
fn groupings(profile: &Profile) -> Vec<String> {
    let needs = [
        ("line", Data::Lines),
        ("file", Data::Files),
        ("module", Data::Modules),
        ("thread", Data::Threads),
        ("process", Data::Processes),
        ("state", Data::States),
    ];
    let held = needs.into_iter().filter(|(_, data)| data.is_in(profile)).map(|(name, _)| name);
    let keys: BTreeSet<_> = profile.processes.iter().flat_map(|it| &it.labels).map(|(key, _)| key).collect();
    let labels = keys.into_iter().map(|key| format!("label:{}", printable(key)));
    std::iter::once("function").chain(held).map(str::to_owned).chain(labels).collect()
}

fn threads(profile: &Profile) -> Value {
    let mut running = profile.threads.map(|_| 0);
    for (sample, value) in profile.samples.iter().zip(profile.samples.values(Id::new(0))) {
        if profile.states[sample.state].activity != Activity::Waiting {
            running[sample.thread] += value;
        }
    }
    let describe = |(id, thread): (_, &dwell_profile::Thread)| json!({"name": printable(&thread.name), "id": thread.tid, "process": thread.process.index(), "busy": running[id]});
    profile.threads.entries().map(describe).collect()
}

fn run(profile: &Profile) -> Value {
    let run = &profile.run;
    let ending = run.exit.map(|exit| match exit {
        Exit::Code(code) => format!("exit status {code}"),
        Exit::Signal(signal) => format!("ended by signal {signal}"),
    });
    json!({
        "command": keep_start(&run.command.join(" "), TOOLTIP_COLUMNS),
        "sampler": printable(&run.sampler),
        "frequency": run.frequency,
        "started": run.started,
        "duration": run.duration,
        "timed": run.timed,
        "ending": ending,
        "cpu": profile.metric(Metric::CPU).map(|cpu| profile.samples.values(cpu).iter().sum::<u64>()),
    })
}
