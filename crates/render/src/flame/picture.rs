//! Draws stacked bars as an SVG. It is complete without its script, which adds zoom and search.

use std::io::{self, Write};

use crate::names::{keep_start, shorten};
use crate::svg::{self, ADVANCE, Colour, TOOLTIP_COLUMNS, escape, text_width};

const WIDTH: f64 = 1400.0;
const MARGIN: f64 = 10.0;
const HEADER: f64 = 56.0;
const FOOTER: f64 = 28.0;
const ROW: f64 = 17.0;
const FONT_SIZE: f64 = 11.0;
const TITLE_SIZE: f64 = 15.0;
/// The space between a bar's edge and its name.
const PADDING: f64 = 3.0;
/// A bar with room for fewer columns stays blank.
const FEWEST_COLUMNS: usize = 3;
/// The room at the right of the header for the controls, or for the legend.
const CONTROLS: f64 = 340.0;

/// One frame.
pub(super) struct Bar {
    pub name: String,
    /// The second line of its tooltip.
    pub detail: String,
    pub depth: usize,
    /// Its width, in the same unit as the root's.
    pub extent: u64,
    pub fill: Colour,
    /// A fraction at its right end that has another colour.
    pub part: Option<(f64, Colour)>,
}

pub(super) struct Picture<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
    pub legend: &'a [(&'a str, Colour)],
    /// The root is at the top.
    pub inverted: bool,
    /// One root, and each bar followed by those that rest on it.
    pub bars: Vec<Bar>,
}

impl Picture<'_> {
    pub fn write(&self, mut output: impl Write) -> io::Result<()> {
        let rows = self.bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(1);
        let (span, height) = (WIDTH - 2.0 * MARGIN, HEADER + rows as f64 * ROW + FOOTER);
        svg::begin(WIDTH, height, FONT_SIZE, &mut output)?;
        writeln!(output, "<style>{}</style>", include_str!("flame.css"))?;
        self.write_header(&mut output)?;
        writeln!(output, r#"<text id="status" x="{MARGIN}" y="{}"/>"#, height - MARGIN)?;
        writeln!(
            output,
            r#"<g id="frames" data-left="{MARGIN}" data-span="{span}" data-padding="{PADDING}" data-advance="{:.2}" data-fewest="{FEWEST_COLUMNS}">"#,
            FONT_SIZE * ADVANCE
        )?;
        let whole = self.bars[0].extent.max(1) as f64;
        // Where the next bar of each depth starts, as a fraction of the root.
        let mut starts = vec![0.0; rows + 1];
        for bar in &self.bars {
            let (start, size) = (starts[bar.depth], bar.extent as f64 / whole);
            (starts[bar.depth], starts[bar.depth + 1]) = (start + size, start);
            let row = if self.inverted { bar.depth } else { rows - 1 - bar.depth };
            let (x, y, width) = (MARGIN + start * span, HEADER + row as f64 * ROW, size * span);
            write!(
                output,
                r#"<g data-at="{start:.7} {size:.7} {}" transform="translate({x:.2} {y})">"#,
                bar.depth
            )?;
            write_bar(bar, width, &mut output)?;
            writeln!(output, "</g>")?;
        }
        writeln!(output, "</g>\n<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("flame.js"))
    }

    fn write_header(&self, output: &mut impl Write) -> io::Result<()> {
        let fit =
            |text, size: f64| escape(&keep_start(text, ((WIDTH - CONTROLS) / (size * ADVANCE)) as usize));
        let (title, subtitle) = (fit(self.title, TITLE_SIZE), fit(self.subtitle, FONT_SIZE));
        writeln!(
            output,
            r#"<text x="{MARGIN}" y="24" font-size="{TITLE_SIZE}" font-weight="bold">{title}</text>"#
        )?;
        writeln!(output, r#"<text x="{MARGIN}" y="43">{subtitle}</text>"#)?;
        let mut right = WIDTH - MARGIN;
        writeln!(output, r#"<text id="search" class="control" x="{right}" y="24"/>"#)?;
        for (name, colour) in self.legend.iter().rev() {
            right -= text_width(name, FONT_SIZE);
            writeln!(output, r#"<text x="{right:.0}" y="43">{name}</text>"#)?;
            writeln!(
                output,
                r#"<rect x="{:.0}" y="33" width="12" height="12" fill="{colour}"/>"#,
                right - ROW
            )?;
            right -= 2.0 * ROW;
        }
        Ok(())
    }
}

fn write_bar(bar: &Bar, width: f64, output: &mut impl Write) -> io::Result<()> {
    let height = ROW - 1.0;
    write!(
        output,
        "<title>{}\n{}</title>",
        escape(&shorten(&bar.name, TOOLTIP_COLUMNS)),
        escape(&bar.detail)
    )?;
    write!(output, r#"<rect width="{width:.2}" height="{height}" fill="{}"/>"#, bar.fill)?;
    if let Some((fraction, colour)) = bar.part {
        let (x, width) = (width * (1.0 - fraction), width * fraction);
        write!(
            output,
            r#"<rect data-part="{fraction:.4}" x="{x:.2}" width="{width:.2}" height="{height}" fill="{colour}"/>"#
        )?;
    }
    let columns = ((width - 2.0 * PADDING) / (FONT_SIZE * ADVANCE)) as usize;
    let label = if columns < FEWEST_COLUMNS { String::new() } else { escape(&shorten(&bar.name, columns)) };
    write!(output, r#"<text x="{PADDING}" y="12">{label}</text>"#)
}
