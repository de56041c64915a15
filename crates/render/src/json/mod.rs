//! JSON for scripts. The keys are a contract, which `docs/json.md` describes.

mod annotate;
mod bench;
mod butterfly;
mod diff;
mod doctor;
mod report;
mod samples;
mod tree;

use std::io::{self, Write};

use dwell_analysis::report::Row;
use dwell_analysis::{Gap, Measure};
use serde::Serialize;

pub use annotate::annotate;
pub use bench::{bench, cycles};
pub use butterfly::butterfly;
pub use diff::diff;
pub use doctor::doctor;
pub use report::report;
pub use samples::samples;
pub use tree::tree;

fn write(document: &impl Serialize, mut output: impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut output, document)?;
    writeln!(output)
}

/// The keys that every view of one profile begins with.
#[derive(Serialize)]
struct Head<'a> {
    metric: &'a str,
    unit: &'a str,
    total: u64,
    samples: u64,
    notes: Vec<JsonNote<'a>>,
}

impl<'a> Head<'a> {
    fn new(measure: &'a Measure, gaps: &'a [Gap]) -> Self {
        Self {
            metric: &measure.metric().name,
            unit: measure.metric().unit.name(),
            total: measure.total.value,
            samples: measure.total.observations,
            notes: gaps.iter().map(JsonNote::from).collect(),
        }
    }
}

#[derive(Serialize)]
struct JsonRow<'a> {
    name: &'a str,
    module: &'a str,
    #[serde(rename = "self")]
    own: u64,
    inclusive: u64,
    share: f64,
    low: f64,
    high: f64,
    samples: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
}

impl<'a> From<&'a Row> for JsonRow<'a> {
    fn from(row: &'a Row) -> Self {
        Self {
            name: &row.subject.name,
            module: &row.subject.module,
            own: row.own.value,
            inclusive: row.inclusive.value,
            share: row.share.share,
            low: row.share.low,
            high: row.share.high,
            samples: row.inclusive.observations,
            file: row.subject.file.as_deref(),
            line: row.subject.line,
            function: row.subject.function.as_deref(),
            id: row.subject.id,
            calls: row.calls,
        }
    }
}

#[derive(Serialize)]
struct JsonNote<'a> {
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    marker: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<f64>,
}

impl<'a> From<&'a Gap> for JsonNote<'a> {
    fn from(gap: &'a Gap) -> Self {
        let (marker, share) = gap.marker.as_ref().map(|(name, share)| (name.as_str(), *share)).unzip();
        Self { text: &gap.text, marker, share }
    }
}
