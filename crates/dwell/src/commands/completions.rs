//! `dwell completions`.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::{Generator, Shell};

use crate::{Cli, output};

/// Print the script that completes dwell's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    dwell completions bash > ~/.local/share/bash-completion/completions/dwell\n  \
    dwell completions zsh > ~/.zfunc/_dwell\n  \
    dwell completions fish > ~/.config/fish/completions/dwell.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args) -> Result<()> {
    let mut dwell = Cli::command().bin_name("dwell");
    dwell.build();
    // In memory first, because some generators panic when a reader goes away.
    let mut script = Vec::new();
    args.shell.try_generate(&dwell, &mut script)?;
    output::write_data(None, |output| output.write_all(&script))
}
