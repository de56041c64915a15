//! One module a command. Each parses its flags, calls a library and prints.

mod export;
mod report;

use std::process::ExitCode;

use anyhow::Result;

/// What the user asked for.
#[derive(clap::Subcommand)]
pub enum Command {
    Report(report::Args),
    Export(export::Args),
}

impl Command {
    /// Runs the command, and returns the status for dwell to exit with.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Report(args) => report::run(&args)?,
            Self::Export(args) => export::run(&args)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
