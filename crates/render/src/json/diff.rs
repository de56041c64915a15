//! `dwell diff --json`.

use std::io::{self, Write};

use dwell_analysis::diff::Diff;
use serde::Serialize;

use super::JsonNote;

#[derive(Serialize)]
struct Document<'a> {
    metric: &'a str,
    unit: &'a str,
    before: u64,
    after: u64,
    significant: bool,
    drift: f64,
    notes: Vec<JsonNote<'a>>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    module: &'a str,
    before: u64,
    after: u64,
    significant: bool,
    verdict: &'a str,
    self_before: u64,
    self_after: u64,
    self_significant: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls_before: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls_after: Option<u64>,
}

/// Writes a comparison, with its first `limit` rows, as one line of JSON.
pub fn diff(diff: &Diff, limit: Option<usize>, output: impl Write) -> io::Result<()> {
    let rows = diff.rows.iter().take(limit.unwrap_or(usize::MAX)).map(|row| Row {
        name: &row.subject.name,
        module: &row.subject.module,
        before: row.inclusive.before,
        after: row.inclusive.after,
        significant: row.inclusive.significant,
        verdict: row.inclusive.verdict(),
        self_before: row.own.before,
        self_after: row.own.after,
        self_significant: row.own.significant,
        calls_before: row.calls.map(|[before, _]| before),
        calls_after: row.calls.map(|[_, after]| after),
    });
    let document = Document {
        metric: &diff.metric.name,
        unit: diff.metric.unit.name(),
        before: diff.total.before,
        after: diff.total.after,
        significant: diff.total.significant,
        drift: diff.drift,
        notes: diff.gaps.iter().map(JsonNote::from).collect(),
        rows: rows.collect(),
    };
    super::write(&document, output)
}
