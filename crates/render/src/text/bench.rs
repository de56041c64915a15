//! `dwell bench`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use dwell_analysis::Gap;
use dwell_bench::asm::Timing;
use dwell_bench::rounds::Stop;
use dwell_bench::{Comparison, Outcome, Report, Verdict};
use dwell_profile::Unit;

use super::table::{Kind, Table};
use super::{BOLD, DIM, SOURCE};
use crate::numbers::{count, counted, difference, quantity, relative};
use crate::sheet::{cost, interval, seconds};

const BINS: usize = 24;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The histogram's axis leaves out this part of the slowest runs, which would squeeze the others.
const TAIL: f64 = 0.02;

/// Writes each command's figures, then the verdicts.
pub fn bench(report: &Report, width: usize, output: &mut impl Write) -> io::Result<()> {
    let stop = match report.stop {
        Stop::Clear => ", until the answer was clear",
        Stop::Budget => ", until the time was up",
        Stop::Runs => "",
        Stop::Interrupted => ", until Ctrl-C",
    };
    let runs = counted(report.outcomes[0].runs.len() as u64, "run");
    let each = if report.outcomes.len() > 1 { " of each" } else { "" };
    writeln!(output, "{BOLD}{runs}{each}{BOLD:#}{stop}")?;
    let counters = (!report.counters.is_empty()).then(|| counters(report));
    let figures =
        if report.metric.is_counted() { vec![counts(report)] } else { vec![times(report), shapes(report)] };
    for table in figures.into_iter().chain(counters).chain(verdicts(report)).chain(growth(report)) {
        writeln!(output)?;
        table.write(width, output)?;
    }
    notes(&report.notes, width, output)
}

pub(super) fn plain(text: String) -> (String, Style) {
    (text, Style::new())
}

/// A table with a numbered row for each command.
fn numbered(
    report: &Report,
    columns: &[(&str, Kind)],
    cells: impl Fn(&Outcome) -> Vec<(String, Style)>,
) -> Table {
    let mut table = Table::new(&[&[("#", Kind::Number)], columns].concat());
    for (number, outcome) in (1..).zip(&report.outcomes) {
        table.push([vec![(count(number), DIM)], cells(outcome)].concat());
    }
    table
}

fn times(report: &Report) -> Table {
    let numbers = ["median", "spread", "user", "system", "memory"].map(|title| (title, Kind::Number));
    numbered(report, &[&numbers[..], &[("command", Kind::Label)]].concat(), |it| {
        vec![
            (seconds(it.cost.median()), BOLD),
            plain(format!("±{}", seconds(it.cost.spread()))),
            plain(seconds(it.mean(|run| run.user))),
            plain(seconds(it.mean(|run| run.system))),
            plain(quantity(it.max_rss(), &Unit::Bytes)),
            plain(it.job.name.clone()),
        ]
    })
}

fn counts(report: &Report) -> Table {
    let columns = [(report.metric.name(), Kind::Number), ("spread", Kind::Number), ("command", Kind::Label)];
    numbered(report, &columns, |it| {
        let [median, spread] = [it.cost.median(), it.cost.spread()].map(|value| cost(value, report.metric));
        vec![(median, BOLD), plain(format!("±{spread}")), plain(it.job.name.clone())]
    })
}

fn growth(report: &Report) -> Option<Table> {
    report.outcomes.iter().find_map(Outcome::culprits)?;
    let numbers = ["#", "grew by", "", "to"].map(|title| (title, Kind::Number));
    let mut table = Table::new(&[&numbers[..], &[("function", Kind::Function)]].concat());
    for (number, outcome) in (1..).zip(&report.outcomes) {
        for (name, change) in outcome.culprits().unwrap_or_default() {
            table.push(vec![
                (count(number), DIM),
                (difference(*change, &Unit::Count), BOLD),
                (relative(*change), DIM),
                plain(count(change.after)),
                plain(name.clone()),
            ]);
        }
    }
    Some(table)
}

fn shapes(report: &Report) -> Table {
    let quantiles = |part| report.outcomes.iter().map(move |it| it.cost.quantile(part));
    let (low, high) =
        (quantiles(0.0).fold(f64::INFINITY, f64::min), quantiles(1.0 - TAIL).fold(0.0, f64::max));
    let start = seconds(low);
    let axis = format!("{start}{:>1$}", seconds(high), BINS - start.chars().count());
    let columns = ["faults", "switches", "min", "max"].map(|title| (title, Kind::Number));
    numbered(report, &[&columns[..], &[(&axis, Kind::Label)]].concat(), |it| {
        let bins = it.cost.histogram(low, high, BINS);
        let tallest = bins.iter().copied().max().unwrap_or(1);
        let bars: String =
            bins.iter().map(|runs| BARS[(runs * (BARS.len() - 1)).div_ceil(tallest)]).collect();
        vec![
            whole(it.faults().iter().sum()),
            whole(it.switches().iter().sum()),
            plain(seconds(it.cost.quantile(0.0))),
            plain(seconds(it.cost.quantile(1.0))),
            (bars.trim_end().to_owned(), SOURCE),
        ]
    })
}

fn whole(mean: f64) -> (String, Style) {
    plain(count(mean.round() as u64))
}

fn counters(report: &Report) -> Table {
    let columns: Vec<_> = report.counters.iter().map(|name| (name.as_str(), Kind::Number)).collect();
    numbered(report, &columns, |it| {
        (0..columns.len())
            .map(|counter| it.count(counter).map_or(("not counted".into(), DIM), whole))
            .collect()
    })
}

fn verdicts(report: &Report) -> Option<Table> {
    report.headline()?;
    let ratio = if report.metric.is_counted() { "count" } else { "time" };
    let numbers = ["#", "verdict", ratio, "95% interval"].map(|title| (title, Kind::Number));
    let mut table =
        Table::new(&[&numbers[..], &[("against", Kind::Label), ("command", Kind::Label)]].concat());
    for (number, outcome) in (1..).zip(&report.outcomes) {
        let first = outcome.against_first.as_ref().map(|it| ("#1".to_owned(), it.comparison));
        let saved = outcome
            .against_baseline
            .as_ref()
            .map(|it| (format!("saved {}", cost(it.reference, report.metric)), it.comparison));
        for (against, comparison) in first.into_iter().chain(saved) {
            table.push(vec![
                (count(number), DIM),
                (comparison.verdict().name().to_owned(), colour(comparison)),
                (format!("{:.3}×", comparison.ratio), colour(comparison)),
                plain(interval(comparison)),
                plain(against),
                plain(outcome.job.name.clone()),
            ]);
        }
    }
    Some(table)
}

pub(super) fn colour(comparison: Comparison) -> Style {
    match comparison.verdict() {
        Verdict::Faster => AnsiColor::Green.on_default().bold(),
        Verdict::Slower => AnsiColor::Red.on_default().bold(),
        Verdict::Same => BOLD,
    }
}

/// Writes the cycles of each instruction sequence.
pub fn cycles(timings: &[Timing], width: usize, output: &mut impl Write) -> io::Result<()> {
    let cell =
        |cycles: Option<f64>| cycles.map_or(("–".into(), DIM), |cycles| (format!("{cycles:.2}"), BOLD));
    let mut table = Table::new(&[
        ("latency", Kind::Number),
        ("throughput", Kind::Number),
        ("cycles a pass of", Kind::Label),
    ]);
    for timing in timings {
        let sequence = timing.sequence.trim().replace('\n', "; ").replace('\t', " ");
        table.push(vec![cell(timing.latency), cell(timing.throughput), plain(sequence)]);
    }
    table.write(width, output)?;
    timings.iter().try_for_each(|timing| notes(&timing.notes, width, output))
}

pub(super) fn notes(notes: &[String], width: usize, output: &mut impl Write) -> io::Result<()> {
    let gaps: Vec<_> = notes.iter().map(|text| Gap { marker: None, text: text.clone() }).collect();
    super::gaps(&gaps, width, output)
}
