//! `dwell samples`.

use anyhow::Result;
use dwell_analysis::draw::Draw;
use dwell_render::{json, text};

use crate::input::Input;
use crate::output;
use crate::source::SourceArgs;

/// Show a few whole stacks, drawn at random by weight
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell samples -n 10 --state waiting")]
pub struct Args {
    /// How many to draw
    #[arg(short = 'n', long, visible_alias = "limit", value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
    /// Repeat an earlier draw
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: &Args) -> Result<()> {
    let profile = args.input.load()?;
    let measure = args.input.selection.stacks(&profile, "drawing samples")?;
    let draw = Draw::new(&measure, args.count as usize, args.seed)?;
    let sources = args.source.load(&profile, draw.files(&profile));
    let gaps = [measure.gaps(), sources.own_gaps(&profile)].concat();
    if args.json {
        return output::write_data(None, |output| json::samples(&measure, &draw, &sources, &gaps, output));
    }
    output::print_view(&gaps, |width, output| text::samples(&measure, &draw, &sources, width, output))
}
