//! The `dwell` command line.

mod cargo;
mod code;
mod commands;
#[cfg(test)]
mod examples;
mod exhaustion;
mod input;
mod output;
mod recording;
mod source;
mod tips;

use std::io;
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: exhaustion::Reporting<dwell_translate::Allocator> =
    exhaustion::Reporting(dwell_translate::Allocator);

/// `dwell count` runs this executable in each counted process, where it must take over before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static TAKE_OVER: dwell_translate::Initializer = dwell_translate::take_over;

/// Shows where a Linux program's time goes, running and waiting. No rebuild, no root.
#[derive(Parser)]
#[command(
    name = "dwell",
    version,
    max_term_width = 100,
    after_help = "Examples:\n  dwell record -- ./app input && dwell report\n  dwell bench './old input' './new input'"
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| tips::add(error).exit());
    cli.command.run().unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::say(&format!("{error:#}"));
        if let Some(dwell_analysis::Error::Ambiguous { matches, .. }) = error.downcast_ref() {
            output::list_matches(matches);
        }
        ExitCode::FAILURE
    })
}
