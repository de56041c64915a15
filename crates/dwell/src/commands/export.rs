//! `dwell export`.

use std::path::PathBuf;

use anyhow::Result;
use dwell_formats::folded;

use crate::input::Input;
use crate::output;

/// Write a profile in another tool's format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell export --format folded --metric cpu -o cpu.folded")]
pub struct Args {
    /// The format to write
    #[arg(long)]
    format: Format,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One line a stack, root first, with its value in the metric's unit
    Folded,
}

pub fn run(args: &Args) -> Result<()> {
    let profile = args.input.load()?;
    let measure = args.input.selection.measure(&profile)?;
    // The format has no place for it, and the user must still learn that a file was damaged.
    profile.notes.iter().filter(|note| note.about.is_none()).for_each(|note| output::say(&note.text));
    output::write_data(args.output.as_deref(), |output| match args.format {
        Format::Folded => folded::write(&profile, measure.metric, output),
    })
}
