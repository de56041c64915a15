//! `dwell report`.

use std::io::{self, Write};

use anstyle::Style;
use dwell_analysis::report::{GroupBy, Report, Row};
use unicode_width::UnicodeWidthStr;

use super::table::{Kind, Table};
use super::{DIM, heat};
use crate::numbers::{self, count, interval, percent, quantity};

/// Writes the residency table.
pub fn report(report: &Report, width: usize, output: &mut impl Write) -> io::Result<()> {
    let (total, basis) = numbers::total(&report.metric, report.total);
    let others = report.metrics.iter().filter(|(metric, _)| *metric != report.metric);
    let others = others.map(|(metric, total)| numbers::total(metric, *total).0);
    let others = super::flow(others, total.width() + basis.width(), width).join("\n");
    writeln!(output, "{}{DIM}{others}{DIM:#}\n", super::heading(&report.metric, report.total))?;
    table(report).write(width, output)?;
    super::omitted(report.omitted, output)?;
    super::gaps(&report.gaps, width, output)
}

type Cell<'a> = (&'a str, Kind, &'a dyn Fn(&Row) -> (String, Style));

fn table(report: &Report) -> Table {
    let plain = |text: &str| (text.to_owned(), Style::new());
    let share = |row: &Row| (percent(row.share.share), heat(row.share.share));
    let range = |row: &Row| (interval(row.share), DIM);
    let amount = |row: &Row| plain(&quantity(row.inclusive.value, &report.metric.unit));
    let own = |row: &Row| super::share_cell(row.own, report.total);
    let calls = |row: &Row| plain(&row.calls.map(count).unwrap_or_default());
    let name = |row: &Row| plain(&row.subject.name);
    let module = |row: &Row| (row.subject.module.clone(), DIM);
    let function = |row: &Row| (row.subject.function.as_ref().unwrap_or(&row.subject.module).clone(), DIM);

    let mut cells: Vec<Cell> = vec![("share", Kind::Number, &share)];
    if !report.metric.exact {
        cells.push(("95% range", Kind::Number, &range));
    }
    cells.push(("total", Kind::Number, &amount));
    let (own, module): (Cell, Cell) = (("self", Kind::Number, &own), ("module", Kind::Label, &module));
    match &report.by {
        GroupBy::Function => {
            cells.push(own);
            if report.rows.iter().any(|row| row.calls.is_some()) {
                cells.push(("calls", Kind::Number, &calls));
            }
            cells.push(("function", Kind::Function, &name));
            cells.extend(report.rows.iter().any(|row| !row.subject.module.is_empty()).then_some(module));
        }
        GroupBy::Line => {
            cells.extend([own, ("line", Kind::Path, &name), ("function", Kind::Function, &function)])
        }
        GroupBy::File => cells.extend([own, ("file", Kind::Path, &name), module]),
        GroupBy::Module => cells.extend([own, ("module", Kind::Label, &name)]),
        GroupBy::Thread => cells.push(("thread", Kind::Label, &name)),
        GroupBy::Process => cells.push(("process", Kind::Label, &name)),
        GroupBy::State => cells.push(("state", Kind::Label, &name)),
        GroupBy::Label(key) => cells.push((key, Kind::Label, &name)),
    }
    let mut table = Table::new(&cells.iter().map(|&(title, kind, _)| (title, kind)).collect::<Vec<_>>());
    for row in &report.rows {
        table.push(cells.iter().map(|(_, _, cell)| cell(row)).collect());
    }
    table
}
