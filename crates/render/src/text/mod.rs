//! Text for a terminal or a pipe.
//!
//! It always carries ANSI styles; the caller's stream strips them where they are not wanted. A `width`
//! is the number of columns to fit, or [`UNLIMITED`].

mod report;
mod summary;
mod table;

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use dwell_analysis::Gap;

pub use report::report;
pub use summary::summary;

use crate::{names, numbers};

/// The width of a pipe or file, where nothing is shortened.
pub const UNLIMITED: usize = usize::MAX / 2;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const WARNING: Style = AnsiColor::Yellow.on_default();

/// The style that draws the eye to a share of this size.
fn heat(share: f64) -> Style {
    match share {
        0.2.. => AnsiColor::Red.on_default().bold(),
        0.05.. => AnsiColor::Yellow.on_default(),
        _ => Style::new(),
    }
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
