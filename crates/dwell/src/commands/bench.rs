//! `dwell bench`.

mod console;
mod parameters;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use dwell_bench::rounds::{Plan, Stop};
use dwell_bench::{Baseline, Counters, Job, Measurement, Metric, Options, Report, Shell, Templates, asm};
use dwell_record::{Counter, Pending};
use dwell_render::{json, numbers, sheet, text};

pub(super) use self::console::show_output;
use self::parameters::Parameters;
use crate::input::nanoseconds;
use crate::output;

const BUDGET_PER_COMMAND: Duration = Duration::from_secs(5);
const MIN_RUNS: usize = 5;
/// Two runs show whether a count repeats, and then more would add nothing.
const MIN_COUNTED_RUNS: usize = 2;
const MAX_RUNS: usize = 100_000;
/// The status when `--fail-over` finds a regression. 1 is an error, and 2 a mistake in the flags.
const REGRESSION: u8 = 3;
pub(super) const INTERRUPTED: u8 = 130;

/// Find out whether one command is really faster than another
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dwell bench './old input' './new input'\n  \
                        dwell bench --baseline main.json --fail-over 5 './app input'\n  \
                        dwell bench --asm 'imul rax, rax'")]
pub struct Args {
    /// Time x86-64 instructions instead, in cycles; separate those of one sequence with `;`
    #[arg(long, value_name = "INSN", conflicts_with = "Commands")]
    asm: Vec<String>,
    /// Instructions that give registers their values before --asm's loop
    #[arg(long, value_name = "INSN", requires = "asm", conflicts_with = "Commands")]
    asm_setup: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    commands: Commands,
    #[command(flatten)]
    parameters: Parameters,
}

#[derive(clap::Args)]
struct Commands {
    /// The commands, each in quotes; the others are compared with the first
    #[arg(value_name = "CMD", required_unless_present = "asm")]
    lines: Vec<String>,
    /// What to compare; the counts of `dwell count` do not depend on the machine's load
    #[arg(long, value_parser = metric(), default_value = "time")]
    metric: Metric,
    /// Run each command exactly so often [default: until the answer is clear]
    #[arg(short, long, value_name = "N", value_parser = runs(), conflicts_with_all = ["min_runs", "max_runs", "budget"])]
    runs: Option<usize>,
    /// Run each command at least so often [default: 5, or 2 for a count]
    #[arg(short, long, value_name = "N", value_parser = runs())]
    min_runs: Option<usize>,
    /// Run each command at most so often [default: 100000]
    #[arg(short = 'M', long, value_name = "N", value_parser = runs())]
    max_runs: Option<usize>,
    /// Start no round after this time, such as 30s [default: 5s for each command]
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    budget: Option<u64>,
    /// Run each command so often before measuring
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    warmup: usize,
    /// Run this, untimed, before every run; give it once, or once for each command
    #[arg(short, long, value_name = "CMD")]
    prepare: Vec<String>,
    /// Run this, untimed, before the first run; again at each turn if it holds a parameter
    #[arg(short, long, value_name = "CMD")]
    setup: Option<String>,
    /// Run this after the last run, after a failure too, and before another setup
    #[arg(short, long, value_name = "CMD")]
    cleanup: Option<String>,
    /// What to call a command in the results and in baselines; give it once for each
    #[arg(short = 'n', long, value_name = "NAME")]
    command_name: Vec<String>,
    /// Run every command in this shell, or in `none` [default: sh, for those that need it]
    #[arg(short = 'S', long)]
    shell: Option<String>,
    /// The same as --shell none
    #[arg(short = 'N', conflicts_with = "shell")]
    no_shell: bool,
    /// Go on when a command fails
    #[arg(short, long)]
    ignore_failure: bool,
    /// Count these events [default: cycles, instructions and misses, where there are counters]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    event: Vec<Counter>,
    /// Count no events; in a virtual machine, counting can slow context switches
    #[arg(long, conflicts_with = "event")]
    no_counters: bool,
    /// Save the results as a baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Compare each command with its saved results
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Exit with 3 if a command is over PCT percent slower than its baseline, or else than the first
    #[arg(long, value_name = "PCT", value_parser = slowdown)]
    fail_over: Option<f64>,
    /// Also write the results as JSON; `-` is standard output
    #[arg(long, value_name = "FILE")]
    export_json: Option<PathBuf>,
    /// Also write the results as CSV
    #[arg(long, value_name = "FILE")]
    export_csv: Option<PathBuf>,
    /// Also write the results as Markdown
    #[arg(long, value_name = "FILE")]
    export_markdown: Option<PathBuf>,
}

fn runs() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=u32::MAX.into())
}

fn metric() -> impl TypedValueParser<Value = Metric> {
    let named =
        |name: String| Metric::ALL.into_iter().find(|metric| metric.name() == name).unwrap_or_default();
    PossibleValuesParser::new(Metric::ALL.map(Metric::name)).map(named)
}

/// A percentage as a fraction. Unlike a share, it may be over 100.
fn slowdown(text: &str) -> Result<f64> {
    let percent =
        text.trim_end_matches('%').parse().ok().filter(|it: &f64| (0.0..f64::INFINITY).contains(it));
    Ok(percent.context("give a percentage, such as 5 or 2.5%")? / 100.0)
}

type Export = fn(&Report, &mut dyn Write) -> io::Result<()>;

impl Commands {
    fn jobs(&self, parameters: &Parameters) -> Result<Vec<Job>> {
        let templates = Templates {
            commands: self.lines.clone(),
            names: self.command_name.clone(),
            prepare: self.prepare.clone(),
            setup: self.setup.clone(),
            cleanup: self.cleanup.clone(),
            parameters: parameters.values()?,
            shell: match self.shell.as_deref().or(self.no_shell.then_some("none")) {
                None | Some("default") => Shell::WhereNeeded,
                Some("none") => Shell::Never,
                Some(shell) => Shell::Always(shell.to_owned()),
            },
        };
        Ok(templates.expand()?)
    }

    fn options(&self, jobs: usize) -> Result<Options> {
        let max_rounds = self.runs.or(self.max_runs).unwrap_or(MAX_RUNS.max(self.min_runs.unwrap_or(0)));
        let (metric, is_counted) = (self.metric, self.metric.is_counted());
        let usual_rounds = if is_counted { MIN_COUNTED_RUNS } else { MIN_RUNS };
        let min_rounds = self.runs.or(self.min_runs).unwrap_or(usual_rounds.min(max_rounds));
        ensure!(
            !is_counted || self.event.is_empty(),
            "--event would count dwell's own work; use it with --metric time"
        );
        ensure!(min_rounds <= max_rounds, "--min-runs must not be more than --max-runs");
        let plan = Plan {
            min_rounds,
            max_rounds,
            budget: self.budget.map_or(BUDGET_PER_COMMAND * jobs as u32, Duration::from_nanos),
            // Runs that cannot be interleaved need all the time there is to average out drift.
            stop_when_clear: self.save.is_none() && self.baseline.is_none(),
            seed: fastrand::u64(..),
        };
        let usual = self.event.is_empty() && !self.no_counters && !is_counted;
        let counters = if usual { Counters::Usual } else { Counters::Exactly(self.event.clone()) };
        Ok(Options { metric, plan, warmup: self.warmup, ignore_failure: self.ignore_failure, counters })
    }

    fn exports(&self) -> Vec<(&Path, Export)> {
        let all: [(_, Export); 3] = [
            (&self.export_json, |report, output| json::bench(report, output)),
            (&self.export_csv, |report, output| sheet::csv(report, output)),
            (&self.export_markdown, |report, output| sheet::markdown(report, output)),
        ];
        all.into_iter().filter_map(|(path, export)| Some((path.as_deref()?, export))).collect()
    }

    /// Finds a wrong path before the measuring, not after it.
    fn check_outputs(&self) -> Result<()> {
        let paths = self.exports().into_iter().map(|(path, _)| path).filter(|&path| path != "-");
        for path in paths.clone() {
            let taken = [&self.save, &self.baseline].into_iter().flatten().any(|it| same_file(it, path));
            ensure!(!taken, "{} is the baseline; export to another file", path.display());
        }
        // Opening a pipe to try it would end its reader's input.
        let files =
            paths.chain(self.save.as_deref()).filter(|it| it.is_file() || it.is_dir() || !it.exists());
        files
            .into_iter()
            .try_for_each(|path| Pending::create(path).map(drop).with_context(|| cannot_write(path)))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn same_file(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.asm.is_empty() {
        return compare(&args.commands, &args.commands.jobs(&args.parameters)?, args.json);
    }
    let time = |sequence: &String| asm::time(sequence, args.asm_setup.as_deref().unwrap_or_default());
    let timings = args.asm.iter().map(time).collect::<Result<Vec<_>, _>>()?;
    if args.json {
        output::write_data(None, |output| json::cycles(&timings, output))?;
    } else {
        output::print_text(|width, output| text::cycles(&timings, width, output))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn compare(args: &Commands, jobs: &[Job], as_json: bool) -> Result<ExitCode> {
    let baseline =
        args.baseline.as_deref().map(|path| Baseline::load(path, jobs, args.metric)).transpose()?;
    ensure!(
        args.fail_over.is_none() || baseline.is_some() || jobs.len() > 1,
        "--fail-over needs --baseline, or a second command to judge against the first"
    );
    let options = args.options(jobs.len())?;
    ensure!(
        (args.fail_over.is_none() && args.save.is_none()) || options.plan.min_rounds > 1,
        "--fail-over and --save need at least 2 runs: one says nothing about noise"
    );
    args.check_outputs()?;
    let (measurement, cleaned) = console::measure(jobs, &options);
    let unclean = cleaned.inspect_err(|error| _ = console::explain(error)).is_err();
    let measurement = match measurement {
        Ok(measurement) => measurement,
        Err(error) => return Ok(console::explain(&error)),
    };
    let report = Report::new(&measurement, baseline.as_ref());
    let regressions = args.fail_over.map(|limit| report.regressions(limit)).unwrap_or_default();
    let status = match report.stop {
        Stop::Interrupted => INTERRUPTED,
        _ if !regressions.is_empty() => REGRESSION,
        _ => unclean.into(),
    };
    // Each output is tried, whatever becomes of the others.
    let mut outputs = vec![print(&report, args, as_json)];
    let exports = args.exports().into_iter();
    outputs.extend(
        exports.map(|(path, export)| output::write_data(Some(path), |output| export(&report, output))),
    );
    if let Some(path) = &args.save {
        // A regression that replaced its own baseline would pass at the next try.
        let is_judge = args.baseline.as_ref().is_some_and(|baseline| same_file(baseline, path));
        if status == INTERRUPTED || (status == REGRESSION && is_judge) {
            output::say(&format!("{} was not written", path.display()));
        } else {
            outputs.push(save(&measurement, path).with_context(|| cannot_write(path)));
        }
    }
    for (job, comparison) in regressions {
        let [found, limit] = [comparison.ratio - 1.0, args.fail_over.unwrap_or(0.0)].map(numbers::percent);
        let excess = match args.metric {
            Metric::Time => format!("is {found} slower"),
            metric => format!("takes {found} more {}", metric.name()),
        };
        output::say(&format!("regression: `{}` {excess}, and the limit is {limit}", job.name));
    }
    // A reader that has gone away must not turn a regression into a success.
    let reader_left = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    };
    outputs
        .into_iter()
        .filter_map(Result::err)
        .find(|error| !reader_left(error))
        .map_or(Ok(status.into()), Err)
}

fn print(report: &Report, args: &Commands, as_json: bool) -> Result<()> {
    if as_json {
        output::write_data(None, |output| json::bench(report, output))
    } else if args.exports().iter().any(|&(path, _)| path == "-") {
        Ok(())
    } else {
        output::print_text(|width, output| text::bench(report, width, output))
    }
}

fn save(measurement: &Measurement, path: &Path) -> io::Result<()> {
    let pending = Pending::create(path)?;
    Baseline::new(measurement).write(pending.writer()?)?;
    pending.commit()
}
