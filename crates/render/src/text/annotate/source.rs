//! The listing of source lines.

use std::io::{self, Write};

use anstyle::Style;
use dwell_analysis::Measure;
use dwell_analysis::annotate::{Annotation, Section, SourceLine, Stretch};
use dwell_analysis::names::without_parameters;
use dwell_analysis::source::Sources;

use super::margin::{Figures, Margin};
use super::{Detail, write_head};
use crate::names::keep_start;
use crate::numbers::counted;
use crate::text::{BOLD, DIM, heat};

/// This many lines are shown, with their neighbours, of a function that has more with a cost.
const ROOM: usize = 30;
const TAB: &str = "    ";

/// Writes a function's source lines, then those of the functions inlined into it.
pub fn source_lines(
    measure: &Measure,
    annotation: &Annotation,
    sources: &Sources,
    detail: Detail,
    width: usize,
    output: &mut impl Write,
) -> io::Result<()> {
    write_head(measure, annotation, width, output)?;
    let (mut rows, mut left_out) = (Vec::new(), 0);
    for (section, stretches) in
        annotation.sections.iter().zip(annotation.fold_source((!detail.all).then_some(ROOM)))
    {
        if stretches.is_empty() {
            left_out += 1;
            continue;
        }
        let name = without_parameters(&measure.profile.functions[section.function].name);
        let inlined = if section.function == annotation.function {
            String::new()
        } else {
            format!(": {name}, inlined")
        };
        rows.push((
            Figures::default(),
            format!("{}{inlined}", measure.profile.files[section.file].name()),
            BOLD,
        ));
        for stretch in stretches {
            rows.extend(stretch_rows(annotation, section, sources, stretch));
        }
    }
    let margin = Margin::new((measure, annotation), "line", rows.iter().map(|(figures, ..)| figures), width);
    margin.write_titles(output)?;
    for (figures, text, style) in &rows {
        margin.write(figures, output)?;
        writeln!(output, " {style}{}{style:#}", keep_start(text, width.saturating_sub(margin.width() + 1)))?;
    }
    if left_out > 0 {
        writeln!(
            output,
            "{DIM}{} left out (--all shows them){DIM:#}",
            counted(left_out, "inlined function")
        )?;
    }
    Ok(())
}

fn stretch_rows(
    annotation: &Annotation,
    section: &Section,
    sources: &Sources,
    Stretch { range, shown }: Stretch,
) -> Vec<(Figures, String, Style)> {
    let cost_of = |number: usize| section.lines.get(&u32::try_from(number).ok()?).copied();
    if !shown {
        let own = range.clone().filter_map(cost_of).map(|line| line.own).sum();
        let counts = range.clone().filter_map(cost_of).map(|line| line.counts).sum();
        let figures = Figures { own, counts, ..Figures::default() };
        return vec![(figures, format!("⋯ {}", counted(range.len() as u64, "line")), DIM)];
    }
    let row = |number: usize| {
        let (cost, text) = (cost_of(number), sources.line(Some(section.file), number as u32));
        let SourceLine { own, inclusive, counts } = cost.or(text.map(|_| SourceLine::default()))?;
        let (under_call, position) = (inclusive.value - own.value, number.to_string());
        let text = text.unwrap_or_default().replace('\t', TAB);
        Some((
            Figures { own, under_call, counts, position, ..Figures::default() },
            text,
            heat(own.fraction_of(annotation.row.own)),
        ))
    };
    range.filter_map(row).collect()
}
