//! What a recording of any kind tells its caller.

use std::io;

use dwell_profile::{Exit, Profile};

/// The result of a recording.
pub struct Recording {
    /// The profile. Of a recording of time, it has one untimed sample for each stack, thread and state.
    pub profile: Profile,
    /// How a launched program ended.
    pub exit: Option<Exit>,
    /// Whether the file is complete. If not, it holds what came before the error.
    pub written: io::Result<()>,
}

/// What the user may want to know while a recording runs.
pub enum Progress {
    /// The totals so far, twice a second.
    Status {
        /// Nanoseconds recorded.
        duration: u64,
        /// Samples of running threads.
        samples: u64,
        /// Threads alive.
        threads: usize,
        /// Sampling is off.
        paused: bool,
    },
    /// The program has exited, and processes that it started are still busy.
    Lingering,
    /// The recording is over, and dwell waits for the program to exit.
    Stopped,
    /// A signal asked for a pause in a run that was not prepared for one.
    CannotPause,
}
