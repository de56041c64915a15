//! The call graph as SVG.

use std::io::{self, Write};

use dwell_analysis::Measure;
use dwell_analysis::graph::CallGraph;

use super::layout::{Layout, Link, Point, Route, Size};
use super::{EdgeLook, NodeLook, caption};
use crate::svg::{self, escape, text_width};

const FONT_SIZE: f64 = 12.0;
const LABEL_SIZE: f64 = 11.0;
const LINE_HEIGHT: f64 = 15.0;
/// From the top of a line of text to its baseline.
const ASCENT: f64 = 11.5;
/// Between a box's border and its text.
const PADDING: f64 = 8.0;
const MARGIN: f64 = 14.0;

fn text_size<'a>(lines: impl Iterator<Item = &'a String> + Clone, font_size: f64) -> Size {
    let width = lines.clone().map(|line| text_width(line, font_size)).fold(0.0, f64::max);
    Size { width, height: lines.count() as f64 * LINE_HEIGHT }
}

fn box_size(look: &NodeLook) -> Size {
    let text = text_size(look.name.iter().chain(&look.figures), FONT_SIZE);
    Size { width: text.width + 2.0 * PADDING, height: text.height + 1.5 * PADDING }
}

/// Where the graph's boxes, edges and labels go, in the order of its nodes and edges.
pub fn layout(measure: &Measure, graph: &CallGraph) -> Layout {
    let boxes: Vec<_> = graph.nodes.iter().map(|node| box_size(&NodeLook::new(measure, node))).collect();
    let links = graph.edges.iter().map(|edge| {
        let EdgeLook { label, share, thickness, .. } = EdgeLook::new(measure, edge);
        Link {
            from: edge.from,
            to: edge.to,
            weight: share,
            thickness,
            label: text_size(label.iter(), LABEL_SIZE),
        }
    });
    Layout::new(&boxes, &links.collect::<Vec<_>>())
}

/// Writes the graph as SVG.
pub fn svg(measure: &Measure, graph: &CallGraph, mut output: impl Write) -> io::Result<()> {
    let (layout, caption) = (layout(measure, graph), caption(measure, graph));
    let heading = text_size(caption.iter(), FONT_SIZE);
    let (width, top) = (layout.size.width.max(heading.width) + 2.0 * MARGIN, heading.height + 2.0 * MARGIN);
    svg::begin(width, top + layout.size.height + MARGIN, FONT_SIZE, &mut output)?;
    write_lines(&caption, Point { x: MARGIN, y: MARGIN }, "", &mut output)?;
    writeln!(output, r#"<g transform="translate({:.1} {top})">"#, (width - layout.size.width) / 2.0)?;
    // Heavy edges are drawn last, so that they lie on top.
    let mut edges: Vec<_> = graph.edges.iter().zip(&layout.routes).collect();
    edges.sort_by_key(|(edge, _)| edge.weight.value);
    for (edge, route) in edges {
        write_edge(&EdgeLook::new(measure, edge), edge.direct, route, &mut output)?;
    }
    for (node, &corner) in graph.nodes.iter().zip(&layout.boxes) {
        write_node(&NodeLook::new(measure, node), corner, &mut output)?;
    }
    writeln!(output, "</g>\n</svg>")
}

fn write_lines(lines: &[String], top: Point, attributes: &str, output: &mut impl Write) -> io::Result<()> {
    lines.iter().enumerate().try_for_each(|(index, line)| {
        let y = top.y + ASCENT + index as f64 * LINE_HEIGHT;
        writeln!(output, r#"<text x="{:.1}" y="{y:.1}"{attributes}>{}</text>"#, top.x, escape(line))
    })
}

fn write_node(look: &NodeLook, Point { x, y }: Point, output: &mut impl Write) -> io::Result<()> {
    let (Size { width, height }, NodeLook { fill, border, border_width, .. }) = (box_size(look), look);
    let [name, detail] = look.tooltip.each_ref().map(|line| escape(line));
    writeln!(output, r#"<g class="node" text-anchor="middle"><title>{name}{}{detail}</title>"#, '\n')?;
    writeln!(
        output,
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="4" fill="{fill}" stroke="{border}" stroke-width="{border_width:.1}"/>"#
    )?;
    let top = Point { x: x + width / 2.0, y: y + 0.75 * PADDING };
    write_lines(&look.name, top, r#" font-weight="bold""#, output)?;
    write_lines(&look.figures, Point { y: top.y + look.name.len() as f64 * LINE_HEIGHT, ..top }, "", output)?;
    writeln!(output, "</g>")
}

fn write_edge(look: &EdgeLook, direct: bool, route: &Route, output: &mut impl Write) -> io::Result<()> {
    let EdgeLook { colour, thickness, .. } = look;
    let spell = |points: &[Point]| {
        points.iter().map(|Point { x, y }| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
    };
    let (start, segments) = route.curve.split_at(1);
    let dashes =
        if direct { String::new() } else { format!(r#" stroke-dasharray="{:.0} 3""#, 4.0 + 2.0 * thickness) };
    writeln!(
        output,
        r#"<g class="edge" font-size="{LABEL_SIZE}"><path d="M{}C{}" fill="none" stroke="{colour}" stroke-width="{thickness:.1}"{dashes}/>"#,
        spell(start),
        spell(segments)
    )?;
    let (base, tip) = (route.curve[route.curve.len() - 1], route.tip);
    let corner =
        |side: f64| Point { x: base.x + side * (tip.y - base.y), y: base.y - side * (tip.x - base.x) };
    writeln!(output, r#"<polygon points="{}" fill="{colour}"/>"#, spell(&[tip, corner(0.5), corner(-0.5)]))?;
    write_lines(&look.label, route.label, "", output)?;
    writeln!(output, "</g>")
}
