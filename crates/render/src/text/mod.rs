//! Text for a terminal or a pipe.
//!
//! It always carries ANSI styles; the caller's stream strips them where they are not wanted. A `width`
//! is the number of columns to fit, or [`UNLIMITED`].

pub(crate) mod annotate;
mod bench;
mod butterfly;
mod diff;
mod doctor;
pub mod memory;
pub mod pgo;
mod report;
mod samples;
mod summary;
mod table;
mod tree;

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use dwell_analysis::{Gap, Weight};
use dwell_profile::{FileId, Metric, Profile};
use unicode_width::UnicodeWidthStr;

pub use annotate::{Detail, instructions, source_lines};
pub use bench::{bench, cycles};
pub use butterfly::butterfly;
pub use diff::diff;
pub use doctor::doctor;
pub use report::report;
pub use samples::samples;
pub use summary::summary;
pub use tree::tree;

use crate::{names, numbers};

/// The width of a pipe or file, where nothing is shortened.
pub const UNLIMITED: usize = usize::MAX / 2;

/// In a narrower terminal, a column of source text would crowd out the names.
const SOURCE_FROM_WIDTH: usize = 110;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const SOURCE: Style = AnsiColor::Cyan.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default();

/// The style that draws the eye to a share of this size.
fn heat(share: f64) -> Style {
    match share {
        0.2.. => AnsiColor::Red.on_default().bold(),
        0.05.. => AnsiColor::Yellow.on_default(),
        _ => Style::new(),
    }
}

/// The metric's total, and the number of samples behind it.
fn heading(metric: &Metric, total: Weight) -> String {
    let (total, basis) = numbers::total(metric, total);
    format!("{BOLD}{total}{BOLD:#}{basis}")
}

/// Joins `items` into lines of at most `width` columns. The first continues one that has `used` some.
fn flow(items: impl Iterator<Item = String>, mut used: usize, width: usize) -> Vec<String> {
    const SEPARATOR: &str = " · ";
    let (mut lines, mut line) = (Vec::new(), String::new());
    for item in items {
        if used > 0 && used + SEPARATOR.width() + item.width() > width {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        let piece = if used > 0 { format!("{SEPARATOR}{item}") } else { item };
        used += piece.width();
        line += &piece;
    }
    lines.push(line);
    lines
}

/// A part as a percentage in its heat, or nothing if it is empty.
fn share_cell(part: Weight, whole: Weight) -> (String, Style) {
    let fraction = part.fraction_of(whole);
    (if part.value == 0 { String::new() } else { numbers::percent(fraction) }, heat(fraction))
}

/// `name.c:12`, or as much of it as is known.
fn place(profile: &Profile, file: Option<FileId>, line: u32) -> String {
    match (file.map(|file| profile.files[file].name()), line) {
        (None, _) => String::new(),
        (Some(name), 0) => name.to_owned(),
        (Some(name), line) => format!("{name}:{line}"),
    }
}

/// A line of source on its own, without its indentation.
fn excerpt(text: &str) -> String {
    text.trim().replace('\t', " ")
}

/// Says how many rows are past the limit, if any are.
fn omitted(rows: usize, output: &mut impl Write) -> io::Result<()> {
    if rows == 0 {
        return Ok(());
    }
    writeln!(output, "{DIM}… and {} (--limit 0 shows all){DIM:#}", numbers::counted(rows as u64, "more row"))
}

/// The lines that explain one gap.
fn gap_lines(gap: &Gap, width: usize) -> Vec<String> {
    let text = match &gap.marker {
        Some((marker, share)) => format!("{} {marker}: {}", numbers::percent(*share), gap.text),
        None => gap.text.clone(),
    };
    let options =
        textwrap::Options::new(width.min(u16::MAX.into())).initial_indent("! ").subsequent_indent("  ");
    let text = names::printable(&text);
    textwrap::wrap(&text, options).iter().map(|line| format!("{WARNING}{line}{WARNING:#}")).collect()
}

/// Writes what is missing from the figures above.
pub fn gaps(gaps: &[Gap], width: usize, output: &mut impl Write) -> io::Result<()> {
    gaps.iter().flat_map(|gap| gap_lines(gap, width)).try_for_each(|line| writeln!(output, "{line}"))
}
