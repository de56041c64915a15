//! `dwell bench --json`. `docs/bench.md` describes the keys.

use std::io::{self, Write};

use dwell_bench::asm::Timing;
use dwell_bench::rounds::Stop;
use dwell_bench::{Comparison, Judgement, Outcome, Report};
use serde_json::{Map, Value, json};

/// Writes the report as one line of JSON.
pub fn bench(report: &Report, output: impl Write) -> io::Result<()> {
    let mut document = report.headline().map_or_else(|| json!({}), comparison);
    document["verdict"] = report.verdict().name().into();
    document["results"] = report.outcomes.iter().map(|outcome| result(outcome, report)).collect();
    document["metric"] = report.metric.name().into();
    document["stopped"] = match report.stop {
        Stop::Clear => "clear",
        Stop::Budget => "budget",
        Stop::Runs => "runs",
        Stop::Interrupted => "interrupted",
    }
    .into();
    document["machine"] = json!(report.machine);
    document["foreign_baseline"] = json!(report.foreign_machine);
    document["notes"] = notes(&report.notes);
    super::write(&document, output)
}

fn comparison(it: Comparison) -> Value {
    json!({"ratio": it.ratio, "low": it.low, "high": it.high, "verdict": it.verdict().name()})
}

fn notes(notes: &[String]) -> Value {
    notes.iter().map(|text| json!({"text": text})).collect()
}

fn judgement(it: &Judgement) -> Value {
    let mut judgement = comparison(it.comparison);
    let grown =
        it.grown.iter().map(|(name, it)| json!({"name": name, "before": it.before, "after": it.after}));
    judgement["median"] = it.reference.into();
    judgement["grown"] = grown.collect();
    judgement
}

fn result(it: &Outcome, report: &Report) -> Value {
    let usage = |value: Value| if report.metric.is_counted() { Value::Null } else { value };
    let ([minor, major], [voluntary, involuntary]) = (it.faults(), it.switches());
    let counts =
        report.counters.iter().enumerate().map(|(counter, name)| (name.clone(), json!(it.count(counter))));
    let parameters = it.job.parameters.iter().map(|(name, value)| (name.clone(), json!(value)));
    json!({
        "command": it.job.name,
        "shell": it.job.command.in_shell,
        "parameters": parameters.collect::<Map<_, _>>(),
        "median": it.cost.median(),
        "spread": it.cost.spread(),
        "mean": it.cost.mean(),
        "stddev": it.cost.deviation(),
        "min": it.cost.quantile(0.0),
        "max": it.cost.quantile(1.0),
        "user": usage(it.mean(|run| run.user).into()),
        "system": usage(it.mean(|run| run.system).into()),
        "max_rss": usage(it.max_rss().into()),
        "minor_faults": usage(minor.into()),
        "major_faults": usage(major.into()),
        "voluntary_switches": usage(voluntary.into()),
        "involuntary_switches": usage(involuntary.into()),
        "counters": counts.collect::<Map<_, _>>(),
        "times": it.costs,
        "exit_codes": it.runs.iter().map(|run| run.status.code()).collect::<Value>(),
        "against_first": it.against_first.as_ref().map(judgement),
        "against_baseline": it.against_baseline.as_ref().map(judgement),
    })
}

/// Writes the cycles of instruction sequences as one line of JSON.
pub fn cycles(timings: &[Timing], output: impl Write) -> io::Result<()> {
    let result = |it: &Timing| json!({"asm": it.sequence, "latency": it.latency, "throughput": it.throughput, "notes": notes(&it.notes)});
    super::write(&json!({"unit": "cycles", "results": timings.iter().map(result).collect::<Value>()}), output)
}
