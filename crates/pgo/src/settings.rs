//! The options, which flags and `dwell.toml` give under the same names.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize};

use crate::recipe::Candidate;

pub const FILE: &str = "dwell.toml";
const OUTPUT: &str = "dwell-pgo";

/// Where the profile comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Instrumentation,
    Count,
}

/// What to build, how to train it and how to judge it. Every command runs in `/bin/sh`.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Builds the project [default with a Cargo.toml: cargo build --release]
    #[arg(long, value_name = "CMD")]
    pub(crate) build: Option<String>,
    /// The program or shared library that the build makes; may be repeated
    #[arg(long, value_name = "PATH")]
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub(crate) artifact: Vec<PathBuf>,
    /// Runs before each build, for one that does not go by the age of its object files
    #[arg(long, value_name = "CMD")]
    pub(crate) clean: Option<String>,
    /// Gives the program typical work
    #[arg(long, value_name = "CMD")]
    pub(crate) train: Option<String>,
    /// Other work, on which the gain is measured [default: --train]
    #[arg(long, value_name = "CMD")]
    pub(crate) verify: Option<String>,
    /// Must succeed with each optimized build
    #[arg(long, value_name = "CMD")]
    pub(crate) check: Option<String>,
    /// Get the profile from the compiler's counters, or from `dwell count` [default: instrumentation]
    #[arg(long, value_name = "WAY")]
    pub(crate) via: Option<Via>,
    /// Further changes to measure, and to keep if they win
    #[arg(long = "try", value_name = "NAME", value_delimiter = ',', num_args = 0..=1)]
    #[arg(default_missing_values = Candidate::value_variants().iter().map(|it| it.name()))]
    #[serde(rename = "try", skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub(crate) candidates: Vec<Candidate>,
    /// Where the profile and the flags are kept [default: dwell-pgo]
    #[arg(short, long, value_name = "DIR")]
    pub(crate) output: Option<PathBuf>,
    /// Where instrumented programs write their counts [default: a new folder in /var/tmp or /dev/shm]
    #[arg(long, value_name = "DIR")]
    pub(crate) spool: Option<PathBuf>,
    /// Merges LLVM's profiles [default: the first that proves to fit the compiler]
    #[arg(long, value_name = "PATH")]
    pub(crate) llvm_profdata: Option<PathBuf>,
    /// Do not resume a run that failed
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) fresh: bool,

    /// Starts the daemon for each workload
    #[arg(long, value_name = "CMD", help_heading = "Daemons")]
    pub(crate) serve: Option<String>,
    /// Installs $DWELL_ARTIFACT and has a service manager start it
    #[arg(long, value_name = "CMD", help_heading = "Daemons")]
    pub(crate) deploy: Option<String>,
    /// Stops the daemon [default with --serve: SIGTERM, then SIGKILL]
    #[arg(long, value_name = "CMD", help_heading = "Daemons")]
    pub(crate) stop: Option<String>,
    /// Is repeated until it succeeds, once the daemon is starting
    #[arg(long, value_name = "CMD", help_heading = "Daemons")]
    pub(crate) ready: Option<String>,
    /// How long --ready may take to succeed [default: 60s]
    #[arg(long, value_name = "TIME", help_heading = "Daemons")]
    #[serde(deserialize_with = "text_or_number")]
    pub(crate) ready_timeout: Option<String>,
    /// Runs before each workload, and is neither counted nor timed
    #[arg(long, value_name = "CMD", help_heading = "Daemons")]
    pub(crate) warmup: Option<String>,

    /// Judge by the number that this finds in the workload's output, not by time
    #[arg(long, value_name = "REGEX", help_heading = "Measuring")]
    pub(crate) figure: Option<String>,
    /// The figure is a cost, such as a latency, and not a rate
    #[arg(long, help_heading = "Measuring")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lower_is_better: bool,
    /// Run each build exactly so often [default: until the answer is clear, and at least 5 times]
    #[arg(long, value_name = "N", help_heading = "Measuring")]
    pub(crate) runs: Option<usize>,
    /// Start no round of a comparison after this time [default: 30s]
    #[arg(long, value_name = "TIME", help_heading = "Measuring")]
    #[serde(deserialize_with = "text_or_number")]
    pub(crate) budget: Option<String>,
}

fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    let values = match toml::Value::deserialize(input)? {
        toml::Value::Array(values) => values,
        value => vec![value],
    };
    values.into_iter().map(|value| value.try_into().map_err(serde::de::Error::custom)).collect()
}

/// A bare number is a time in seconds, as it is in a flag.
fn text_or_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::Integer(seconds) => Ok(Some(seconds.to_string())),
        toml::Value::Float(seconds) => Ok(Some(seconds.to_string())),
        value => value.try_into().map(Some).map_err(serde::de::Error::custom),
    }
}

impl Settings {
    /// Fills in what the flags leave out from the `[pgo]` table of `dwell.toml`, if there is one.
    pub fn with_file(&self) -> Result<Self> {
        let saved = match fs::read(FILE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {FILE}"))?,
        };
        let settings = self.over(&encoding_rs::UTF_8.decode(&saved).0).with_context(|| FILE)?;
        settings.check()?;
        Ok(settings)
    }

    fn over(&self, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(default)]
            pgo: Settings,
        }
        let saved = match toml::from_str::<File>(text) {
            Ok(file) => file.pgo,
            Err(error) => {
                let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
                bail!("line {}: {}", before.split('\n').count(), error.message())
            }
        };
        let mut table = toml::Table::try_from(saved)?;
        table.extend(toml::Table::try_from(self)?);
        Ok(table.try_into()?)
    }

    /// Finds mistakes before the builds, not after them.
    fn check(&self) -> Result<()> {
        ensure!(self.serve.is_none() || self.deploy.is_none(), "give --serve or --deploy, not both");
        ensure!(self.deploy.is_none() || self.stop.is_some(), "--deploy needs --stop");
        ensure!(
            self.serve.is_none() || self.ready.is_some(),
            "--serve needs --ready, to tell when it answers"
        );
        ensure!(
            self.is_daemon() || (self.ready.is_none() && self.stop.is_none()),
            "--ready and --stop need --serve or --deploy"
        );
        ensure!(
            !self.is_via_count() || self.deploy.is_none(),
            "--via count must start the daemon itself; give --serve in place of --deploy"
        );
        ensure!(!self.lower_is_better || self.figure.is_some(), "--lower-is-better needs --figure");
        ensure!(
            self.runs.is_none_or(|runs| runs > 1),
            "--runs must be at least 2: one says nothing of noise"
        );
        self.figure_pattern()?;
        self.time_budget()?;
        self.ready_within().map(drop)
    }

    pub(crate) fn is_daemon(&self) -> bool {
        self.serve.is_some() || self.deploy.is_some()
    }

    pub(crate) fn is_via_count(&self) -> bool {
        self.via == Some(Via::Count)
    }

    pub(crate) fn output_folder(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new(OUTPUT))
    }

    /// The workload that decides the verdict.
    pub(crate) fn measured(&self) -> Option<&str> {
        self.verify.as_deref().or(self.train.as_deref())
    }

    pub(crate) fn figure_pattern(&self) -> Result<Option<regex_lite::Regex>> {
        self.figure.as_deref().map(regex_lite::Regex::new).transpose().context("--figure")
    }

    pub(crate) fn time_budget(&self) -> Result<Duration> {
        duration(self.budget.as_deref().unwrap_or("30s")).context("--budget")
    }

    pub(crate) fn ready_within(&self) -> Result<Duration> {
        duration(self.ready_timeout.as_deref().unwrap_or("60s")).context("--ready-timeout")
    }
}

fn duration(text: &str) -> Result<Duration> {
    Ok(humantime::parse_duration(text)
        .or_else(|error| humantime::parse_duration(&format!("{text}s")).or(Err(error)))?)
}
