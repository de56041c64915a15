//! `dwell heap`.

use std::process::ExitCode;

use anyhow::{Result, bail};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub fn run(_: &Args) -> Result<ExitCode> {
    bail!("`dwell heap` is not built yet")
}
