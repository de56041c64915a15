//! The flags and the last words that `record`, `heap` and `count` share.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use dwell_binary::{DebugSearch, Debuginfod};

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

impl Common {
    /// The program and its arguments, which `dwell TOOL` cannot do without.
    pub fn program(&self, tool: &str) -> Result<Vec<OsString>> {
        ensure!(!self.command.is_empty(), "nothing to record; write `dwell {tool} -- COMMAND`");
        Ok(self.command.clone())
    }

    /// Where debug files may be on this machine.
    pub fn debug(&self) -> DebugSearch {
        DebugSearch { folders: self.debug_dir.clone(), ..DebugSearch::default() }
    }

    /// The servers of debug files that the user has named.
    pub fn debuginfod(&self) -> Option<Debuginfod> {
        Debuginfod::from_environment(if self.quiet { |_| {} } else { output::say })
    }

    /// The command line of the `view` that reads this recording.
    pub fn reader(&self, view: &str) -> String {
        if self.output == Path::new(DEFAULT_FILE) {
            return format!("dwell {view}");
        }
        format!("dwell {view} {}", shlex::try_quote(&self.output.to_string_lossy()).unwrap_or_default())
    }
}

/// Writes a summary to standard error in one piece. `write` is given the width to fit.
pub fn print_summary(write: impl FnOnce(usize, &mut Vec<u8>) -> io::Result<()>) -> Result<()> {
    let mut screen = Vec::new();
    write(output::columns(io::stderr()).unwrap_or(SUMMARY_COLUMNS), &mut screen)?;
    // The program's status matters more than a standard error that has gone away.
    _ = anstream::stderr().write_all(&screen);
    Ok(())
}
