//! `dwell tree --json`.

use std::io::{self, Write};

use dwell_analysis::tree::{CallTree, Label};
use dwell_analysis::{Gap, Measure};
use serde::Serialize;

use super::{Head, JsonRow};

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: Head<'a>,
    inverted: bool,
    rows: Vec<Node<'a>>,
}

/// Nodes are listed flat, since many parsers refuse deep nesting.
#[derive(Serialize)]
struct Node<'a> {
    #[serde(flatten)]
    row: JsonRow<'a>,
    depth: usize,
    waiting: u64,
    recursive: bool,
    summed: bool,
}

/// Writes a call tree as one line of JSON.
pub fn tree(measure: &Measure, tree: &CallTree, gaps: &[Gap], output: impl Write) -> io::Result<()> {
    let rows: Vec<_> = tree.nodes.iter().map(|node| node.row(measure)).collect();
    let nodes = tree.nodes.iter().zip(&rows).map(|(node, row)| Node {
        row: row.into(),
        depth: node.depth,
        waiting: node.waiting,
        recursive: node.recursive,
        summed: !matches!(node.label, Label::Function(_)),
    });
    super::write(
        &Document { head: Head::new(measure, gaps), inverted: tree.inverted, rows: nodes.collect() },
        output,
    )
}
