//! `dwell butterfly --json`.

use std::io::{self, Write};

use dwell_analysis::Measure;
use dwell_analysis::butterfly::{Butterfly, Neighbour};
use dwell_profile::Profile;
use serde::Serialize;

use super::{Head, JsonRow};

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: Head<'a>,
    focus: JsonRow<'a>,
    callers: Vec<JsonNeighbour<'a>>,
    callees: Vec<JsonNeighbour<'a>>,
}

#[derive(Serialize)]
struct JsonNeighbour<'a> {
    #[serde(flatten)]
    row: JsonRow<'a>,
    inlined: bool,
    sites: Vec<JsonSite<'a>>,
}

#[derive(Serialize)]
struct JsonSite<'a> {
    file: &'a str,
    line: u32,
    inclusive: u64,
    share: f64,
    low: f64,
    high: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
}

impl<'a> JsonNeighbour<'a> {
    fn new(profile: &'a Profile, neighbour: &'a Neighbour) -> Self {
        let sites = neighbour.sites.iter().map(|site| JsonSite {
            file: &profile.files[site.file].path,
            line: site.line,
            inclusive: site.inclusive.value,
            share: site.share.share,
            low: site.share.low,
            high: site.share.high,
            calls: site.calls,
        });
        Self { row: (&neighbour.row).into(), inlined: neighbour.inlined, sites: sites.collect() }
    }
}

/// Writes a butterfly as one line of JSON.
pub fn butterfly(measure: &Measure, butterfly: &Butterfly, output: impl Write) -> io::Result<()> {
    let [callers, callees] = [&butterfly.callers, &butterfly.callees]
        .map(|side| side.iter().map(|neighbour| JsonNeighbour::new(measure.profile, neighbour)).collect());
    let document = Document {
        head: Head::new(measure, &butterfly.gaps),
        focus: (&butterfly.focus).into(),
        callers,
        callees,
    };
    super::write(&document, output)
}
