//! The listing of instructions.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::Style;
use dwell_analysis::Measure;
use dwell_analysis::annotate::{Annotation, Counts, Entry, Part, Stretch};
use dwell_analysis::names::without_parameters;
use dwell_analysis::source::Sources;
use dwell_profile::Frame;
use unicode_width::UnicodeWidthStr;

use super::margin::{Figures, Margin};
use super::{Detail, arrows, write_head};
use crate::names::{keep_start, shorten};
use crate::numbers::{counted, hex_bytes, percent};
use crate::text::{BOLD, DIM, SOURCE, excerpt, heat, place};

/// About this many instructions are shown of a function that has more.
const ROOM: usize = 80;
const LISTED_LOOPS: usize = 3;
/// From this width, source stands beside its instructions instead of above them.
const SIDE_BY_SIDE: usize = 140;
/// The column for an instruction, when source follows it.
const INSTRUCTION_COLUMNS: usize = 46;
const INLINED_NAME_COLUMNS: usize = 32;

/// One line of the listing.
#[derive(Default)]
struct Row {
    figures: Figures,
    /// The entry that it shows, if it is an instruction.
    entry: Option<usize>,
    text: String,
    style: Style,
    /// What stands beside it.
    source: String,
}

struct Lister<'a> {
    measure: &'a Measure<'a>,
    annotation: &'a Annotation,
    sources: &'a Sources,
    side_by_side: bool,
    rows: Vec<Row>,
}

/// Writes a function's instructions, each under or beside its source line.
pub fn instructions(
    measure: &Measure,
    annotation: &Annotation,
    sources: &Sources,
    detail: Detail,
    width: usize,
    output: &mut impl Write,
) -> io::Result<()> {
    write_head(measure, annotation, width, output)?;
    write_loops(annotation, width, output)?;
    let folds = annotation.fold((!detail.all && measure.total.value > 0).then_some(ROOM));
    let mut lister =
        Lister { measure, annotation, sources, side_by_side: width >= SIDE_BY_SIDE, rows: Vec::new() };
    for (part, stretches) in annotation.parts.iter().zip(&folds) {
        lister.part(part, stretches);
    }
    if annotation.unplaced.value > 0 {
        lister.remark(
            Figures { own: annotation.unplaced, ..Figures::default() },
            "[code not at hand]".to_owned(),
        );
    }
    lister.write(detail, width, output)?;
    let folded =
        folds.iter().flatten().filter(|stretch| !stretch.shown).flat_map(|stretch| stretch.range.clone());
    match folded.filter(|&index| !annotation.entries[index].frames.is_empty()).count() {
        0 => Ok(()),
        folded => writeln!(
            output,
            "{DIM}{} folded (--all shows them){DIM:#}",
            counted(folded as u64, "instruction")
        ),
    }
}

fn write_loops(annotation: &Annotation, width: usize, output: &mut impl Write) -> io::Result<()> {
    let mut loops: Vec<_> = annotation.loops.iter().filter(|found| found.own.value > 0).collect();
    loops.sort_by_key(|found| Reverse(found.own.value));
    let listed = loops.iter().take(LISTED_LOOPS).map(|found| {
        let [first, last] =
            [found.entries.start, found.entries.end - 1].map(|index| annotation.entries[index].offset);
        format!("+{first:x}…+{last:x} {}", percent(found.own.fraction_of(annotation.row.own)))
    });
    match listed.collect::<Vec<_>>().join(", ") {
        listed if listed.is_empty() => Ok(()),
        listed => writeln!(output, "{}", keep_start(&format!("hottest loops: {listed}"), width)),
    }
}

impl Lister<'_> {
    fn remark(&mut self, figures: Figures, text: String) {
        self.rows.push(Row { figures, text, style: DIM, ..Row::default() });
    }

    fn part(&mut self, part: &Part, stretches: &[Stretch]) {
        let Annotation { function, entries, parts, .. } = self.annotation;
        if let Some(first) =
            entries.get(part.entries.start).filter(|_| parts.len() > 1 || part.host != *function)
        {
            let host = without_parameters(&self.measure.profile.functions[part.host].name);
            let text = format!(
                "{:#x}: {}{host}",
                first.instruction.address,
                if part.host == *function { "" } else { "in " }
            );
            self.rows.push(Row { text, style: BOLD, ..Row::default() });
        }
        let (mut block_shown, mut line_shown) = (None, None);
        for Stretch { range, shown } in stretches {
            if !shown {
                let own = entries[range.clone()].iter().map(|entry| entry.own).sum();
                let misses = entries[range.clone()].iter().map(|entry| entry.counts).sum::<Counts>().misses;
                self.remark(
                    Figures { own, counts: Counts { misses, ..Counts::default() }, ..Figures::default() },
                    format!("⋯ {}", counted(range.len() as u64, "instruction")),
                );
                continue;
            }
            for index in range.clone() {
                let block = self.annotation.blocks.partition_point(|block| block.entries.end <= index);
                let frames = &entries[index].frames;
                let source = if line_shown.replace(frames) == Some(frames) {
                    String::new()
                } else {
                    self.source(frames)
                };
                self.instruction(index, (block_shown.replace(block) != Some(block)).then_some(block), source);
            }
        }
    }

    /// Adds an instruction. The first that is shown of a block carries the block's total.
    fn instruction(&mut self, index: usize, block: Option<usize>, mut source: String) {
        let annotation = self.annotation;
        let entry = &annotation.entries[index];
        if !self.side_by_side && !source.is_empty() {
            self.rows.push(Row { text: std::mem::take(&mut source), style: SOURCE, ..Row::default() });
        }
        let block = block.map(|block| annotation.blocks[block].own).unwrap_or_default();
        let figures = Figures {
            own: entry.own,
            block,
            under_call: entry.under_call(),
            counts: entry.counts,
            taken: annotation.taken_share(entry),
            position: format!("+{:x}", entry.offset),
        };
        let style =
            if entry.frames.is_empty() { DIM } else { heat(entry.own.fraction_of(annotation.row.own)) };
        self.rows.push(Row { figures, entry: Some(index), text: self.spell(index, entry), style, source });
        if let Some(delay) = entry.skid {
            self.remark(Figures::default(), format!("  ↑ probably the {} before it", delay.name()));
        }
    }

    fn spell(&self, index: usize, entry: &Entry) -> String {
        let Annotation { entries, loops, .. } = self.annotation;
        let instruction = &entry.instruction;
        let operands = match (entry.jumps_to, &entry.callee) {
            (Some(target), _) => {
                let found = loops.binary_search_by_key(&target, |found| found.entries.start);
                let closes = found.is_ok_and(|found| loops[found].entries.end == index + 1);
                format!("+{:x}{}", entries[target].offset, if closes { " ↻ loop" } else { "" })
            }
            (None, Some(callee)) if instruction.target.is_some() => without_parameters(callee).to_owned(),
            (None, Some(callee)) => format!("[{}]", without_parameters(callee)),
            (None, None) => instruction.operands.clone(),
        };
        format!("{:<6} {operands}", instruction.mnemonic).trim_end().to_owned()
    }

    /// The innermost line, after the name of the inlined function that it is in.
    fn source(&self, frames: &[Frame]) -> String {
        let profile = self.measure.profile;
        let Some(frame) = frames.last() else { return String::new() };
        let name = without_parameters(&profile.functions[frame.function].name);
        let parts = [
            Some(place(profile, frame.file, frame.line)),
            (frames.len() > 1).then(|| format!("[{}]", shorten(name, INLINED_NAME_COLUMNS))),
            self.sources.line(frame.file, frame.line).map(excerpt),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ").trim().to_owned()
    }

    fn write(&self, detail: Detail, width: usize, output: &mut impl Write) -> io::Result<()> {
        let entries = &self.annotation.entries;
        let mut row_of = vec![None; entries.len()];
        for (number, row) in self.rows.iter().enumerate() {
            row.entry.inspect(|&index| row_of[index] = Some(number));
        }
        let jump = |(entry, from): (&Entry, &Option<usize>)| Some(((*from)?, row_of[entry.jumps_to?]?));
        let gutters = arrows::draw(self.rows.len(), entries.iter().zip(&row_of).filter_map(jump).collect());
        let bytes = |row: &Row| {
            row.entry
                .filter(|_| detail.bytes)
                .map(|index| hex_bytes(&entries[index].bytes))
                .unwrap_or_default()
        };
        let bytes_width =
            self.rows.iter().map(|row| bytes(row).len()).max().unwrap_or(0) + usize::from(detail.bytes);
        let margin = Margin::new(
            (self.measure, self.annotation),
            "offset",
            self.rows.iter().map(|row| &row.figures),
            width,
        );
        margin.write_titles(output)?;
        for (row, gutter) in self.rows.iter().zip(gutters) {
            margin.write(&row.figures, output)?;
            let Row { style, source, .. } = row;
            // An instruction that is cut short is worse than a line that wraps.
            let room = width.saturating_sub(margin.width() + bytes_width + gutter.width() + 1);
            let is_plain = row.entry.is_some_and(|index| entries[index].callee.is_none());
            let text = if is_plain {
                row.text.clone()
            } else {
                keep_start(&row.text, room.max(INSTRUCTION_COLUMNS / 2))
            };
            write!(output, "{DIM}{:bytes_width$}{gutter}{DIM:#} {style}{text}{style:#}", bytes(row))?;
            let padding = INSTRUCTION_COLUMNS.saturating_sub(text.width()) + 1;
            let left = room.saturating_sub(text.width() + padding);
            if !source.is_empty() && left > 1 {
                write!(output, "{:padding$}{SOURCE}{}{SOURCE:#}", "", keep_start(source, left))?;
            }
            writeln!(output)?;
        }
        Ok(())
    }
}
