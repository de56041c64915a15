//! The columns of figures at the left of a listing.

use std::io::{self, Write};

use anstyle::Style;
use dwell_analysis::annotate::{Annotation, Counts, EXECUTIONS, MISSES};
use dwell_analysis::{Measure, Weight};
use dwell_profile::Unit;
use unicode_width::UnicodeWidthStr;

use crate::numbers::{compact, count, quantity};
use crate::text::{DIM, heat, share_cell};

/// From this width, counts are written in full.
const FULL_FROM_WIDTH: usize = 120;

/// What a row costs.
#[derive(Default)]
pub(super) struct Figures {
    pub own: Weight,
    /// The self cost of the block that it begins.
    pub block: Weight,
    pub under_call: u64,
    pub counts: Counts,
    /// How often a branch jumps, as a share.
    pub taken: Option<f64>,
    /// Its offset or its line number.
    pub position: String,
}

type Cell = (String, Style);

struct Column<'a> {
    title: &'a str,
    cell: Box<dyn Fn(&Figures) -> Cell + 'a>,
}

impl<'a> Column<'a> {
    fn new(title: &'a str, cell: impl Fn(&Figures) -> Cell + 'a) -> Self {
        Self { title, cell: Box::new(cell) }
    }
}

/// The columns that are not empty throughout, each with its width.
pub(super) struct Margin<'a>(Vec<(Column<'a>, usize)>);

impl<'a> Margin<'a> {
    /// Fits the columns to `rows`, for a terminal of this `width`. The last column is called `position`.
    pub fn new<'r>(
        (measure, annotation): (&'a Measure, &'a Annotation),
        position: &'a str,
        rows: impl Iterator<Item = &'r Figures> + Clone,
        width: usize,
    ) -> Self {
        let mut columns =
            columns(measure, annotation, if width >= FULL_FROM_WIDTH { count } else { compact });
        columns.push(Column::new(position, |row| (row.position.clone(), DIM)));
        let fit = |column: Column<'a>| {
            let widest = rows.clone().map(|row| (column.cell)(row).0.width()).max().filter(|&it| it > 0)?;
            let width = widest.max(column.title.width());
            Some((column, width))
        };
        Self(columns.into_iter().filter_map(fit).collect())
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, width)| width + 1).sum()
    }

    /// Writes an empty line, then the titles.
    pub fn write_titles(&self, output: &mut impl Write) -> io::Result<()> {
        let titles: Vec<_> =
            self.0.iter().map(|(Column { title, .. }, width)| format!("{title:>width$}")).collect();
        writeln!(output, "\n{DIM}{}{DIM:#}", titles.join(" "))
    }

    pub fn write(&self, figures: &Figures, output: &mut impl Write) -> io::Result<()> {
        self.0.iter().try_for_each(|(column, width)| {
            let (text, style) = (column.cell)(figures);
            write!(output, "{style}{text:>width$}{style:#} ")
        })
    }
}

/// Every column but the position. `spell` writes a count.
fn columns<'a>(
    measure: &'a Measure,
    annotation: &'a Annotation,
    spell: fn(u64) -> String,
) -> Vec<Column<'a>> {
    let (metric, whole) = (measure.metric(), &annotation.row);
    let amount = move |value: u64, unit: &Unit| match unit {
        _ if value == 0 => String::new(),
        Unit::Count | Unit::Other(_) => spell(value),
        Unit::Nanoseconds | Unit::Bytes => quantity(value, unit),
    };
    let shows_executions = metric.exact && EXECUTIONS.contains(&&*metric.name);
    let first = match metric.exact {
        true => Column::new("count", move |row| (amount(row.own.value, &metric.unit), Style::new())),
        false => Column::new("ticks", move |row| {
            (if row.own.value == 0 { String::new() } else { count(row.own.observations) }, Style::new())
        }),
    };
    let mut columns = vec![first, Column::new("self", |row| share_cell(row.own, whole.own))];
    if annotation.counts.is_none() {
        columns.push(Column::new("block", |row| (share_cell(row.block, whole.own).0, DIM)));
    }
    columns.push(Column::new("in call", move |row| {
        let share = row.under_call as f64 / whole.inclusive.value.max(1) as f64;
        (amount(row.under_call, &metric.unit), heat(share))
    }));
    if !shows_executions {
        columns.push(Column::new("runs", move |row| (amount(row.counts.executions, &Unit::Count), DIM)));
    }
    columns.push(Column::new("taken", |row| (row.taken.map(taken_share).unwrap_or_default(), Style::new())));
    let others = MISSES.iter().enumerate().filter(|(_, miss)| miss.name != metric.name);
    columns.extend(others.map(|(kind, miss)| {
        Column::new(miss.short, move |row| (amount(row.counts.misses[kind], &Unit::Count), DIM))
    }));
    columns
}

/// A whole percentage, in which 0 and 100 mean never and always.
fn taken_share(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 1.0 => "<1%".to_owned(),
        percent if percent > 99.0 && percent < 100.0 => ">99%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}
