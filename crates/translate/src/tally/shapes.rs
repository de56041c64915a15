//! What each counter's block looks like, in a table that threads read while the translator adds to it.

use std::ptr::NonNull;

use super::MAX_COUNTERS;
use crate::board::{Access, Block, Ending};
use crate::process::OrStop;
use crate::sys::{self, READ_WRITE};

/// Far from the guest's memory, like the slots.
const HINT: u64 = 0x69f0_0000_0000;
const NO_COUNTER: u32 = u32::MAX;

/// A [`Block`] as it lies in this process, with the sums that each of its runs needs.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Shape {
    pub address: u64,
    pub lengths: &'static [u8],
    pub accesses: &'static [Access],
    /// The number of its first instruction among all blocks'.
    pub first_instruction: u32,
    pub follows: u32,
    pub bytes: u16,
    pub reads: u8,
    pub writes: u8,
    pub ending: Ending,
}

impl Shape {
    /// The shape of a counter that counts no instructions.
    pub const EMPTY: Self = Self {
        address: 0,
        lengths: &[],
        accesses: &[],
        first_instruction: 0,
        follows: NO_COUNTER,
        bytes: 0,
        reads: 0,
        writes: 0,
        ending: Ending::Certain,
    };

    pub fn new(block: Block, address: u64, first_instruction: u32) -> Self {
        let (follows, ending) = (block.follows.unwrap_or(NO_COUNTER), block.ending);
        Self { address, first_instruction, follows, ending, ..Self::EMPTY }
            .of(block.lengths.leak(), block.accesses.leak())
    }

    /// The shape of its first instructions.
    pub fn prefix(&self, instructions: u8) -> Self {
        let accesses = self.accesses.partition_point(|access| access.instruction < instructions);
        Self { ending: Ending::Certain, ..*self }
            .of(&self.lengths[..instructions.into()], &self.accesses[..accesses])
    }

    fn of(self, lengths: &'static [u8], accesses: &'static [Access]) -> Self {
        let writes = accesses.iter().filter(|access| access.writes).count() as u8;
        let bytes = lengths.iter().copied().map(u16::from).sum();
        Self { lengths, accesses, bytes, reads: accesses.len() as u8 - writes, writes, ..self }
    }

    #[inline]
    pub fn instructions(&self) -> u8 {
        self.lengths.len() as u8
    }

    /// The index of the instruction that holds `address`, or of the first if that lies before the block.
    pub fn instruction_at(&self, address: u64) -> u8 {
        let ends = self.lengths.iter().scan(self.address, |end, &length| {
            *end += u64::from(length);
            Some(*end)
        });
        ends.take_while(|&end| end <= address).count() as u8
    }
}

/// The shapes by counter. An entry is set once, before any code that names its counter can run.
#[derive(Clone, Copy)]
pub struct Shapes(NonNull<Shape>);

// SAFETY: entries never move or change once they can be read.
unsafe impl Send for Shapes {}

impl Shapes {
    pub fn new() -> Self {
        let start = sys::reserve(HINT, (MAX_COUNTERS * size_of::<Shape>()) as u64, READ_WRITE)
            .or_stop("reserve memory");
        Self(NonNull::new(start as *mut Shape).expect("a mapping is never at 0"))
    }

    /// Sets the shape of a new counter.
    pub fn set(self, counter: u32, shape: Shape) {
        // SAFETY: the index is within the mapping, and nothing reads the entry of a new counter.
        unsafe { self.0.add(counter as usize % MAX_COUNTERS).write(shape) }
    }

    /// The shape of a counter that translated code names.
    #[inline(always)]
    pub fn get(self, counter: u32) -> &'static Shape {
        // SAFETY: the index is within the mapping, and the entry was set before that code was published.
        unsafe { self.0.add(counter as usize % MAX_COUNTERS).as_ref() }
    }
}
