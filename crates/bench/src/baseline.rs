//! Costs saved for a later run to be judged against.
//!
//! The file is JSON. It holds each run's cost and no statistic, so a later release can judge it by its
//! own method. New keys may be added within a version; a key whose meaning changes needs a new one.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Functions, Job, Machine, Measurement, Metric};

const FORMAT: &str = "dwell-baseline";
const VERSION: u32 = 1;
/// What a run can have cost. Ratios of anything else could overflow.
const PLAUSIBLE: std::ops::RangeInclusive<f64> = 1e-9..=1e18;

/// The part that every version has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub command: String,
    /// In the metric's unit, in the order of the runs.
    pub times: Vec<f64>,
    #[serde(default, skip_serializing_if = "Functions::is_empty")]
    pub functions: Functions,
}

/// The costs of an earlier benchmark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    #[serde(flatten)]
    header: Header,
    pub(crate) machine: Machine,
    #[serde(default)]
    metric: Metric,
    results: Vec<Saved>,
}

impl Baseline {
    /// The costs of a measurement on this machine.
    pub fn new(measurement: &Measurement) -> Self {
        let results = measurement.jobs.iter().zip(&measurement.rounds.costs).zip(&measurement.functions);
        Self {
            header: Header { format: FORMAT.into(), version: VERSION },
            machine: Machine::current(),
            metric: measurement.metric,
            results: results
                .map(|(((job, _), times), functions)| Saved {
                    command: job.name.clone(),
                    times: times.clone(),
                    functions: functions.clone(),
                })
                .collect(),
        }
    }

    /// Reads a baseline, and checks that it has costs in this metric for each of the jobs.
    pub fn load(path: &Path, jobs: &[Job], metric: Metric) -> Result<Self, Error> {
        let checked = || {
            let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
            let baseline = Self::parse(&encoding_rs::UTF_8.decode(&bytes).0)?;
            if baseline.metric != metric {
                return Err(format!("it was saved with --metric {}", baseline.metric.name()));
            }
            let names: Vec<_> = jobs.iter().map(|job| job.name.as_str()).collect();
            match (0..names.len()).find(|&index| baseline.find(&names, index).is_none()) {
                Some(index) => Err(baseline.lacks(names[index])),
                None => Ok(baseline),
            }
        };
        checked().map_err(|cause| Error::Baseline(path.to_owned(), cause))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let damaged = |error| format!("it is damaged, or was not written by `dwell bench --save` ({error})");
        let Header { format, version } = serde_json::from_str(text).map_err(damaged)?;
        if format != FORMAT || version == 0 {
            return Err("it was not written by `dwell bench --save`".into());
        }
        if version > VERSION {
            return Err(format!(
                "it has version {version} and this dwell reads up to {VERSION}; update dwell"
            ));
        }
        let baseline: Self = serde_json::from_str(text).map_err(damaged)?;
        let sound = |times: &[f64]| times.len() > 1 && times.iter().all(|time| PLAUSIBLE.contains(time));
        match baseline.results.iter().find(|saved| !sound(&saved.times)) {
            Some(saved) => Err(format!("the times of `{}` are impossible, or fewer than 2", saved.command)),
            None => Ok(baseline),
        }
    }

    fn lacks(&self, name: &str) -> String {
        let known: Vec<_> = self.results.iter().map(|saved| format!("`{}`", saved.command)).collect();
        format!(
            "it has no `{name}` among [{}]; match them with --command-name, or --save anew",
            known.join(", ")
        )
    }

    /// The saved result for one of `names`. Names that repeat are matched in their order, and a lone
    /// command is matched with a lone result whatever their names.
    pub(crate) fn find(&self, names: &[&str], index: usize) -> Option<&Saved> {
        if let ([_], [alone]) = (names, &self.results[..]) {
            return Some(alone);
        }
        let earlier = names[..index].iter().filter(|name| **name == names[index]).count();
        self.results.iter().filter(|saved| saved.command == names[index]).take(earlier + 1).last()
    }

    /// Writes the baseline in the current version.
    pub fn write(&self, mut output: impl Write) -> io::Result<()> {
        output.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())
    }
}
