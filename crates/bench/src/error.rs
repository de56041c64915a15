//! Why a benchmark has no result.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use nix::sys::signal::Signal;

/// Why a benchmark has no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The commands or options make no sense; the text says how.
    #[error("{0}")]
    Request(String),
    /// A program could not be started.
    #[error("cannot run `{0}`: {1}")]
    CannotRun(String, String),
    /// A command did not succeed.
    #[error("`{command}` {}", ending(*status))]
    Failed {
        /// The command as given.
        command: String,
        /// How it ended.
        status: ExitStatus,
        /// The end of what it wrote to standard error.
        stderr: String,
    },
    /// A counter that was asked for cannot be read.
    #[error("cannot count {0}: {1}")]
    Counter(String, String),
    /// Ctrl-C came before there was anything to report.
    #[error("interrupted before the first round was over")]
    Interrupted,
    /// A baseline cannot be used.
    #[error("cannot use the baseline {0}: {1}")]
    Baseline(PathBuf, String),
    /// Instructions do not assemble, or do not run to their end.
    #[error("cannot time `{0}`: {1}")]
    Sequence(String, String),
    /// The system refused something that measuring needs.
    #[error("cannot measure: {0}")]
    System(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

/// How a process ended, as a predicate.
pub(crate) fn ending(status: ExitStatus) -> String {
    match status.signal().map(|number| (number, Signal::try_from(number))) {
        Some((_, Ok(signal))) => format!("was ended by {signal}"),
        Some((number, _)) => format!("was ended by signal {number}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}
