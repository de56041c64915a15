//! Writes folded stacks.

use std::io::{self, Write};

use dwell_profile::{FunctionId, Id, LocationId, MetricId, Profile, StackId, StackNode, StackTree, Table};

use crate::frame::weights::Unscaled;

/// Writes one metric, with each distinct stack once and in the order of the names.
pub fn write(profile: &Profile, metric: MetricId, mut output: impl Write) -> io::Result<()> {
    let (names, numbers) = sorted_names(profile);
    let (nodes, values) = by_name(profile, metric, &numbers);
    let (mut first_child, mut next_sibling, mut next) = (nodes.map(|_| None), nodes.map(|_| None), None);
    let mut order: Vec<_> = nodes.entries().map(|(id, node)| (node.location, id)).collect();
    order.sort_unstable();
    for &(_, id) in order.iter().rev() {
        next_sibling[id] = nodes[id].parent.map_or(&mut next, |parent| &mut first_child[parent]).replace(id);
    }
    let (mut line, mut pending) = (String::new(), Vec::from_iter(next.map(|root| (root, 0))));
    while let Some((id, prefix)) = pending.pop() {
        line.truncate(prefix);
        line.push_str(&names[nodes[id].location]);
        if values[id] > 0 {
            writeln!(output, "{line} {}", Unscaled(values[id], &profile.metrics[metric].unit))?;
        }
        line.push(';');
        pending.extend(next_sibling[id].map(|sibling| (sibling, prefix)));
        pending.extend(first_child[id].map(|child| (child, line.len())));
    }
    Ok(())
}

/// The distinct names in order, and the number of each function's.
fn sorted_names(profile: &Profile) -> (Table<LocationId, String>, Table<FunctionId, LocationId>) {
    let mut all: Vec<_> = profile.functions.entries().map(|(id, it)| (frame_name(&it.name), id)).collect();
    all.sort_unstable();
    let (mut names, mut numbers) = (Table::default(), profile.functions.map(|_| LocationId::new(0)));
    for (name, function) in all {
        if names.last() != Some(&name) {
            names.push(name);
        }
        numbers[function] = LocationId::new(names.len() - 1);
    }
    (names, numbers)
}

/// The tree in which a name's number stands for a location, and each node's own value.
fn by_name(
    profile: &Profile,
    metric: MetricId,
    numbers: &Table<FunctionId, LocationId>,
) -> (Table<StackId, StackNode>, Table<StackId, u64>) {
    let (mut tree, mut nodes) = (StackTree::default(), Table::default());
    let mut moved = Table::<StackId, StackId>::default();
    for stack in profile.stacks.iter() {
        let frames = profile.locations[stack.location].frames.iter();
        let node = frames.fold(stack.parent.map(|parent| moved[parent]), |parent, frame| {
            Some(tree.child(parent, numbers[frame.function], |node| _ = nodes.push(node)))
        });
        moved.push(node.expect("a location has a frame"));
    }
    let mut values = nodes.map(|_| 0);
    for (sample, value) in profile.samples.iter().zip(profile.samples.values(metric)) {
        values[moved[sample.stack]] += value;
    }
    (nodes, values)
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
