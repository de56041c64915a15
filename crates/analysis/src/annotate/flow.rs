//! Jumps, basic blocks and loops.

use std::collections::BTreeMap;
use std::ops::Range;

use dwell_profile::{Code, Flow};

use super::{Entry, Part, entry_at};
use crate::Weight;

/// A backward jump over more blocks than this is not examined, which keeps huge functions quick.
const LONGEST_LOOP: usize = 4096;

/// Instructions that are entered only at the first and left only after the last, calls aside.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// Its entries.
    pub entries: Range<usize>,
    /// Their self cost.
    pub own: Weight,
}

/// Blocks that lead from the target of a backward jump to that jump.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// From the first entry to the last jump back.
    pub entries: Range<usize>,
    /// The self cost of the blocks in that range which are on the way.
    pub own: Weight,
}

/// Finds where the entries from `first` on, which are those of `code`, jump and what they call.
pub(super) fn link(entries: &mut [Entry], first: usize, code: &Code, name: &str) {
    let names: BTreeMap<_, _> =
        code.targets.iter().map(|target| (target.address, target.name.as_str())).collect();
    for index in first..entries.len() {
        let instruction = &entries[index].instruction;
        let address = instruction.target.or(instruction.reference).filter(|_| instruction.flow != Flow::Next);
        let inside = instruction.target.and_then(|target| entry_at(&entries[first..], target));
        if instruction.flow != Flow::Call && inside.is_some() {
            entries[index].jumps_to = inside.map(|inside| first + inside);
        } else if let Some(address) = address {
            let callee = names.get(&address).copied().or((address == code.start).then_some(name));
            entries[index].callee = callee.map(str::to_owned);
        }
    }
}

pub(super) fn blocks(entries: &[Entry], parts: &[Part]) -> Vec<Block> {
    let mut starts: Vec<_> = parts.iter().map(|part| part.entries.start).chain([entries.len()]).collect();
    for (index, entry) in entries.iter().enumerate() {
        starts.extend(entry.jumps_to);
        starts.extend((!matches!(entry.instruction.flow, Flow::Next | Flow::Call)).then_some(index + 1));
    }
    starts.sort_unstable();
    starts.dedup();
    let block = |range: Range<usize>| Block {
        own: entries[range.clone()].iter().map(|entry| entry.own).sum(),
        entries: range,
    };
    starts.windows(2).map(|pair| block(pair[0]..pair[1])).collect()
}

/// Compilers also jump back to share an ending, so a jump makes a loop only if its target leads to it.
pub(super) fn loops(entries: &[Entry], blocks: &[Block]) -> Vec<Loop> {
    let successors = |(index, block): (usize, &Block)| {
        let last = &entries[block.entries.end - 1];
        let falls = matches!(last.instruction.flow, Flow::Next | Flow::Call | Flow::Branch);
        let jumps = last.jumps_to.map(|entry| blocks.partition_point(|block| block.entries.end <= entry));
        [falls.then_some(index + 1), jumps]
    };
    let successors: Vec<_> = blocks.iter().enumerate().map(successors).collect();
    let mut by_head = BTreeMap::new();
    for (latch, [_, jumps]) in successors.iter().enumerate() {
        let Some(head) = jumps.filter(|&head| head <= latch && latch - head < LONGEST_LOOP) else { continue };
        let onward = |block: usize| {
            let ahead =
                successors[block].into_iter().flatten().filter(move |&next| block < next && next <= latch);
            ahead.map(|next| next - head)
        };
        let mut on_way = vec![false; latch - head + 1];
        on_way[0] = true;
        for block in head..latch {
            if on_way[block - head] {
                onward(block).for_each(|next| on_way[next] = true);
            }
        }
        if !on_way[latch - head] {
            continue;
        }
        // An inner loop's last block leads on through its backward jump, which was seen to be on the way.
        for block in (head..latch).rev() {
            let turns_back = successors[block][1].is_some_and(|next| (head..=block).contains(&next));
            on_way[block - head] &= turns_back || onward(block).any(|next| on_way[next]);
        }
        let own = (head..=latch).filter(|block| on_way[block - head]).map(|block| blocks[block].own).sum();
        by_head.insert(head, Loop { entries: blocks[head].entries.start..blocks[latch].entries.end, own });
    }
    by_head.into_values().collect()
}
