//! Whole stacks, sampled by the instruction count.
//!
//! Arcs cannot give a call tree or a flame graph, and every stack of a compiler would not fit in memory. So
//! the shadow stack is noted every so many instructions. The gap grows with the run, which keeps the number
//! of samples logarithmic, and varies in a fixed way, which keeps it from matching a loop and runs repeatable.

use rustc_hash::FxHashMap;

use super::calls::Frame;

const MAX_NODES: usize = 1 << 22;
const SHORTEST_GAP: u64 = 2000;
/// The gap is about this part of the instructions so far.
const GAP_DIVISOR: u64 = 4096;
/// 2⁶⁴ divided by the golden ratio, which spreads consecutive numbers evenly.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// One stack in the prefix tree of a thread's samples. Node 0 is the empty stack.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Node {
    /// The stack of the caller.
    pub parent: u32,
    /// The arc from there.
    pub arc: u32,
    /// How many samples were of exactly this stack.
    pub observations: u64,
    /// The instructions that they stand for.
    pub instructions: u64,
}

/// The node of each parent and arc.
pub type Index = FxHashMap<(u32, u32), u32>;

#[repr(C)]
pub struct Samples {
    /// The instruction count at the last sample.
    covered: u64,
    due: u64,
    /// The highest node in use.
    last: usize,
    nodes: [Node; MAX_NODES],
}

impl Samples {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes[..=self.last % MAX_NODES]
    }

    /// The instruction count after which the next sample is due.
    #[inline(always)]
    pub fn due(&self) -> u64 {
        self.due
    }

    /// Gives `stack` the samples that have fallen due.
    #[cold]
    pub fn take<const P: usize>(&mut self, instructions: u64, stack: &mut [Frame<P>], index: &mut Index) {
        let node = self.node_of(stack, index);
        while instructions > self.due {
            self.credit(node, self.due);
            let gap = SHORTEST_GAP.max(self.due / GAP_DIVISOR);
            self.due = self.due.saturating_add(gap / 2 + ((self.due + 1).wrapping_mul(SCATTER) >> 16) % gap);
        }
    }

    /// Gives `stack` the instructions since the last sample, so that the samples add up to the total.
    pub fn take_last<const P: usize>(
        &mut self,
        instructions: u64,
        stack: &mut [Frame<P>],
        index: &mut Index,
    ) {
        let node = self.node_of(stack, index);
        self.credit(node, instructions);
    }

    fn credit(&mut self, node: usize, up_to: u64) {
        let weight = up_to.saturating_sub(std::mem::replace(&mut self.covered, up_to));
        self.nodes[node].instructions += weight;
        self.nodes[node].observations += u64::from(weight > 0);
    }

    /// Finds or adds the nodes of the frames that are new since the last sample. A full tree cuts the stack.
    fn node_of<const P: usize>(&mut self, stack: &mut [Frame<P>], index: &mut Index) -> usize {
        let known = stack.iter().rposition(|frame| frame.node != 0);
        let mut parent = known.map_or(0, |known| stack[known].node as u32);
        for frame in &mut stack[known.map_or(0, |known| known + 1)..] {
            let arc = frame.entry.arc;
            parent = match index.get(&(parent, arc)) {
                Some(&node) => node,
                None if self.last + 1 >= MAX_NODES => break,
                None => {
                    self.last += 1;
                    self.nodes[self.last] = Node { parent, arc, observations: 0, instructions: 0 };
                    *index.entry((parent, arc)).or_insert(self.last as u32)
                }
            };
            frame.node = parent.into();
        }
        parent as usize % MAX_NODES
    }
}
