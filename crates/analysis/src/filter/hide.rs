//! Takes functions off the stacks, and leaves their cost with their callers.

use dwell_profile::{Frame, Function, FunctionId, Location, Profile, StackId, StackTree, Table, marker};

pub(super) fn hide(profile: &mut Profile, hidden: &Table<FunctionId, bool>) {
    let visible =
        profile.locations.map(|location| location.frames.iter().any(|frame| !hidden[frame.function]));
    for (location, _) in profile.locations.iter_mut().zip(visible.iter()).filter(|(_, visible)| **visible) {
        location.frames.retain(|frame| !hidden[frame.function]);
    }
    let function =
        profile.functions.push(Function { name: marker::HIDDEN.to_owned(), ..Function::default() });
    let frames = vec![Frame { function, file: None, line: 0 }];
    let nothing_left = profile.locations.push(Location { module: None, address: 0, frames });

    let (mut tree, old) = (StackTree::default(), std::mem::take(&mut profile.stacks));
    let mut child = |parent, location| tree.child(parent, location, |node| _ = profile.stacks.push(node));
    let mut moved = Table::<StackId, Option<StackId>>::default();
    for node in old.iter() {
        let parent = node.parent.and_then(|parent| moved[parent]);
        moved.push(if visible[node.location] { Some(child(parent, node.location)) } else { parent });
    }
    let holders = profile.memory.iter_mut().flat_map(|snapshot| &mut snapshot.live).map(|(stack, _)| stack);
    for stack in profile.samples.stacks_mut().iter_mut().chain(holders) {
        *stack = moved[*stack].unwrap_or_else(|| child(None, nothing_left));
    }
}
