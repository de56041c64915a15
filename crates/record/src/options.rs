//! What to record, and how.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use dwell_binary::{DebugSearch, Debuginfod};
use dwell_profile::{Profile, Samples};

use crate::Counter;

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

/// The settings of one recording. Times are in nanoseconds.
#[derive(Clone)]
pub struct Options {
    /// The program.
    pub subject: Subject,
    /// The file to write.
    pub output: PathBuf,
    /// The sampler.
    pub sampler: SamplerChoice,
    /// Samples a second of each running thread, if not the sampler's default.
    pub frequency: Option<u32>,
    /// Events to sample besides time, each as a metric.
    pub counters: Vec<Counter>,
    /// How long to wait before sampling.
    pub delay: Option<u64>,
    /// How long to record, after any delay.
    pub duration: Option<u64>,
    /// Wait for SIGUSR1 before sampling.
    pub paused: bool,
    /// Where to look for debug files.
    pub debug: DebugSearch,
    /// Where to download those that are not found.
    pub debuginfod: Option<Debuginfod>,
    /// The keys and values that every process gets.
    pub labels: Vec<(String, String)>,
    /// Who gets the samples besides the file.
    pub listener: Option<Listener>,
}
