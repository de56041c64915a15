//! What the pictures share: escaping, the font and colours.

use std::fmt;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::names::printable;

/// Pictures use a monospaced font, so that the width of a text is known without the font at hand.
const FONT: &str = "'DejaVu Sans Mono',Menlo,Consolas,'Liberation Mono',monospace";
/// A little more than the widest of those fonts advances, as a part of the font size.
pub(crate) const ADVANCE: f64 = 0.61;
/// A tooltip shows at most this many columns of a name.
pub(crate) const TOOLTIP_COLUMNS: usize = 500;

/// The pixels that a text takes at a font size.
pub(crate) fn text_width(text: &str, size: f64) -> f64 {
    text.width() as f64 * size * ADVANCE
}

/// A text as the content of an element or attribute.
pub(crate) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            // XML forbids these two even as references.
            '\u{fffe}' | '\u{ffff}' => escaped.push('\u{fffd}'),
            other => escaped.push(other),
        }
    }
    escaped
}

/// Opens a document with a white background.
pub(crate) fn begin(width: f64, height: f64, font_size: f64, output: &mut impl Write) -> io::Result<()> {
    writeln!(
        output,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="{FONT}" font-size="{font_size}">"#
    )?;
    writeln!(output, r#"<rect width="100%" height="100%" fill="white"/>"#)
}

/// Red, green and blue. It displays as `#rrggbb`.
#[derive(Clone, Copy)]
pub(crate) struct Colour(pub u8, pub u8, pub u8);

impl Colour {
    /// The colour at `position`, from 0 to 1, along evenly spaced stops.
    pub fn along(stops: &[Self], position: f64) -> Self {
        let scaled = position.clamp(0.0, 1.0) * (stops.len() - 1) as f64;
        let index = (scaled as usize).min(stops.len() - 2);
        let (from, to) = (stops[index], stops[index + 1]);
        let mix = |from: u8, to: u8| {
            (f64::from(from) + (f64::from(to) - f64::from(from)) * (scaled - index as f64)).round() as u8
        };
        Self(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{:02x}{:02x}{:02x}", self.0, self.1, self.2)
    }
}
