//! `dwell man`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use dwell_render::numbers;

use crate::{Cli, output};

/// Write a manual page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell man ~/.local/share/man/man1 && man dwell-record")]
pub struct Args {
    /// The folder for the pages; it is made if it is missing
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = args.folder.display();
    std::fs::create_dir_all(&args.folder).with_context(|| format!("cannot make {folder}"))?;
    let mut dwell = Cli::command().disable_help_subcommand(true);
    dwell.build();
    let pages = write_pages(&dwell, &args.folder)?;
    output::say(&format!("wrote {} to {folder}", numbers::counted(pages, "page")));
    Ok(())
}

/// Writes the pages of a command and of all below it, and returns their number.
fn write_pages(command: &Command, folder: &Path) -> Result<u64> {
    let man = Man::new(command.clone().after_help(None::<&str>)).manual("dwell manual");
    // The library leaves out an empty date, and the fields after it would move up.
    let man = man.date("\"\"").source(concat!("dwell ", env!("CARGO_PKG_VERSION")));
    output::write_data(Some(&folder.join(man.get_filename())), |output| {
        man.render(output)?;
        write_examples(command, output)
    })?;
    let shown = command.get_subcommands().filter(|command| !command.is_hide_set());
    shown.map(|command| write_pages(command, folder)).chain([Ok(1)]).sum()
}

/// Writes the end of `--help`. The library would run its lines together.
fn write_examples(command: &Command, output: &mut dyn Write) -> io::Result<()> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (notes, examples) = help.split_at(help.find("Example").unwrap_or(help.len()));
    let mut roff = Roff::new();
    if !notes.is_empty() {
        roff.control("SH", ["NOTES"]).text([roman(notes.trim())]);
    }
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in examples.lines().skip(1) {
        roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
    }
    roff.control("fi", []).to_writer(output)
}
