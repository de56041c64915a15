//! `dwell doctor`.

use anyhow::Result;
use dwell_analysis::Check;
use dwell_render::{json, text};

use crate::output;

/// Say what works on this machine, and how to get the rest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell doctor")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let mut checks = dwell_record::doctor::examine();
    checks.push(Check {
        group: "Benchmarks",
        name: "bench --asm".into(),
        outcome: dwell_bench::asm::examine(),
    });
    checks.extend(dwell_pgo::doctor::examine());
    if args.json {
        output::write_data(None, |output| json::doctor(&checks, output))
    } else {
        output::print_text(|width, output| text::doctor(&checks, width, output))
    }
}
