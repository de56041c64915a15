//! Why a recording could not start.

use std::io;
use std::path::PathBuf;

/// Why a recording could not start. The program has not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command does not exist.
    #[error("cannot run {0}: command not found{hint}", hint = if std::path::Path::new(.0).is_file() { format!("; for the file in this folder write ./{}", .0) } else { String::new() })]
    CommandNotFound(String),
    /// The command exists and cannot be executed.
    #[error("cannot run {0}: {1}")]
    CannotRun(String, io::Error),
    /// The process cannot be profiled.
    #[error("cannot attach to {0}: {1}")]
    CannotAttach(u32, String),
    /// The output file cannot be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Output(PathBuf, io::Error),
    /// A sampler does not work here. The text gives the cause and the remedy.
    #[error("cannot use the {0} sampler: {1}")]
    Sampler(&'static str, String),
    /// A counter cannot be sampled here. The text gives the cause and the alternative.
    #[error("cannot sample {0}: {1}")]
    Counter(String, String),
    /// The system refused something basic, such as a new process.
    #[error("cannot start recording: {0}")]
    System(#[from] nix::Error),
}

impl Error {
    /// The status that a shell would give, if the command could not be found or run.
    pub fn shell_status(&self) -> Option<u8> {
        match self {
            Self::CommandNotFound(_) => Some(127),
            Self::CannotRun(..) => Some(126),
            _ => None,
        }
    }
}
