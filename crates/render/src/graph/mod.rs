//! The call graph as a picture: laid out by dwell as SVG, or as DOT for Graphviz.

mod dot;
pub mod layout;
mod picture;

use dwell_analysis::Measure;
use dwell_analysis::graph::{CallGraph, Edge, Node};
use dwell_analysis::names::without_parameters;
use unicode_width::UnicodeWidthStr;

pub use self::dot::dot;
pub use self::picture::{layout, svg};
use crate::names::{keep_start, shorten};
use crate::numbers::{self, counted, interval, percent, quantity};
use crate::svg::{Colour, TOOLTIP_COLUMNS};

/// A name is broken into two lines of about this many columns.
const NAME_COLUMNS: usize = 28;
const TITLE_COLUMNS: usize = 80;
const THICKEST_LINE: f64 = 7.0;
const FILLS: [Colour; 4] =
    [Colour(244, 245, 247), Colour(255, 236, 170), Colour(253, 180, 110), Colour(244, 120, 100)];
const LINES: [Colour; 4] =
    [Colour(160, 166, 176), Colour(200, 160, 70), Colour(222, 110, 40), Colour(190, 30, 30)];

/// How a function is drawn.
struct NodeLook {
    name: Vec<String>,
    figures: Vec<String>,
    tooltip: [String; 2],
    fill: Colour,
    border: Colour,
    /// It grows with the self share, so that the functions which do the work stand out from their callers.
    border_width: f64,
}

/// How a call is drawn.
struct EdgeLook {
    label: Vec<String>,
    share: f64,
    colour: Colour,
    thickness: f64,
}

/// Spreads small shares over more of a scale, since most shares are small.
fn heat(share: f64) -> f64 {
    share.powf(0.6)
}

impl NodeLook {
    fn new(measure: &Measure, Node { row, .. }: &Node) -> Self {
        let (total, own) = (row.share.share, row.own.fraction_of(measure.total));
        let mut figures = vec![format!("{} total", percent(total))];
        figures.extend((row.own.value > 0).then(|| format!("{} self", percent(own))));
        figures.extend(row.calls.map(|calls| counted(calls, "call")));
        let amount = quantity(row.inclusive.value, &measure.metric().unit);
        let range =
            if measure.metric().exact { String::new() } else { format!(" ({})", interval(row.share)) };
        let detail = format!("{amount}, {}{range} {}", percent(total), row.subject.module);
        Self {
            name: name_lines(&row.subject.name),
            figures,
            tooltip: [shorten(&row.subject.name, TOOLTIP_COLUMNS), detail],
            fill: Colour::along(&FILLS, heat(total)),
            border: Colour::along(&LINES, heat(total)),
            border_width: 1.0 + 5.0 * heat(own),
        }
    }
}

impl EdgeLook {
    fn new(measure: &Measure, edge: &Edge) -> Self {
        let share = edge.weight.fraction_of(measure.total);
        let label = edge
            .measured
            .then(|| percent(share))
            .into_iter()
            .chain(edge.calls.map(|calls| format!("{}×", numbers::count(calls))));
        let thickness = 1.0 + (THICKEST_LINE - 1.0) * share.powf(0.75);
        Self { label: label.collect(), share, colour: Colour::along(&LINES, heat(share)), thickness }
    }
}

/// A name on one line, or its scope on one and the rest on another.
fn name_lines(name: &str) -> Vec<String> {
    let name = shorten(without_parameters(name), 2 * NAME_COLUMNS);
    if name.width() <= NAME_COLUMNS {
        return vec![name];
    }
    let longer_half = |&at: &usize| name[..at].width().max(name[at..].width());
    let scopes = name.match_indices("::").map(|(at, _)| at + 2);
    let words = name.match_indices(|next: char| next.is_uppercase() || next == '_').map(|(at, _)| at);
    let fits = |at: &usize| longer_half(at) <= NAME_COLUMNS * 5 / 4;
    let split = (scopes.min_by_key(longer_half).filter(fits))
        .or(words.min_by_key(longer_half).filter(fits))
        .or(name.char_indices().map(|(at, _)| at).min_by_key(longer_half));
    let (first, second) = name.split_at(split.unwrap_or(0));
    vec![first.to_owned(), second.to_owned()]
}

/// The lines above the picture.
fn caption(measure: &Measure, graph: &CallGraph) -> Vec<String> {
    let (total, basis) = numbers::total(measure.metric(), measure.total);
    let all = counted((graph.nodes.len() + graph.omitted) as u64, "function");
    let lines = [
        measure.profile.run.command.join(" "),
        format!("{total}{basis}; {} of {all}", graph.nodes.len()),
        if graph.edges.iter().all(|edge| edge.direct) {
            ""
        } else {
            "Dashed edges pass through functions left out."
        }
        .to_owned(),
    ];
    lines.iter().filter(|line| !line.is_empty()).map(|line| keep_start(line, TITLE_COLUMNS)).collect()
}
