//! What was run, by which threads, and what was measured.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ProcessId;

/// Facts about a recording as a whole. An imported profile leaves empty what its format lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The name of the machine.
    pub host: String,
    /// How the data was collected, such as `perf` or `timer`.
    pub sampler: String,
    /// Samples a second of a running thread, or 0.
    pub frequency: u32,
    /// When it began, in nanoseconds since 1970.
    pub started: u64,
    /// How long it lasted, in nanoseconds.
    pub duration: u64,
    /// Whether samples carry the time at which they were taken.
    pub timed: bool,
    /// How many samples were taken but did not reach dwell.
    pub lost: u64,
    /// How the program ended, if it did.
    pub exit: Option<Exit>,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// It exited with this status.
    Code(u8),
    /// This signal ended it.
    Signal(u8),
}

impl Exit {
    /// The status that a shell would report.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }
}

/// What a metric's values count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    /// Time.
    Nanoseconds,
    /// Memory.
    Bytes,
    /// Events.
    Count,
    /// The unit that an imported file names.
    Other(String),
}

impl Unit {
    /// The spelling in JSON.
    pub fn name(&self) -> &str {
        match self {
            Self::Nanoseconds => "ns",
            Self::Bytes => "bytes",
            Self::Count => "count",
            Self::Other(name) => name,
        }
    }
}

/// One kind of cost. The first metric of a profile is its default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metric {
    /// What `--metric` calls it.
    pub name: String,
    /// The unit of its values.
    pub unit: Unit,
    /// Every event was counted, so shares have no sampling error.
    pub exact: bool,
}

impl Metric {
    /// The name of time on the wall clock.
    pub const WALL: &str = "wall";
    /// The name of time on a CPU.
    pub const CPU: &str = "cpu";

    /// The name of executed instructions, counted exactly.
    pub const INSTRUCTIONS: &str = "instructions";
    /// The name of entries into functions.
    pub const CALLS: &str = "calls";
    /// The name of executed instructions by whole stack, which a counted profile has only samples of.
    pub const SAMPLED_INSTRUCTIONS: &str = "sampled-instructions";

    /// The name of the bytes that were live when the heap was at its largest.
    pub const PEAK_BYTES: &str = "peak-bytes";
    /// The name of the bytes that were still live when their process ended.
    pub const LEAKED_BYTES: &str = "leaked-bytes";
    /// The name of all the bytes that were allocated.
    pub const ALLOC_BYTES: &str = "alloc-bytes";
    /// The name of the number of allocations.
    pub const ALLOC_COUNT: &str = "alloc-count";
    /// The name of the allocations that their thread freed before it made another.
    pub const TEMPORARY_COUNT: &str = "temporary-count";
    /// The name of the bytes that were mapped anonymously when most were.
    pub const MAPPED_BYTES: &str = "mapped-bytes";

    /// A metric of which every event was counted.
    pub fn exact(name: &str, unit: Unit) -> Self {
        Self { name: name.to_owned(), unit, exact: true }
    }

    /// A metric that is estimated from samples.
    pub fn sampled(name: &str, unit: Unit) -> Self {
        Self { name: name.to_owned(), unit, exact: false }
    }
}

/// A process while it runs one program: `exec` starts a new entry with the same pid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// The process id, or 0.
    pub pid: u32,
    /// The program's name.
    pub name: String,
    /// Keys and values that tell runs and hosts apart in a merged profile.
    pub labels: Vec<(String, String)>,
}

/// A thread of a [`Process`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// The process.
    pub process: ProcessId,
    /// The thread id, or 0.
    pub tid: u32,
    /// The last name that it had.
    pub name: String,
}

/// Whether a thread had a CPU, wanted one, or waited for something else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    /// The profile does not say.
    #[default]
    Unknown,
    /// On a CPU.
    Running,
    /// Ready, and waiting for a CPU.
    Runnable,
    /// Blocked or asleep.
    Waiting,
}

impl Activity {
    /// What `--state` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Waiting => "waiting",
        }
    }
}

/// What a thread was doing when it was sampled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct State {
    /// Running, runnable or waiting.
    pub activity: Activity,
    /// The system call in which it waited, or `page-fault` or `stop`.
    pub call: Option<String>,
}

impl From<Activity> for State {
    fn from(activity: Activity) -> Self {
        Self { activity, call: None }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.activity.name())?;
        self.call.iter().try_for_each(|call| write!(f, " in {call}"))
    }
}
