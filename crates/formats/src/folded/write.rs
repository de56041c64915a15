//! Writes folded stacks.

use std::io::{self, Write};

use dwell_profile::{FunctionId, Id, MetricId, Profile, StackId, Table};
use rustc_hash::FxHashMap;

use crate::frame::weights::Unscaled;

/// A node in the tree of stacks by name. Stacks that differ only in addresses share one.
#[derive(Default)]
struct Node<'p> {
    name: &'p str,
    value: u64,
    children: Vec<usize>,
}

/// Writes one metric, with each distinct stack once and in the order of the names.
pub fn write(profile: &Profile, metric: MetricId, mut output: impl Write) -> io::Result<()> {
    let names = profile.functions.map(|function| frame_name(&function.name));
    let mut nodes = vec![Node::default()];
    let mut numbers = FxHashMap::<&str, usize>::default();
    let names = names.entries().map(|(id, name)| (*numbers.entry(name).or_insert(id.index()), name));
    let names: Table<FunctionId, _> = names.collect();
    let mut children = FxHashMap::default();
    let mut node_of = Table::<StackId, usize>::default();
    for stack in profile.stacks.iter() {
        let mut node = stack.parent.map_or(0, |parent| node_of[parent]);
        for frame in &profile.locations[stack.location].frames {
            let (number, name) = names[frame.function];
            node = *children.entry((node, number)).or_insert_with(|| {
                let child = nodes.len();
                nodes[node].children.push(child);
                nodes.push(Node { name, ..Node::default() });
                child
            });
        }
        node_of.push(node);
    }
    for (sample, value) in profile.samples.iter().zip(profile.samples.values(metric)) {
        nodes[node_of[sample.stack]].value += value;
    }

    let mut line = String::new();
    let mut pending = vec![(0, 0)];
    while let Some((node, prefix)) = pending.pop() {
        line.truncate(prefix);
        line.push_str(nodes[node].name);
        if nodes[node].value > 0 {
            writeln!(output, "{line} {}", Unscaled(nodes[node].value, &profile.metrics[metric].unit))?;
        }
        if node != 0 {
            line.push(';');
        }
        let mut children = std::mem::take(&mut nodes[node].children);
        children.sort_unstable_by_key(|&child| nodes[child].name);
        pending.extend(children.into_iter().rev().map(|child| (child, line.len())));
    }
    Ok(())
}

/// The format has no escapes, so characters that would end a frame or a line are replaced.
fn frame_name(name: &str) -> String {
    let replace = |character: char| match character {
        ';' => ':',
        control if control.is_control() => ' ',
        other => other,
    };
    name.chars().map(replace).collect()
}
