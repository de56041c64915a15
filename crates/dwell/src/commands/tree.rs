//! `dwell tree`.

use anyhow::Result;
use dwell_analysis::Measure;
use dwell_analysis::focus::Focus;
use dwell_analysis::tree::{CallTree, Shape};
use dwell_render::{json, text};

use crate::input::{self, Input};
use crate::output;

/// Show the call tree, from the roots down or from the hottest functions up
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell tree --inverted --min-share 2")]
pub struct Args {
    #[command(flatten)]
    start: Start,
    /// Sum up the branches below this percentage of the tree
    #[arg(long, value_name = "PERCENT", default_value = "1", value_parser = input::percentage)]
    min_share: f64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

/// Where a tree starts, and which way it grows.
#[derive(clap::Args)]
pub struct Start {
    /// Start at the innermost functions, and lead to their callers
    #[arg(long)]
    inverted: bool,
    /// Start at this function or line
    #[arg(short, long, value_name = "FUNCTION|FILE:LINE")]
    function: Option<String>,
}

impl Start {
    /// The tree that these flags ask of a profile.
    pub fn shape(&self, measure: &Measure, min_share: f64) -> Result<Shape> {
        let start = self.function.as_deref().map(|wanted| Focus::find(measure, Some(wanted))).transpose()?;
        Ok(Shape { inverted: self.inverted, start, min_share })
    }
}

pub fn run(args: &Args) -> Result<()> {
    let profile = args.input.load()?;
    let measure = args.input.selection.stacks(&profile, "a call tree")?;
    let tree = CallTree::new(&measure, &args.start.shape(&measure, args.min_share)?)?;
    let gaps = measure.gaps();
    if args.json {
        return output::write_data(None, |output| json::tree(&measure, &tree, &gaps, output));
    }
    output::print_view(&gaps, |width, output| text::tree(&measure, &tree, width, output))
}
