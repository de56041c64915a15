//! `dwell diff`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use dwell_analysis::diff::Diff;
use dwell_render::{json, text};

use crate::input::{self, DEFAULT_FILE, Selection};
use crate::output;

/// Rows in a table that a person reads. JSON has all rows unless asked otherwise.
const DEFAULT_ROWS: usize = 20;

/// Show what changed between two profiles, and whether it is more than noise
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  dwell record -- ./app && make && dwell record -- ./app && dwell diff\n  dwell diff before.dwell after.dwell --metric cpu"
)]
pub struct Args {
    /// The earlier profile [default: profile.dwell.old]
    old: Option<PathBuf>,
    /// The later profile
    #[arg(default_value = DEFAULT_FILE)]
    new: PathBuf,
    /// How many rows to print; 0 prints all [default: 20, and all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

pub fn run(args: &Args) -> Result<()> {
    let old = args.old.clone().unwrap_or_else(|| format!("{DEFAULT_FILE}.old").into());
    ensure!(
        args.old.is_some() || old.exists(),
        "there is no {} to compare with; record twice, or name two profiles",
        old.display()
    );
    let [old, new] = args.selection.load_pair([&old, &args.new])?;
    let [before, after] = input::measure_pair(&old, args.selection.measure(&new)?)?;
    let diff = Diff::new(&before, &after)?;
    let limit = args.limit.or((!args.json).then_some(DEFAULT_ROWS)).filter(|&rows| rows > 0);
    if args.json {
        output::write_data(None, |output| json::diff(&diff, limit, output))
    } else {
        output::print_text(|width, output| text::diff(&diff, limit, width, output))
    }
}
