//! `dwell pgo`.

use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub fn run(_: &Args) -> Result<ExitCode> {
    bail!("`dwell pgo` is not built yet")
}
