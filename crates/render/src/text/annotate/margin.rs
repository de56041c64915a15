//! The columns of figures at the left of a listing.

use std::io::{self, Write};

use anstyle::Style;
use dwell_analysis::annotate::Annotation;
use dwell_analysis::{Measure, Weight};
use unicode_width::UnicodeWidthStr;

use crate::numbers::{count, quantity};
use crate::text::{DIM, heat, share_cell};

const TITLES: [&str; 5] = ["ticks", "self", "block", "in call", ""];

/// The figures of one row: ticks, self share, the block's share, the cost under a call, and the position.
#[derive(Default)]
pub(super) struct Figures([(String, Style); 5]);

/// What a row costs.
#[derive(Default)]
pub(super) struct Costs {
    pub own: Weight,
    pub block: Weight,
    pub under_call: u64,
}

impl Figures {
    pub fn new(measure: &Measure, annotation: &Annotation, costs: Costs, position: String) -> Self {
        let (metric, row) = (measure.metric(), &annotation.row);
        let unless_zero = |value: u64, text: String| if value == 0 { String::new() } else { text };
        let ticks = if metric.exact {
            quantity(costs.own.value, &metric.unit)
        } else {
            count(costs.own.observations)
        };
        let call_share = costs.under_call as f64 / row.inclusive.value.max(1) as f64;
        Self([
            (unless_zero(costs.own.value, ticks), Style::new()),
            share_cell(costs.own, row.own),
            (share_cell(costs.block, row.own).0, DIM),
            (unless_zero(costs.under_call, quantity(costs.under_call, &metric.unit)), heat(call_share)),
            (position, DIM),
        ])
    }
}

/// The width of each column. One that is empty throughout has none.
pub(super) struct Margin {
    titles: Figures,
    widths: [usize; 5],
}

impl Margin {
    /// Fits the columns to `rows`. The last column is called `position`.
    pub fn new<'a>(
        measure: &Measure,
        position: &str,
        rows: impl Iterator<Item = &'a Figures> + Clone,
    ) -> Self {
        let mut titles = Figures(TITLES.map(|title| (title.to_owned(), DIM)));
        position.clone_into(&mut titles.0[TITLES.len() - 1].0);
        if measure.metric().exact {
            "count".clone_into(&mut titles.0[0].0);
        }
        let widths =
            std::array::from_fn(|column| match rows.clone().map(|row| row.0[column].0.width()).max() {
                None | Some(0) => 0,
                Some(widest) => widest.max(titles.0[column].0.width()),
            });
        Self { titles, widths }
    }

    pub fn width(&self) -> usize {
        self.widths.iter().filter(|&&width| width > 0).map(|width| width + 1).sum()
    }

    /// Writes an empty line, then the titles.
    pub fn write_titles(&self, output: &mut impl Write) -> io::Result<()> {
        let mut line = Vec::new();
        self.write(&self.titles, &mut line)?;
        writeln!(output, "\n{}", String::from_utf8_lossy(&line).trim_end())
    }

    pub fn write(&self, figures: &Figures, output: &mut impl Write) -> io::Result<()> {
        let columns = figures.0.iter().zip(self.widths).filter(|&(_, width)| width > 0);
        columns
            .into_iter()
            .try_for_each(|((text, style), width)| write!(output, "{style}{text:>width$}{style:#} "))
    }
}
