//! The layout of a thread's slot. It is mostly address space: only the pages in use cost memory.

use super::calls::CallBooks;
use super::events::Buffer;
use crate::board::Label;

// Powers of two, so that taking an index modulo one of them is as cheap as checking it.
pub const MAX_COUNTERS: usize = 1 << 24;
pub const MAX_INSTRUCTIONS: usize = 1 << 24;
pub const MAX_ARCS: usize = 1 << 22;
pub const MAX_FUNCTIONS: usize = 1 << 20;

/// What a call can cost. The order is that of the values in an [`ArcCount`](super::ArcCount).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Instructions run.
    Instructions,
    /// Functions entered.
    Calls,
    /// Reads of data.
    Reads,
    /// Writes of data.
    Writes,
    /// Conditional and indirect branches.
    Branches,
    /// The first of the [misses](Miss), which follow in their order.
    Misses,
}

/// What can go wrong for one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// It was not in the first-level instruction cache.
    Instruction,
    /// Its data was not in the first-level data cache.
    Data,
    /// Either was not in the last-level cache.
    LastLevel,
    /// Its branch was mispredicted.
    Branch,
}

impl Miss {
    /// How many kinds there are.
    pub const KINDS: usize = 4;
}

/// How many pairs of costs each method keeps.
pub const INLINE_PAIRS: usize = (Cost::Reads as usize).div_ceil(2);
pub const TRACED_PAIRS: usize = (Cost::Misses as usize + Miss::KINDS).div_ceil(2);

/// The part that translated code writes to.
#[repr(C)]
pub struct Books {
    pub label: Label,
    /// The instructions run when translated code last exited, apart from `iterations`.
    pub total: u64,
    /// The iterations of string instructions in the events settled so far.
    pub iterations: u64,
    pub events: Buffer,
    pub counters: [u64; MAX_COUNTERS],
}

pub type Misses = [[u64; Miss::KINDS]; MAX_INSTRUCTIONS];

#[repr(C)]
pub struct InlineBooks {
    pub books: Books,
    pub calls: CallBooks<INLINE_PAIRS>,
}

#[repr(C)]
pub struct TracedBooks {
    pub books: Books,
    pub calls: CallBooks<TRACED_PAIRS>,
    /// By instruction, numbered through the blocks in the order of their definitions.
    pub misses: Misses,
}
