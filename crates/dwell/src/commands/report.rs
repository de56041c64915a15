//! `dwell report`.

use anyhow::{Result, bail, ensure};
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
    /// What each row stands for: function, line, file, module, thread, process, state or label:KEY
    #[arg(long, default_value = "function", value_parser = grouping)]
    by: GroupBy,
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
enum Sort {
    Inclusive,
    #[value(name = "self")]
    Own,
    Calls,
}

fn grouping(text: &str) -> Result<GroupBy> {
    Ok(match text {
        "function" => GroupBy::Function,
        "line" => GroupBy::Line,
        "file" => GroupBy::File,
        "module" => GroupBy::Module,
        "thread" => GroupBy::Thread,
        "process" => GroupBy::Process,
        "state" => GroupBy::State,
        _ => match text.strip_prefix("label:").filter(|key| !key.is_empty()) {
            Some(key) => GroupBy::Label(key.to_owned()),
            None => bail!("it must be function, line, file, module, thread, process, state or label:KEY"),
        },
    })
}

pub fn run(args: &Args) -> Result<()> {
    let sort = match args.sort {
        Sort::Inclusive => SortBy::Inclusive,
        Sort::Own => SortBy::Own,
        Sort::Calls => SortBy::Calls,
    };
    let limit = args.limit.or((!args.json).then_some(DEFAULT_ROWS)).filter(|&rows| rows > 0);
    let profile = args.input.load()?;
    args.by.check(&profile)?;
    let report = Report::new(&args.input.selection.measure(&profile)?, args.by.clone(), sort, limit);
    let has_calls = report.rows.iter().any(|row| row.calls.is_some());
    ensure!(
        sort != SortBy::Calls || has_calls,
        "--sort calls needs rows of functions whose calls were counted, as by `dwell count`"
    );
    if args.json {
        output::write_data(None, |output| json::report(&profile.run, &report, output))
    } else {
        output::print_text(|width, output| text::report(&report, width, output))
    }
}
