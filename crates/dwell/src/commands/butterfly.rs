//! `dwell butterfly`.

use anyhow::Result;
use dwell_analysis::butterfly::Butterfly;
use dwell_analysis::focus::Focus;
use dwell_render::{json, text};

use crate::input::Input;
use crate::output;
use crate::source::SourceArgs;

/// Show the callers and callees of one function or line
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dwell butterfly -f malloc\n  dwell butterfly -f parse.c:120")]
pub struct Args {
    /// The function or line [default: the function with the most self cost]
    #[arg(short, long, value_name = "FUNCTION|FILE:LINE")]
    function: Option<String>,
    /// How many callers and how many callees to print; 0 and --json print all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 15)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: &Args) -> Result<()> {
    let profile = args.input.load_for(args.function.as_deref())?;
    let measure = args.input.selection.measure(&profile)?;
    let butterfly = Butterfly::new(&measure, &Focus::find(&measure, args.function.as_deref())?)?;
    if args.json {
        return output::write_data(None, |output| json::butterfly(&measure, &butterfly, output));
    }
    let (sources, limit) =
        (args.source.load(&profile, butterfly.files()), Some(args.limit).filter(|&rows| rows > 0));
    output::print_view(&[butterfly.gaps.clone(), sources.gaps(&profile)].concat(), |width, output| {
        text::butterfly(&measure, &butterfly, &sources, limit, width, output)
    })
}
