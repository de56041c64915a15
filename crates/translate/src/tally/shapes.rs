//! What each logged path looks like, in a table that threads read while the translator adds to it.
//!
//! A *path* runs from the start of a trace to the end of one of its blocks, and has that block's counter. It
//! passes every branch on its way, and takes the one at its end.

use std::ops::AddAssign;
use std::ptr::NonNull;

use super::MAX_COUNTERS;
use super::books::TRACED_PAIRS;
use super::costs::Costs;
use crate::board::{Access, Block, Ending};
use crate::process::OrStop;
use crate::sys::{self, READ_WRITE};

/// Far from the guest's memory, like the slots.
const HINT: u64 = 0x69f0_0000_0000;
/// In one trace. Each further block saves a jump if it runs, and is translated in vain if it does not.
pub const MAX_BRANCHES: usize = 6;

/// The instructions, reads, writes and branches of at most one buffer of paths, packed so that they add as one.
#[derive(Clone, Copy, Default)]
pub struct Work(u64);

impl Work {
    /// Where each part begins. A word of the buffer stands for one access, or for a trace full of branches.
    const SHIFTS: [u32; 5] = [0, 22, 35, 48, u64::BITS];

    fn new(parts: [usize; 4]) -> Self {
        Self(parts.into_iter().zip(Self::SHIFTS).map(|(part, shift)| (part as u64) << shift).sum())
    }

    /// The costs of doing it so many times.
    #[inline(always)]
    pub fn costs(self, times: u64) -> Costs<TRACED_PAIRS> {
        let part = |index: usize| {
            times * ((self.0 >> Self::SHIFTS[index]) % (1 << (Self::SHIFTS[index + 1] - Self::SHIFTS[index])))
        };
        Costs::of(0, [part(0), 0, part(1), part(2), part(3)])
    }
}

impl AddAssign for Work {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

/// An [`Access`] whose instruction is counted from the start of the path, with what the data cache needs.
#[derive(Clone, Copy)]
pub struct Probe {
    /// What is added to the logged value to give its address.
    pub offset: i64,
    /// It stays within a line if it starts less than this far into it.
    pub room: u64,
    pub access: Access,
}

/// A path, with all that each of its runs needs in one line of the host's cache.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Shape {
    pub work: Work,
    pub start: u64,
    /// The address after its last instruction.
    pub end: u64,
    pub probes: &'static [Probe],
    /// The low bits of the address after each branch that it passes.
    passed: [u16; MAX_BRANCHES],
    branches: u8,
    pub ending: Ending,
    /// The words that its event has before its last block runs.
    pub words_before: u16,
    code: &'static Code,
}

/// What only a miss needs.
struct Code {
    /// The number of the first instruction among all blocks'.
    first: u32,
    lengths: Vec<u8>,
}

impl Shape {
    /// The path that has no block yet, and whose first instruction will have the number `first`.
    pub fn at(start: u64, first: u32) -> Self {
        let (work, probes, passed, branches, words_before) = Default::default();
        let code = Box::leak(Box::new(Code { first, lengths: Vec::new() }));
        Self {
            work,
            start,
            end: start,
            probes,
            passed,
            branches,
            ending: Ending::Certain,
            words_before,
            code,
        }
    }

    /// This path and then `block`, for a data cache with lines of `line` bytes.
    pub fn then(mut self, block: &Block, line: u32) -> Self {
        if block.follows.is_some() {
            self.passed[usize::from(self.branches)] = self.end as u16;
            (self.branches, self.words_before) = (self.branches + 1, self.words() as u16);
        }
        let probe = |&access: &Access| Probe {
            offset: access.offset.into(),
            room: (line + 1).saturating_sub(access.bytes.into()).into(),
            access: Access { instruction: self.instructions() + access.instruction, ..access },
        };
        let probes = self.probes.iter().copied().chain(block.accesses.iter().map(probe)).collect::<Vec<_>>();
        self.of([&self.code.lengths[..], &block.lengths].concat(), probes.leak(), block.ending)
    }

    /// This path without its last instructions.
    pub fn less(self, instructions: u8) -> Self {
        let kept = self.instructions() - instructions;
        let probes = self.probes.partition_point(|probe| probe.access.instruction < kept);
        self.of(self.code.lengths[..kept.into()].to_vec(), &self.probes[..probes], Ending::Certain)
    }

    fn of(self, lengths: Vec<u8>, probes: &'static [Probe], ending: Ending) -> Self {
        let writes = probes.iter().filter(|probe| probe.access.writes).count();
        let branches = self.passed().len() + usize::from(ending != Ending::Certain);
        let work = Work::new([lengths.len(), probes.len() - writes, writes, branches]);
        let end = self.start + lengths.iter().copied().map(u64::from).sum::<u64>();
        Self { work, end, probes, ending, code: Box::leak(Box::new(Code { lengths, ..*self.code })), ..self }
    }

    fn instructions(&self) -> u8 {
        self.code.lengths.len() as u8
    }

    /// The words of its event.
    pub fn words(&self) -> usize {
        1 + self.probes.len()
    }

    #[inline(always)]
    pub fn passed(&self) -> &[u16] {
        &self.passed[..usize::from(self.branches).min(MAX_BRANCHES)]
    }

    /// The number of the instruction with this index.
    pub fn number(&self, instruction: u8) -> usize {
        self.code.first as usize + usize::from(instruction)
    }

    /// The index of the instruction that holds the byte `offset` from the start.
    pub fn instruction_at(&self, offset: u64) -> u8 {
        let ends = self.code.lengths.iter().scan(0, |end, &length| {
            *end += u64::from(length);
            Some(*end)
        });
        ends.take_while(|&end| end <= offset).count() as u8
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
