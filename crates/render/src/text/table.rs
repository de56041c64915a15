//! Aligned columns, of which the ones that hold names shrink to fit the terminal.

use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::DIM;
use crate::names;

const GUTTER: usize = 2;
/// A column of names does not shrink below this.
const NARROWEST: usize = 12;
/// Where nothing is shortened, one huge name must not push the next column of every row out of sight.
const WIDEST_PADDING: usize = 100;

/// What a column holds, which decides how it is aligned and shortened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Right-aligned, never shortened.
    Number,
    /// A function's name.
    Function,
    /// A path, whose end matters most.
    Path,
    /// Other text, whose start matters most.
    Label,
}

pub(super) struct Table {
    columns: Vec<Kind>,
    rows: Vec<Vec<(String, Style)>>,
    /// Lines that ignore the columns, each with the number of rows above it.
    notes: Vec<(usize, String, Style)>,
}

impl Table {
    pub(super) fn new(columns: &[(&str, Kind)]) -> Self {
        let header = columns.iter().map(|&(title, _)| (title.to_owned(), DIM)).collect();
        Self {
            columns: columns.iter().map(|&(_, kind)| kind).collect(),
            rows: vec![header],
            notes: Vec::new(),
        }
    }

    pub(super) fn untitled(columns: &[Kind]) -> Self {
        Self { columns: columns.to_vec(), rows: Vec::new(), notes: Vec::new() }
    }

    pub(super) fn push(&mut self, cells: Vec<(String, Style)>) {
        self.rows.push(cells);
    }

    /// Adds a line under the last row, indented into the first column of text.
    pub(super) fn push_note(&mut self, text: String, style: Style) {
        self.notes.push((self.rows.len(), text, style));
    }

    pub(super) fn write(&self, width: usize, output: &mut impl Write) -> io::Result<()> {
        let widths = self.widths(width);
        let numbers = widths.iter().zip(&self.columns).take_while(|(_, kind)| **kind == Kind::Number);
        let indent = numbers.map(|(room, _)| room + GUTTER).sum::<usize>() + GUTTER;
        let mut notes = self.notes.iter().peekable();
        for (index, row) in self.rows.iter().enumerate() {
            let mut owed = 0;
            for (((text, style), kind), &room) in row.iter().zip(&self.columns).zip(&widths) {
                let text = match kind {
                    Kind::Function => names::shorten(text, room),
                    Kind::Path => names::keep_end(text, room),
                    Kind::Number | Kind::Label => names::keep_start(text, room),
                };
                let room = if width == super::UNLIMITED { room.min(WIDEST_PADDING) } else { room };
                let padding = room.saturating_sub(text.width());
                let (before, after) = if *kind == Kind::Number { (padding, 0) } else { (0, padding) };
                owed += before;
                if !text.is_empty() {
                    write!(output, "{:1$}{style}{text}{style:#}", "", std::mem::take(&mut owed))?;
                }
                owed += after + GUTTER;
            }
            writeln!(output)?;
            while let Some((_, text, style)) = notes.next_if(|(above, ..)| *above == index + 1) {
                let text = names::keep_start(text, width.saturating_sub(indent));
                writeln!(output, "{:indent$}{style}{text}{style:#}", "")?;
            }
        }
        Ok(())
    }

    /// Each column's width. Text columns give way in turn, later ones twice as fast as the first.
    fn widths(&self, width: usize) -> Vec<usize> {
        let natural =
            |column: usize| self.rows.iter().map(|row| row[column].0.width()).max().unwrap_or(0).min(width);
        let mut widths: Vec<_> = (0..self.columns.len()).map(natural).collect();
        let texts: Vec<_> =
            (0..widths.len()).filter(|&column| self.columns[column] != Kind::Number).collect();
        while widths.iter().map(|room| room + GUTTER).sum::<usize>() > width + GUTTER {
            let shrinkable = texts.iter().copied().filter(|&column| widths[column] > NARROWEST);
            let pressure = |&column: &usize| widths[column] * if column == texts[0] { 1 } else { 2 };
            let Some(widest) = shrinkable.max_by_key(pressure) else { break };
            widths[widest] -= 1;
        }
        widths
    }
}
