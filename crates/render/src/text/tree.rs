//! `dwell tree`.

use std::io::{self, Write};

use dwell_analysis::Measure;
use dwell_analysis::names::without_parameters;
use dwell_analysis::tree::{CallTree, Chain, Label, Node};
use unicode_width::UnicodeWidthStr;

use super::{DIM, heading, share_cell};
use crate::names::shorten;
use crate::numbers::quantity;

/// The columns that one level of the tree takes.
const INDENT: usize = 2;
/// The guide lines leave at least this many columns to the names.
const NARROWEST_NAMES: usize = 36;
/// The columns that the last name of a chain leaves to the first.
const LEAST_HEAD: usize = 16;

/// Writes a call tree, one straight chain a line.
pub fn tree(measure: &Measure, tree: &CallTree, width: usize, output: &mut impl Write) -> io::Result<()> {
    writeln!(output, "{}\n", heading(measure.metric(), measure.total))?;
    let chains = tree.chains();
    let amount =
        |chain: &Chain| quantity(tree.nodes[chain.nodes.start].inclusive.value, &measure.metric().unit);
    let amounts = chains.iter().map(|chain| amount(chain).width()).fold("total".len(), usize::max);
    let (title, arrow) =
        if tree.inverted { ("function ← caller", " ← ") } else { ("function → callee", " → ") };
    writeln!(output, "{DIM} share  {:>amounts$}    self  {title}{DIM:#}", "total")?;
    let room = width.saturating_sub(amounts + "100.0%    100.0%  ".len());
    for (chain, guide) in chains.iter().zip(guides(&chains, room.saturating_sub(NARROWEST_NAMES) / INDENT)) {
        let nodes = &tree.nodes[chain.nodes.clone()];
        let (share, heat) = share_cell(nodes[0].inclusive, measure.total);
        let (own, own_heat) = share_cell(nodes.iter().map(|node| node.own).sum(), measure.total);
        let names = chain_names(measure, nodes, arrow, room.saturating_sub(guide.width()));
        let style = if matches!(nodes[0].label, Label::Function(_)) { anstyle::Style::new() } else { DIM };
        write!(
            output,
            "{heat}{share:>6}{heat:#}  {:>amounts$}  {own_heat}{own:>6}{own_heat:#}  ",
            amount(chain)
        )?;
        writeln!(output, "{DIM}{guide}{DIM:#}{style}{names}{style:#}")?;
    }
    Ok(())
}

/// The lines that lead to each chain. Past `levels`, the outer ones give way to the depth as a number.
fn guides(chains: &[Chain], levels: usize) -> Vec<String> {
    // Whether a sibling follows, for each level above the current line. It is known when reading upwards.
    let mut followed = Vec::new();
    let guide = |chain: &Chain| {
        followed.resize(chain.depth + 1, false);
        let hidden = if chain.depth > levels.max(3) { chain.depth + 2 - levels.max(3) } else { 0 };
        let mut guide = if hidden > 0 { format!("{:<4}", chain.depth) } else { String::new() };
        guide.extend((hidden + 1..=chain.depth).map(|level| match (level == chain.depth, followed[level]) {
            (true, true) => "├ ",
            (true, false) => "└ ",
            (false, true) => "│ ",
            (false, false) => "  ",
        }));
        followed[chain.depth] = true;
        guide
    };
    let mut guides: Vec<_> = chains.iter().rev().map(guide).collect();
    guides.reverse();
    guides
}

/// The names along a chain. If they do not fit, the last matters most, then the first.
fn chain_names(measure: &Measure, nodes: &[Node], arrow: &str, width: usize) -> String {
    let name = |node: &Node, width: usize| {
        let mark = if node.recursive { " ↻" } else { "" };
        let name = node.label.name(measure.profile);
        let name = if nodes.len() > 1 { without_parameters(&name) } else { &name };
        shorten(name, width.saturating_sub(mark.width())) + mark
    };
    let [first, middle @ .., last] = nodes else { return name(&nodes[0], width) };
    let whole = nodes.iter().map(|node| name(node, width)).collect::<Vec<_>>().join(arrow);
    if whole.width() <= width {
        return whole;
    }
    let skipped =
        |count: usize| if count == 0 { arrow.to_owned() } else { format!("{arrow}({count}){arrow}") };
    let room = width.saturating_sub(skipped(middle.len()).width());
    let mut tail = name(last, room.saturating_sub(name(first, LEAST_HEAD).width()));
    if tail.width() < name(last, width).width() && room < 4 * LEAST_HEAD {
        let count = format!("({}){arrow}", middle.len() + 1);
        return format!("{count}{}", name(last, width.saturating_sub(count.width())));
    }
    let head = name(first, room.saturating_sub(tail.width()));
    let mut left_out = middle.len();
    for node in middle.iter().rev() {
        let longer = format!("{}{arrow}{tail}", name(node, width / 3));
        if head.width() + longer.width() > room {
            break;
        }
        (tail, left_out) = (longer, left_out - 1);
    }
    format!("{head}{}{tail}", skipped(left_out))
}
