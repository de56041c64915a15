//! `dwell pgo`.

use std::io::{self, Write};

use dwell_bench::{Contest, Gain, Step, Verdict};

use super::bench::{colour, notes, plain};
use super::table::{Kind, Table};
use super::{BOLD, DIM, WARNING};
use crate::names::printable;
use crate::numbers::{count, counted};
use crate::sheet::{interval, seconds};

/// From here on, a figure's decimals say nothing.
const WHOLE_FROM: f64 = 1000.0;

/// Writes each contest, then which build stays and how to make it again.
pub fn gain(gain: &Gain, width: usize, output: &mut impl Write) -> io::Result<()> {
    if let Some(overall) = &gain.overall {
        contests(gain, overall).write(width, output)?;
        writeln!(output)?;
    }
    let artifacts = gain.artifacts.join(", ");
    let artifacts = printable(&artifacts);
    match gain.verdict() {
        Some(Verdict::Same | Verdict::Slower) => {
            writeln!(output, "{BOLD}No gain was shown: {artifacts} is the baseline.{BOLD:#}")?
        }
        Some(Verdict::Faster) => writeln!(output, "{BOLD}{artifacts} is the {} build.{BOLD:#}", gain.kept)?,
        None => writeln!(
            output,
            "{BOLD}{artifacts} is the {} build.{BOLD:#} --verify measures its gain.",
            gain.kept
        )?,
    }
    writeln!(output, "The profile was used for {}.", counted(gain.functions_profiled as u64, "function"))?;
    writeln!(output, "The profile and these flags are in {}:", printable(&gain.profile))?;
    // Flags are for copying, so they are neither cut nor wrapped.
    for (tool, flags) in &gain.flags {
        writeln!(output, "  {DIM}{tool}:{DIM:#} {}", printable(flags))?;
    }
    let failures = gain
        .tried
        .iter()
        .filter_map(|it| Some(format!("{} failed: {}", it.name, it.outcome.as_ref().err()?)));
    notes(&failures.chain(gain.notes.iter().cloned()).collect::<Vec<_>>(), width, output)
}

fn contests(gain: &Gain, overall: &Contest) -> Table {
    let numbers =
        ["verdict", "speedup", "95% interval", "before", "after", "runs"].map(|title| (title, Kind::Number));
    let mut table = Table::new(&[&numbers[..], &[("build", Kind::Label)]].concat());
    let median = |value: f64| match value {
        _ if !gain.by_figure => seconds(value),
        WHOLE_FROM.. => count(value.round() as u64),
        _ => format!("{value:.3}"),
    };
    let row = |it: &Contest| {
        vec![
            (it.comparison.verdict().name().to_owned(), colour(it.comparison)),
            (format!("{:.3}×", it.speedup().ratio), colour(it.comparison)),
            plain(interval(it.speedup())),
            plain(median(it.medians[0])),
            plain(median(it.medians[1])),
            plain(count(it.runs as u64)),
            plain(format!(
                "{} over {}",
                it.names[1].strip_prefix(&it.names[0]).unwrap_or(&it.names[1]),
                it.names[0]
            )),
        ]
    };
    let failed = |name: &String| {
        let blanks = numbers[1..].iter().map(|_| plain(String::new()));
        [("failed".to_owned(), WARNING)].into_iter().chain(blanks).chain([plain(name.clone())]).collect()
    };
    for Step { name, outcome } in &gain.tried {
        table.push(outcome.as_ref().map_or_else(|_| failed(name), row));
    }
    if gain.tried.first().is_none_or(|first| first.name != overall.names[1]) {
        table.push(row(overall));
    }
    table
}
