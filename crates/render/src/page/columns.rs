//! The bulk of a page: frames, the stack tree, samples, calls and memory, as columns of LEB128 numbers.
//!
//! Inlined frames get nodes of their own, and nodes are numbered depth first. The stacks under any node
//! are then consecutive, so the page gets a node's weight from two entries of a running sum.

use std::io;

use dwell_analysis::memory::Sites;
use dwell_profile::{Id, LocationId, Profile, StackId, Table, ThreadId};

use super::code::Listings;
use super::position;

/// A browser would run out of memory on more nodes than this.
const MOST_NODES: usize = 50_000_000;

/// The stacks that have samples, with those that lead to them.
pub(super) struct Tree {
    /// Which locations are on any of them, or make a call.
    pub sampled: Table<LocationId, bool>,
    /// For each location, the position of its outermost frame among the frames of all.
    first_frames: Table<LocationId, usize>,
    nodes: Vec<Node>,
    /// For each stack that has samples, how many such stacks come before it.
    ranks: Table<StackId, usize>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// A position among the frames of all locations.
    frame: usize,
    depth: usize,
    /// The stack that ends here, if it has samples.
    stack: Option<StackId>,
}

impl Tree {
    pub fn new(profile: &Profile) -> io::Result<Self> {
        let stacks = &profile.stacks;
        let mut has_samples = stacks.map(|_| false);
        profile.samples.iter().for_each(|sample| has_samples[sample.stack] = true);
        profile.memory.iter().flat_map(|it| &it.live).for_each(|&(stack, _)| has_samples[stack] = true);
        let (mut sizes, mut count) = (stacks.map(|_| 0), 0);
        for (id, node) in stacks.entries().rev() {
            if has_samples[id] || sizes[id] > 0 {
                sizes[id] += profile.leaf(id).frames.len();
                let size = sizes[id];
                *node.parent.map_or(&mut count, |parent| &mut sizes[parent]) += size;
            }
        }
        if count > MOST_NODES {
            return Err(io::Error::other(
                "the profile is too large for a page; narrow it with --from and --to",
            ));
        }
        let mut frames = 0;
        let first_frames = profile.locations.map(|location| {
            frames += location.frames.len();
            frames - location.frames.len()
        });
        let (mut sampled, mut nodes) = (profile.locations.map(|_| false), vec![Node::default(); count]);
        // The position and the depth of each stack's next child.
        let (mut next, mut next_root) = (stacks.map(|_| (0, 0)), (0, 0));
        for (id, node) in stacks.entries().filter(|&(id, _)| sizes[id] > 0) {
            let slot = node.parent.map_or(&mut next_root, |parent| &mut next[parent]);
            let ((start, depth), length) = (*slot, profile.leaf(id).frames.len());
            slot.0 += sizes[id];
            for (index, slot) in nodes[start..start + length].iter_mut().enumerate() {
                let stack = (has_samples[id] && index + 1 == length).then_some(id);
                *slot = Node { frame: first_frames[node.location] + index, depth: depth + index, stack };
            }
            next[id] = (start + length, depth + length);
            sampled[node.location] = true;
        }
        profile.arcs.iter().for_each(|arc| sampled[arc.caller] = true);
        let mut ranks = stacks.map(|_| 0);
        nodes.iter().filter_map(|node| node.stack).enumerate().for_each(|(rank, id)| ranks[id] = rank);
        Ok(Self { sampled, first_frames, nodes, ranks })
    }
}

#[derive(Default)]
struct Columns(Vec<u8>);

impl Columns {
    fn number(&mut self, mut value: u64) {
        const MORE: u8 = 0x80;
        while value >= MORE.into() {
            self.0.push(value as u8 | MORE);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    /// Appends how many items there are, and a number for each.
    fn column<T>(&mut self, items: &[T], mut value: impl FnMut(&T) -> u64) {
        self.number(items.len() as u64);
        items.iter().for_each(|item| self.number(value(item)));
    }
}

/// The columns, in the order in which `page/data.js` reads them.
pub(super) fn encode(profile: &Profile, tree: &Tree, listings: &Listings) -> Vec<u8> {
    let mut output = Columns::default();
    let frames: Vec<_> = (profile.locations.entries())
        .flat_map(|(id, location)| {
            location.frames.iter().enumerate().map(move |(depth, frame)| (id, depth, frame))
        })
        .collect();
    output.column(&frames, |(_, _, frame)| frame.function.index() as u64);
    output.column(&frames, |(_, _, frame)| (position(frame.file) + 1) as u64);
    output.column(&frames, |(_, _, frame)| frame.line.into());
    output.column(&frames, |&(id, ..)| (position(profile.locations[id].module) + 1) as u64);
    output.column(&frames, |&(_, depth, _)| (depth > 0).into());
    output.column(&frames, |&(id, ..)| listings.instructions[id].map_or(0, |index| index as u64 + 1));

    output.column(&tree.nodes, |node| node.frame as u64);
    // How far the walk climbs before each node, and in the lowest bit whether a sampled stack ends there.
    let mut below = 0;
    output.column(&tree.nodes, |node| {
        let climb = std::mem::replace(&mut below, node.depth + 1) - node.depth;
        (climb as u64) << 1 | u64::from(node.stack.is_some())
    });

    let mut samples: Vec<_> = profile.samples.iter().enumerate().collect();
    samples.sort_by_key(|(_, sample)| (sample.thread, sample.time));
    let mut counts = profile.threads.map(|_| 0);
    samples.iter().for_each(|(_, sample)| counts[sample.thread] += 1);
    output.column(&counts, |&count| count);
    output.column(&samples, |(_, sample)| tree.ranks[sample.stack] as u64);
    output.column(&samples, |(_, sample)| sample.state.index() as u64);
    output.column(&samples, |(_, sample)| sample.observations.into());
    let mut times = profile.threads.map(|_| 0);
    output.column(&samples, |(_, sample)| {
        sample.time - std::mem::replace(&mut times[sample.thread], sample.time)
    });
    for values in profile.metrics.ids().map(|metric| profile.samples.values(metric)) {
        output.column(&samples, |&(index, _)| values[index]);
    }
    encode_calls(profile, tree, listings, &mut output);
    encode_memory(profile, tree, &mut output);
    output.0
}

fn encode_calls(profile: &Profile, tree: &Tree, listings: &Listings, output: &mut Columns) {
    let Profile { arcs, totals, .. } = profile;
    let thread = |thread: Option<ThreadId>| (position(thread) + 1) as u64;
    let innermost = |id: LocationId| tree.first_frames[id] + profile.locations[id].frames.len() - 1;
    output.column(arcs, |arc| innermost(arc.caller) as u64);
    output.column(arcs, |arc| arc.callee.index() as u64);
    output.column(arcs, |arc| thread(arc.thread));
    output.column(arcs, |arc| arc.calls);
    (0..profile.metrics.len()).for_each(|metric| output.column(arcs, |arc| arc.values[metric]));
    output.column(totals, |total| total.function.index() as u64);
    output.column(totals, |total| thread(total.thread));
    (0..profile.metrics.len()).for_each(|metric| output.column(totals, |total| total.values[metric]));
    output.column(&profile.cycles(), |&number| number as u64);

    let listed = profile.jumps.iter().filter_map(|jump| Some((listings.instructions[jump.from]?, jump)));
    let jumps: Vec<_> = listed.collect();
    output.column(&jumps, |&(instruction, _)| instruction as u64);
    output.column(&jumps, |(_, jump)| thread(jump.thread));
    output.column(&jumps, |(_, jump)| jump.taken);
}

fn encode_memory(profile: &Profile, tree: &Tree, output: &mut Columns) {
    let mut snapshots: Vec<_> = profile.memory.iter().collect();
    snapshots.sort_by_key(|snapshot| snapshot.time);
    output.column(&snapshots, |snapshot| snapshot.time);
    output.column(&snapshots, |snapshot| snapshot.resident);
    output.column(&snapshots, |snapshot| snapshot.mapped);
    output.column(&snapshots, |snapshot| snapshot.live.len() as u64);
    let live: Vec<_> = snapshots.iter().flat_map(|snapshot| &snapshot.live).collect();
    output.column(&live, |(stack, _)| tree.ranks[*stack] as u64);
    output.column(&live, |(_, bytes)| *bytes);
    let sites = (!snapshots.is_empty()).then(|| Sites::new(profile));
    let sites: Vec<_> = tree.nodes.iter().filter_map(|node| Some(sites.as_ref()?.of(node.stack?))).collect();
    output.column(&sites, |site| site.function.index() as u64);
}
