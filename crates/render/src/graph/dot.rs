//! The call graph in Graphviz's language.

use std::io::{self, Write};

use dwell_analysis::Measure;
use dwell_analysis::graph::CallGraph;

use super::{EdgeLook, NodeLook, caption};
use crate::svg::escape;

/// Writes the graph as DOT.
pub fn dot(measure: &Measure, graph: &CallGraph, mut output: impl Write) -> io::Result<()> {
    writeln!(output, "digraph dwell {{")?;
    let title = quoted(&caption(measure, graph));
    writeln!(output, "  graph [fontname=monospace, labelloc=t, nodesep=0.2, ranksep=0.3, label={title}];")?;
    writeln!(output, r#"  node [fontname=monospace, fontsize=11, shape=box, style="filled,rounded"];"#)?;
    writeln!(output, "  edge [fontname=monospace, fontsize=10];")?;
    for (index, node) in graph.nodes.iter().enumerate() {
        let NodeLook { name, figures, tooltip, fill, border, border_width } = NodeLook::new(measure, node);
        // Graphviz reads escapes in a tooltip twice, so that a doubled backslash would still be one.
        let (label, tooltip) =
            (quoted(&[name, figures].concat()), quoted(&tooltip.map(|line| line.replace('\\', "∖"))));
        writeln!(
            output,
            r#"  n{index} [label={label}, tooltip={tooltip}, fillcolor="{fill}", color="{border}", penwidth={border_width:.1}];"#
        )?;
    }
    for edge in &graph.edges {
        let EdgeLook { label, share, colour, thickness } = EdgeLook::new(measure, edge);
        // Graphviz sets a label against the middle of its line, however thick that is.
        let label: Vec<_> = label.iter().map(|line| format!("  {line}")).collect();
        let (label, style) = (quoted(&label), if edge.direct { "solid" } else { "dashed" });
        writeln!(
            output,
            r#"  n{} -> n{} [label={label}, color="{colour}", penwidth={thickness:.1}, weight={:.0}, style={style}];"#,
            edge.from,
            edge.to,
            1.0 + 100.0 * share
        )?;
    }
    writeln!(output, "}}")
}

/// Lines as one string. Graphviz expands both backslash escapes and XML entities in it.
fn quoted(lines: &[String]) -> String {
    let plain = |line: &String| escape(line).replace("&lt;", "<").replace("&gt;", ">").replace('\\', r"\\");
    format!("\"{}\"", lines.iter().map(plain).collect::<Vec<_>>().join(r"\n"))
}
