//! `dwell flame`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use dwell_analysis::diff::{Comparison, DiffTree};
use dwell_analysis::tree::CallTree;
use dwell_render::flame;

use super::tree::Start;
use crate::input::{self, Input};
use crate::output;

const VIEW: &str = "a flame graph";
/// Endings under which no viewer would open an SVG.
const OTHER_PICTURES: [&str; 6] = ["png", "jpg", "jpeg", "gif", "pdf", "webp"];

/// Draw a flame graph as an SVG with zoom and search
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  dwell flame -o flame.svg\n  dwell flame --diff profile.dwell.old -o change.svg"
)]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "flame.svg")]
    output: PathBuf,
    #[command(flatten)]
    start: Start,
    /// Colour each frame by how it changed since this profile
    #[arg(long, visible_alias = "base", value_name = "OLD")]
    diff: Option<PathBuf>,
    /// Sum up the frames below this percentage of the picture
    #[arg(long, value_name = "PERCENT", default_value = "0.1", value_parser = input::percentage)]
    min_share: f64,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(ending) =
        args.output.extension().filter(|ending| OTHER_PICTURES.iter().any(|it| ending == it))
    {
        bail!("cannot write a flame graph as .{}; use .svg, or `dwell view` for a page", ending.display());
    }
    let Input { file, selection } = &args.input;
    let Some(old) = &args.diff else {
        let profile = args.input.load()?;
        let measure = selection.stacks(&profile, VIEW)?;
        let tree = CallTree::new(&measure, &args.start.shape(&measure, args.min_share)?)?;
        return output::write_picture(&args.output, &measure.gaps(), |output| {
            flame::svg(&measure, &tree, output)
        });
    };
    let profiles = selection.load_pair([old, file])?;
    let [before, after] = input::measure_pair(&profiles[0], selection.stacks(&profiles[1], VIEW)?)?;
    let shapes = [args.start.shape(&before, args.min_share)?, args.start.shape(&after, args.min_share)?];
    let tree = DiffTree::new(&Comparison::new([&before, &after])?, shapes.each_ref())?;
    let title = format!("{} → {}", old.display(), file.display());
    output::write_picture(&args.output, &tree.gaps, |output| {
        flame::diff_svg(&title, after.metric(), &tree, output)
    })
}
