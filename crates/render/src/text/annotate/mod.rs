//! `dwell annotate`: a function's instructions, or its source lines, with their costs.

pub(crate) mod arrows;
mod instructions;
mod margin;
mod source;

use std::io::{self, Write};

use dwell_analysis::Measure;
use dwell_analysis::annotate::{Annotation, MISSES};

pub use self::instructions::instructions;
pub use self::source::source_lines;
use super::{BOLD, DIM, heading, place};
use crate::names::{keep_start, shorten};
use crate::numbers::{count, counted, percent, quantity};

/// How much a listing shows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// Fold nothing.
    pub all: bool,
    /// Show each instruction's encoding.
    pub bytes: bool,
}

/// Writes the function's name and totals.
fn write_head(
    measure: &Measure,
    annotation: &Annotation,
    width: usize,
    output: &mut impl Write,
) -> io::Result<()> {
    let (profile, row) = (measure.profile, &annotation.row);
    let function = &profile.functions[annotation.function];
    let sampled = measure.total.value > 0;
    if sampled {
        writeln!(output, "{}\n", heading(measure.metric(), measure.total))?;
    }
    let origin = format!("{} {}", row.subject.module, place(profile, function.file, function.line));
    let origin = keep_start(origin.trim(), width / 3);
    let name = shorten(&function.name, width.saturating_sub(origin.chars().count() + 2));
    writeln!(output, "{BOLD}{name}{BOLD:#}  {DIM}{origin}{DIM:#}")?;
    if sampled {
        let amount = |weight: dwell_analysis::Weight| {
            format!(
                "{} ({})",
                quantity(weight.value, &measure.metric().unit),
                percent(weight.fraction_of(measure.total))
            )
        };
        let ticks = match measure.metric().exact {
            true => String::new(),
            false => format!(" in {}", counted(row.own.observations, "tick")),
        };
        writeln!(output, "self {}{ticks}; with its calls {}", amount(row.own), amount(row.inclusive))?;
    }
    let misses = annotation.counts.iter().flat_map(|counts| MISSES.iter().zip(counts.misses));
    let misses = misses.filter(|(miss, _)| miss.is_in(profile));
    let facts = misses.map(|(miss, misses)| format!("{} {}", count(misses), miss.name));
    let facts = row.calls.map(|calls| counted(calls, "call")).into_iter().chain(facts);
    for line in super::flow(facts, 0, width).iter().filter(|line| !line.is_empty()) {
        writeln!(output, "{line}")?;
    }
    Ok(())
}
