//! `dwell bench --json`. `docs/bench.md` describes the keys.

use std::io::{self, Write};

use dwell_bench::asm::Timing;
use dwell_bench::rounds::Stop;
use dwell_bench::{Comparison, Outcome, Report};
use serde_json::{Map, Value, json};

/// Writes the report as one line of JSON.
pub fn bench(report: &Report, output: impl Write) -> io::Result<()> {
    let mut document = report.headline().map_or_else(|| json!({}), comparison);
    document["verdict"] = report.verdict().name().into();
    document["results"] = report.outcomes.iter().map(|outcome| result(outcome, report.counters)).collect();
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

fn result(it: &Outcome, counters: &[String]) -> Value {
    let ([minor, major], [voluntary, involuntary]) = (it.faults(), it.switches());
    let counts = counters.iter().enumerate().map(|(counter, name)| (name.clone(), json!(it.count(counter))));
    let parameters = it.job.parameters.iter().map(|(name, value)| (name.clone(), json!(value)));
    let baseline = it.against_baseline.map(|(median, against)| {
        let mut baseline = comparison(against);
        baseline["median"] = median.into();
        baseline
    });
    json!({
        "command": it.job.name,
        "shell": it.job.command.in_shell,
        "parameters": parameters.collect::<Map<_, _>>(),
        "median": it.wall.median(),
        "spread": it.wall.spread(),
        "mean": it.wall.mean(),
        "stddev": it.wall.deviation(),
        "min": it.wall.quantile(0.0),
        "max": it.wall.quantile(1.0),
        "user": it.mean(|run| run.user),
        "system": it.mean(|run| run.system),
        "max_rss": it.max_rss(),
        "minor_faults": minor,
        "major_faults": major,
        "voluntary_switches": voluntary,
        "involuntary_switches": involuntary,
        "counters": counts.collect::<Map<_, _>>(),
        "times": it.runs.iter().map(|run| run.wall).collect::<Value>(),
        "exit_codes": it.runs.iter().map(|run| run.status.code()).collect::<Value>(),
        "against_first": it.against_first.map(comparison),
        "against_baseline": baseline,
    })
}

/// Writes the cycles of instruction sequences as one line of JSON.
pub fn cycles(timings: &[Timing], output: impl Write) -> io::Result<()> {
    let result = |it: &Timing| json!({"asm": it.sequence, "latency": it.latency, "throughput": it.throughput, "notes": notes(&it.notes)});
    super::write(&json!({"unit": "cycles", "results": timings.iter().map(result).collect::<Value>()}), output)
}
