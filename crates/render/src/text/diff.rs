//! `dwell diff`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use dwell_analysis::diff::{Change, Diff, DiffRow};
use dwell_profile::Unit;

use super::table::{Kind, Table};
use super::{BOLD, DIM};
use crate::names::printable;
use crate::numbers::{self, counted, difference, quantity, relative};

/// Writes the total, then the first `limit` rows.
pub fn diff(diff: &Diff, limit: Option<usize>, width: usize, output: &mut impl Write) -> io::Result<()> {
    let unit = &diff.metric.unit;
    writeln!(
        output,
        "{BOLD}{}: {}{BOLD:#}",
        printable(&diff.metric.name),
        numbers::change(diff.total, unit)
    )?;
    let flagged = diff.rows.iter().filter(|row| row.inclusive.significant || row.own.significant).count();
    let tested = counted(diff.rows.len() as u64, "function");
    writeln!(output, "{} of {tested} changed beyond noise.\n", numbers::count(flagged as u64))?;
    let numbers = ["change", "", "before", "after", "in self"].map(|title| (title, Kind::Number));
    let mut table =
        Table::new(&[&[("verdict", Kind::Number)], &numbers[..], &[("function", Kind::Function)]].concat());
    let shown = diff.rows.len().min(limit.unwrap_or(usize::MAX));
    for row in &diff.rows[..shown] {
        let DiffRow { subject, inclusive, own } = row;
        let plain = if inclusive.significant || own.significant { Style::new() } else { DIM };
        let in_self = if own.before.max(own.after) == 0 { String::new() } else { difference(*own, unit) };
        table.push(vec![
            (verdict(row, unit).to_owned(), colour(*inclusive)),
            (difference(*inclusive, unit), colour(*inclusive)),
            (
                if inclusive.before.min(inclusive.after) > 0 { relative(*inclusive) } else { String::new() },
                DIM,
            ),
            (quantity(inclusive.before, unit), plain),
            (quantity(inclusive.after, unit), plain),
            (in_self, colour(*own)),
            (subject.name.clone(), plain),
        ]);
    }
    table.write(width, output)?;
    super::omitted(diff.rows.len() - shown, output)?;
    super::gaps(&diff.gaps, width, output)
}

fn verdict(row: &DiffRow, unit: &Unit) -> &'static str {
    match (row.inclusive.verdict(), unit) {
        ("same", _) if row.own.significant => "shifted",
        ("same", _) if row.inclusive.size() > 0 => "noise",
        ("more", Unit::Nanoseconds) => "slower",
        ("less", Unit::Nanoseconds) => "faster",
        (verdict, _) => verdict,
    }
}

fn colour(change: Change) -> Style {
    match (change.significant, change.after > change.before) {
        (false, _) => DIM,
        (true, true) => AnsiColor::Red.on_default(),
        (true, false) => AnsiColor::Green.on_default(),
    }
}
