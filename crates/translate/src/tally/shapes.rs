//! What each counter's block looks like, in a table that threads read while the translator adds to it.

use std::ops::AddAssign;
use std::ptr::NonNull;

use super::MAX_COUNTERS;
use super::books::TRACED_PAIRS;
use super::costs::Costs;
use crate::board::{Access, Block, Ending, Geometry};
use crate::process::OrStop;
use crate::sys::{self, READ_WRITE};

/// Far from the guest's memory, like the slots.
const HINT: u64 = 0x69f0_0000_0000;
const NO_COUNTER: u32 = u32::MAX;

/// The instructions, reads, writes and branches of at most one buffer of blocks, packed so that they add as one.
#[derive(Clone, Copy, Default)]
pub struct Work(u64);

impl Work {
    /// Enough for one in each word of the buffer. Instructions take the bits that are left.
    const BITS: u32 = 14;

    fn new(instructions: usize, reads: usize, writes: usize, branches: usize) -> Self {
        Self(
            [instructions, reads, writes, branches]
                .into_iter()
                .fold(0, |work, part| work << Self::BITS | part as u64),
        )
    }

    /// The costs of doing it so many times.
    #[inline(always)]
    pub fn costs(self, times: u64) -> Costs<TRACED_PAIRS> {
        let [reads, writes, branches] =
            [2, 1, 0].map(|place| (self.0 >> (place * Self::BITS)) % (1 << Self::BITS));
        Costs::of(0, [self.0 >> (3 * Self::BITS), 0, reads, writes, branches].map(|part| part * times))
    }
}

impl AddAssign for Work {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

/// An [`Access`] with what the data cache needs to know of it.
#[derive(Clone, Copy)]
pub struct Probe {
    /// What is added to the logged value to give its address.
    pub offset: i64,
    /// It stays within a line if it starts less than this far into it.
    pub room: u64,
    pub access: Access,
}

/// A [`Block`] as it lies in this process, with all that each of its runs needs in one line of the host's cache.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Shape {
    pub work: Work,
    /// The first line of its code that the block before it has not just fetched.
    pub first_line: u64,
    /// The address after its last instruction.
    pub end: u64,
    pub probes: &'static [Probe],
    pub follows: u32,
    pub ending: Ending,
    /// The number of its first instruction among all blocks'.
    pub first_instruction: u32,
    /// Behind a second reference, which is half as wide.
    lengths: &'static &'static [u8],
}

impl Shape {
    /// The shape of a counter that counts no instructions.
    pub const EMPTY: Self = Self {
        work: Work(0),
        first_line: 0,
        end: 0,
        probes: &[],
        follows: NO_COUNTER,
        ending: Ending::Certain,
        first_instruction: 0,
        lengths: &[].as_slice(),
    };

    /// The block starts at `address`, and runs through `caches`.
    pub fn new(block: &Block, address: u64, first_instruction: u32, caches: [Geometry; 3]) -> Self {
        let [code_line, data_line, _] = caches.map(|cache| u64::from(cache.line));
        let probe = |&access: &Access| Probe {
            offset: access.offset.into(),
            room: (data_line + 1).saturating_sub(access.bytes.into()),
            access,
        };
        let first_line = match block.follows {
            Some(_) => address.next_multiple_of(code_line),
            None => address - address % code_line,
        };
        let (follows, ending) = (block.follows.unwrap_or(NO_COUNTER), block.ending);
        let probes = block.accesses.iter().map(probe).collect::<Vec<_>>().leak();
        Self { first_line, first_instruction, follows, ending, ..Self::EMPTY }.of(
            address,
            block.lengths.clone().leak(),
            probes,
        )
    }

    /// The shape of its first instructions.
    pub fn prefix(&self, instructions: u8) -> Self {
        let probes = self.probes.partition_point(|probe| probe.access.instruction < instructions);
        Self { ending: Ending::Certain, ..*self }.of(
            self.end - bytes(self.lengths),
            &self.lengths[..instructions.into()],
            &self.probes[..probes],
        )
    }

    fn of(self, address: u64, lengths: &'static [u8], probes: &'static [Probe]) -> Self {
        let writes = probes.iter().filter(|probe| probe.access.writes).count();
        let work =
            Work::new(lengths.len(), probes.len() - writes, writes, (self.ending != Ending::Certain).into());
        Self { work, end: address + bytes(lengths), probes, lengths: Box::leak(Box::new(lengths)), ..self }
    }

    pub fn instructions(&self) -> u8 {
        (self.work.0 >> (3 * Work::BITS)) as u8
    }

    /// The index of the instruction that holds `address`, or of the first if that lies before the block.
    pub fn instruction_at(&self, address: u64) -> u8 {
        let ends = self.lengths.iter().scan(self.end - bytes(self.lengths), |end, &length| {
            *end += u64::from(length);
            Some(*end)
        });
        ends.take_while(|&end| end <= address).count() as u8
    }
}

fn bytes(lengths: &[u8]) -> u64 {
    lengths.iter().copied().map(u64::from).sum()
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
