//! Judges commands by what `dwell count` counts, which no other load on the machine can change.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;

use dwell_analysis::Measure;
use dwell_analysis::diff::{Change, own_costs};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::{Invocation, Job};

/// So many functions are named for each comparison.
const MOST_GROWN: usize = 10;

/// What a run costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    /// Seconds on the wall clock.
    #[default]
    Time,
    /// The instructions of all its threads and children, in user space.
    Instructions,
    /// Those, with penalties for simulated cache misses and mispredicted branches.
    EstimatedCycles,
}

impl Metric {
    /// Every metric.
    pub const ALL: [Self; 3] = [Self::Time, Self::Instructions, Self::EstimatedCycles];

    /// What the user, and a counted profile, call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Instructions => dwell_profile::Metric::INSTRUCTIONS,
            Self::EstimatedCycles => "estimated-cycles",
        }
    }

    /// Whether commands run under `dwell count`, so that their times and their memory mean nothing.
    pub fn is_counted(self) -> bool {
        self != Self::Time
    }
}

/// The self cost of each function in one run.
pub type Functions = BTreeMap<String, u64>;

/// The functions whose self cost has grown the most.
pub(crate) fn grown(before: &Functions, after: &Functions) -> Vec<(String, Change)> {
    let change =
        |name, after| Change { before: before.get(name).copied().unwrap_or(0), after, significant: true };
    let changes = after.iter().map(|(name, &after)| (name, change(name, after)));
    let mut grown: Vec<_> = changes.filter(|(_, change)| change.after > change.before).collect();
    grown.sort_by_key(|(_, change)| std::cmp::Reverse(change.size()));
    grown.into_iter().take(MOST_GROWN).map(|(name, change)| (name.clone(), change)).collect()
}

/// Runs commands under `dwell count`, and reads what it leaves.
pub(crate) struct Counting {
    metric: Metric,
    dwell: PathBuf,
    folder: TempDir,
}

impl Counting {
    /// The running executable must be dwell.
    pub fn new(metric: Metric) -> io::Result<Self> {
        Ok(Self { metric, dwell: std::env::current_exe()?, folder: tempfile::tempdir()? })
    }

    fn profile(&self) -> PathBuf {
        self.folder.path().join("run.dwell")
    }

    /// The same job, counted.
    pub fn wrap(&self, job: &Job) -> Job {
        let [dwell, profile] = [&self.dwell, &self.profile()].map(|path| path.to_string_lossy().into_owned());
        let cache = (self.metric == Metric::EstimatedCycles).then_some("--cache");
        let prefix =
            [&dwell, "count", "--quiet", "--output", &profile].into_iter().chain(cache).chain(["--"]);
        let words = prefix.map(String::from).chain(job.command.words.iter().cloned()).collect();
        Job { command: Invocation { words, ..job.command.clone() }, ..job.clone() }
    }

    /// What the last run cost, or `None` if it could not be counted to its end.
    pub fn take(&self) -> io::Result<Option<Functions>> {
        let file = match File::open(self.profile()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        std::fs::remove_file(self.profile())?;
        let profile = dwell_profile::file::read(BufReader::new(file)).map_err(io::Error::other)?;
        let measure = Measure::named(&profile, Some(self.metric.name())).map_err(io::Error::other)?;
        Ok(profile.run.exit.map(|_| own_costs(&measure)))
    }
}
