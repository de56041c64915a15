//! The flags and the last words that `record`, `heap` and `count` share.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use dwell_binary::{DebugSearch, Debuginfod};
use dwell_record::{Progress, Setup, Window};

use crate::input::{self, DEFAULT_FILE};
use crate::output;

/// The width of a summary that goes to a file or a pipe.
const SUMMARY_COLUMNS: usize = 80;

/// What to run, and where its profile goes.
#[derive(clap::Args)]
pub struct Common {
    /// The file to write; the one that it replaces is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    pub output: PathBuf,
    /// Look for debug files in this folder too
    #[arg(long, value_name = "DIR", value_parser = input::folder)]
    pub debug_dir: Vec<PathBuf>,
    /// Give the recording this label, to tell it from others after `dwell merge` or in Pyroscope
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::label)]
    pub label: Vec<(String, String)>,
    /// Print no summary
    #[arg(short, long)]
    pub quiet: bool,
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// Which part of the run to measure.
#[derive(clap::Args)]
pub struct Timing {
    /// Start measuring after this time, such as 2 or 500ms
    #[arg(long, value_name = "TIME", value_parser = input::nanoseconds, conflicts_with = "paused")]
    delay: Option<u64>,
    /// Stop measuring after this time; the program runs on
    #[arg(long, value_name = "TIME", value_parser = input::nanoseconds)]
    duration: Option<u64>,
    /// Start measuring at the first SIGUSR1
    #[arg(long)]
    paused: bool,
}

impl Timing {
    /// The part that these flags name.
    pub fn window(&self) -> Window {
        Window { delay: self.delay, duration: self.duration, paused: self.paused }
    }
}

impl Common {
    /// The program and its arguments, which `dwell TOOL` cannot do without.
    pub fn program(&self, tool: &str) -> Result<Vec<OsString>> {
        ensure!(!self.command.is_empty(), "nothing to record; write `dwell {tool} -- COMMAND`");
        Ok(self.command.clone())
    }

    /// The settings that these flags and the environment give.
    pub fn setup(&self) -> Setup {
        Setup {
            output: self.output.clone(),
            debug: DebugSearch { folders: self.debug_dir.clone(), ..DebugSearch::default() },
            debuginfod: Debuginfod::from_environment(if self.quiet { |_| {} } else { output::say }),
            labels: self.label.clone(),
        }
    }

    /// Says why dwell has not exited yet.
    pub fn show(&self, progress: &Progress) {
        let message = match progress {
            Progress::Lingering => "the program has exited; following its busy children (Ctrl-C stops)",
            Progress::Stopped => "the recording is over; waiting for the program to exit",
            Progress::Status { .. } | Progress::CannotPause => return,
        };
        if !self.quiet {
            output::say(message);
        }
    }

    /// Says so if the file lacks the end of the recording.
    pub fn check_written(&self, written: &io::Result<()>) {
        if let Err(error) = written {
            output::say(&format!("{} could not be written: {error}", self.output.display()));
        }
    }

    /// The command line of the `view` that reads this recording.
    pub fn reader(&self, view: &str) -> String {
        if self.output == Path::new(DEFAULT_FILE) {
            return format!("dwell {view}");
        }
        format!("dwell {view} {}", shlex::try_quote(&self.output.to_string_lossy()).unwrap_or_default())
    }
}

/// Ends as a shell would if the program could not be found or run, and with an error otherwise.
pub fn refuse(error: dwell_record::Error) -> Result<ExitCode> {
    let Some(status) = error.shell_status() else { return Err(error.into()) };
    output::say(&error.to_string());
    Ok(status.into())
}

/// Writes a summary to standard error in one piece. `write` is given the width to fit.
pub fn print_summary(write: impl FnOnce(usize, &mut Vec<u8>) -> io::Result<()>) -> Result<()> {
    let mut screen = Vec::new();
    write(output::columns(io::stderr()).unwrap_or(SUMMARY_COLUMNS), &mut screen)?;
    // The program's status matters more than a standard error that has gone away.
    _ = anstream::stderr().write_all(&screen);
    Ok(())
}
