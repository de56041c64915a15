//! What to record, and how.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use dwell_binary::{DebugSearch, Debuginfod};
use dwell_profile::{Profile, Samples};

use crate::{Counter, Error};

/// The program to profile.
#[derive(Clone, Debug)]
pub enum Subject {
    /// Start this command.
    Launch(Vec<OsString>),
    /// Join this running process.
    Attach(u32),
}

/// How running threads are sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SamplerChoice {
    /// The best that works.
    #[default]
    Auto,
    /// `perf_event_open`, with kernel frames where permitted.
    Perf,
    /// CPU timers inside the program.
    Timer,
    /// Brief stops under `ptrace`.
    Ptrace,
}

/// Hears of samples as they are written, with the tables that they refer to. It must not block.
pub type Listener = Arc<dyn Fn(&Profile, &Samples) + Send + Sync>;

/// The settings that every kind of recording has.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// The file to write.
    pub output: PathBuf,
    /// Where to look for debug files.
    pub debug: DebugSearch,
    /// Where to download those that are not found.
    pub debuginfod: Option<Debuginfod>,
    /// The keys and values that every process gets.
    pub labels: Vec<(String, String)>,
}

impl Setup {
    /// The error for a file that cannot be written.
    pub fn unwritable(&self, error: std::io::Error) -> Error {
        Error::Output(self.output.clone(), error)
    }
}

/// The part of a run to measure. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    /// How long to wait before measuring.
    pub delay: Option<u64>,
    /// How long to measure, after any delay.
    pub duration: Option<u64>,
    /// Wait for SIGUSR1 before measuring.
    pub paused: bool,
}

impl Window {
    /// Whether the start of the run lies outside it.
    pub fn starts_paused(self) -> bool {
        self.paused || self.delay.is_some()
    }

    /// When it opens and when it closes in a run that began at `origin`, where a time decides that.
    pub fn times(self, origin: u64) -> (Option<u64>, Option<u64>) {
        let opening = self.delay.map(|delay| origin.saturating_add(delay));
        (opening, self.duration.map(|duration| opening.unwrap_or(origin).saturating_add(duration)))
    }
}

/// The settings of a recording of time.
#[derive(Clone)]
pub struct Options {
    /// The program.
    pub subject: Subject,
    /// The file and its names.
    pub setup: Setup,
    /// When to sample.
    pub window: Window,
    /// The sampler.
    pub sampler: SamplerChoice,
    /// Samples a second of each running thread, if not the sampler's default.
    pub frequency: Option<u32>,
    /// Events to sample besides time, each as a metric.
    pub counters: Vec<Counter>,
    /// Who gets the samples besides the file.
    pub listener: Option<Listener>,
}
