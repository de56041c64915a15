//! `dwell diff`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use dwell_analysis::diff::{Change, Diff, DiffRow};
use dwell_profile::Unit;

use super::table::{Kind, Table};
use super::{BOLD, DIM};
use crate::names::printable;
use crate::numbers::{self, counted, difference, quantity, relative};

/// In a narrower terminal, a third column of counts would crowd out the names.
const BEFORE_FROM_WIDTH: usize = 110;

/// Writes the total, then the first `limit` rows.
pub fn diff(diff: &Diff, limit: Option<usize>, width: usize, output: &mut impl Write) -> io::Result<()> {
    let unit = &diff.metric.unit;
    let is_certain = diff.metric.exact && *unit != Unit::Nanoseconds;
    let total =
        if is_certain { numbers::exact_change(diff.total, unit) } else { numbers::change(diff.total, unit) };
    writeln!(output, "{BOLD}{}: {total}{BOLD:#}", printable(&diff.metric.name))?;
    let flagged = diff.rows.iter().filter(|row| row.inclusive.significant || row.own.significant).count();
    let (flagged, tested) = (numbers::count(flagged as u64), counted(diff.rows.len() as u64, "function"));
    writeln!(output, "{flagged} of {tested} changed{}.\n", if is_certain { "" } else { " beyond noise" })?;
    let shown = diff.rows.len().min(limit.unwrap_or(usize::MAX));
    let with_calls =
        diff.rows[..shown].iter().any(|row| row.calls.is_some_and(|[before, after]| before != after));
    // Counts are long, and the two that are left give the third.
    let with_before = !is_certain || width >= BEFORE_FROM_WIDTH;
    let titles = ["verdict", "change", "", "before", "after", "in self", "calls"];
    let is_shown = |title: &str| (with_before || title != "before") && (with_calls || title != "calls");
    let numbers = titles.into_iter().filter(|title| is_shown(title)).map(|title| (title, Kind::Number));
    let mut table = Table::new(&numbers.chain([("function", Kind::Function)]).collect::<Vec<_>>());
    for row in &diff.rows[..shown] {
        let DiffRow { subject, inclusive, own, calls } = row;
        let plain = if inclusive.significant || own.significant { Style::new() } else { DIM };
        let in_self = if own.before.max(own.after) == 0 { String::new() } else { difference(*own, unit) };
        let calls = calls.map(|[before, after]| Change { before, after, significant: before != after });
        let cells = [
            (verdict(row, unit).to_owned(), colour(*inclusive)),
            (difference(*inclusive, unit), colour(*inclusive)),
            (
                if inclusive.before.min(inclusive.after) > 0 { relative(*inclusive) } else { String::new() },
                DIM,
            ),
            (quantity(inclusive.before, unit), plain),
            (quantity(inclusive.after, unit), plain),
            (in_self, colour(*own)),
            calls.map(|calls| (difference(calls, &Unit::Count), colour(calls))).unwrap_or_default(),
        ];
        let cells = cells.into_iter().zip(titles).filter(|(_, title)| is_shown(title)).map(|(cell, _)| cell);
        table.push(cells.chain([(subject.name.clone(), plain)]).collect());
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
