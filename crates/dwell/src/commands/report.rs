//! `dwell report`.

use anyhow::Result;
use clap::ValueEnum;
use dwell_analysis::report::{GroupBy, Report, SortBy};
use dwell_render::{json, text};

use crate::input::Input;
use crate::output;

/// Rows in a table that a person reads. JSON has all rows unless asked otherwise.
const DEFAULT_ROWS: usize = 30;

/// Rank functions, lines or threads by the share of time that they are on the stack
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell report --metric cpu --by line --sort self")]
pub struct Args {
    /// What each row stands for
    #[arg(long, default_value = "function")]
    by: By,
    /// The column to sort by
    #[arg(long, default_value = "inclusive")]
    sort: Sort,
    /// How many rows to print; 0 prints all [default: 30, and all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Function,
    Line,
    File,
    Module,
    Thread,
    Process,
    State,
}

#[derive(Clone, Copy, ValueEnum)]
enum Sort {
    Inclusive,
    #[value(name = "self")]
    Own,
}

pub fn run(args: &Args) -> Result<()> {
    let by = match args.by {
        By::Function => GroupBy::Function,
        By::Line => GroupBy::Line,
        By::File => GroupBy::File,
        By::Module => GroupBy::Module,
        By::Thread => GroupBy::Thread,
        By::Process => GroupBy::Process,
        By::State => GroupBy::State,
    };
    let sort = match args.sort {
        Sort::Inclusive => SortBy::Inclusive,
        Sort::Own => SortBy::Own,
    };
    let limit = args.limit.or((!args.json).then_some(DEFAULT_ROWS)).filter(|&rows| rows > 0);
    let profile = args.input.load()?;
    let report = Report::new(&args.input.selection.measure(&profile)?, by, sort, limit);
    if args.json {
        output::write_data(None, |output| json::report(&profile.run, &report, output))
    } else {
        output::print_text(|width, output| text::report(&report, width, output))
    }
}
