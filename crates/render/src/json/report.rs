//! `dwell report --json`.

use std::io::{self, Write};

use dwell_analysis::report::Report;
use dwell_profile::Run;
use serde::Serialize;

use super::{JsonNote, JsonRow};

#[derive(Serialize)]
struct Document<'a> {
    metric: &'a str,
    unit: &'a str,
    total: u64,
    samples: u64,
    lost: u64,
    truncated: u64,
    command: &'a [String],
    sampler: &'a str,
    frequency: u32,
    duration: u64,
    metrics: Vec<MetricTotal<'a>>,
    notes: Vec<JsonNote<'a>>,
    rows: Vec<JsonRow<'a>>,
}

#[derive(Serialize)]
struct MetricTotal<'a> {
    name: &'a str,
    unit: &'a str,
    total: u64,
    samples: u64,
    exact: bool,
}

/// Writes a report as one line of JSON.
pub fn report(run: &Run, report: &Report, output: impl Write) -> io::Result<()> {
    let metrics = report.metrics.iter().map(|(metric, total)| MetricTotal {
        name: &metric.name,
        unit: metric.unit.name(),
        total: total.value,
        samples: total.observations,
        exact: metric.exact,
    });
    let document = Document {
        metric: &report.metric.name,
        unit: report.metric.unit.name(),
        total: report.total.value,
        samples: report.total.observations,
        lost: run.lost,
        truncated: report.truncated.observations,
        command: &run.command,
        sampler: &run.sampler,
        frequency: run.frequency,
        duration: run.duration,
        metrics: metrics.collect(),
        notes: report.gaps.iter().map(JsonNote::from).collect(),
        rows: report.rows.iter().map(JsonRow::from).collect(),
    };
    super::write(&document, output)
}
