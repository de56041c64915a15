//! What each logged path looks like, in a table that threads read while the translator adds to it.
//!
//! A *path* runs from the start of a trace to the end of one of its blocks, and has that block's counter. It
//! passes every branch on its way, and takes the one at its end. In a large program most of the models' time
//! goes to fetching shapes, so each is one piece of memory that has all the answers ready.

use std::ops::AddAssign;

use super::books::TRACED_PAIRS;
use super::costs::Costs;
use super::prefetch;
use crate::board::{Block, Ending, Geometry};
use crate::process::{OrStop, stop};
use crate::sys::{self, READ_WRITE};

/// Far from the guest's memory, like the slots.
const HINT: u64 = 0x69f0_0000_0000;
const TABLE_BYTES: u64 = 4 << 30;
/// A shape starts at a multiple of this, and which one is its number.
const UNIT_BYTES: u64 = 64;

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

/// What one instruction asks of a model.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
pub struct Probe {
    /// What gives the address, when it is added to a logged value or else to the start of the path.
    pub offset: i32,
    /// Data stays within a line if it starts less than this far into it.
    pub room: u8,
    pub bytes: u8,
    writes: bool,
    /// Its index in the path.
    pub instruction: u8,
}

/// A path apart from its probes.
#[derive(Clone, Copy, Default)]
pub struct Head {
    pub work: Work,
    pub start: u64,
    pub counter: u32,
    /// The number of its first instruction among all blocks'.
    pub first_instruction: u32,
    /// The words that its event has before its last block runs.
    pub words_before: u16,
    accesses: u16,
    fetches: u8,
    branches: u8,
    instructions: u8,
    pub ending: Ending,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub head: &'static Head,
    /// Its reads and writes, each of which has a logged value.
    pub accesses: &'static [Probe],
    /// The lines of its code.
    pub fetches: &'static [Probe],
    /// The ends of its branches. The last is the path's own end, unless that is [certain](Ending::Certain).
    pub branches: &'static [Probe],
}

impl Shape {
    /// The words of its event.
    pub fn words(&self) -> usize {
        1 + self.accesses.len()
    }
}

/// A shape that is not in the table yet.
pub struct Draft {
    head: Head,
    /// The accesses, the fetches and the branches.
    probes: [Vec<Probe>; 3],
}

impl From<Shape> for Draft {
    fn from(Shape { head, accesses, fetches, branches }: Shape) -> Self {
        Self { head: *head, probes: [accesses, fetches, branches].map(Vec::from) }
    }
}

impl Draft {
    /// The path that has no block yet.
    pub fn at(start: u64, first_instruction: u32) -> Self {
        Self { head: Head { start, first_instruction, ..Head::default() }, probes: Default::default() }
    }

    /// This path and then the `block` at `address`, for these caches.
    pub fn then(mut self, block: &Block, mut address: u64, [code, data, _]: [Geometry; 3]) -> Self {
        let (head, [accesses, fetches, branches]) = (&mut self.head, &mut self.probes);
        head.words_before = block.follows.map_or(0, |_| 1 + accesses.len() as u16);
        accesses.extend(block.accesses.iter().map(|access| Probe {
            offset: access.offset,
            room: (data.line + 1).saturating_sub(access.bytes.into()).try_into().unwrap_or(u8::MAX),
            bytes: access.bytes,
            writes: access.writes,
            instruction: head.instructions + access.instruction,
        }));
        let (start, line_bytes) = (head.start, u64::from(code.line));
        let at = |address: u64, instruction| Probe {
            offset: address.wrapping_sub(start) as i32,
            bytes: 1,
            instruction,
            ..Probe::default()
        };
        for &length in &block.lengths {
            address += u64::from(length);
            while let line = start - start % line_bytes + fetches.len() as u64 * line_bytes
                && line < address
            {
                fetches.push(at(line, head.instructions));
            }
            head.instructions += 1;
        }
        head.ending = block.ending;
        branches.extend((block.ending != Ending::Certain).then(|| at(address, head.instructions - 1)));
        self
    }

    /// This path without its last instructions.
    pub fn less(mut self, instructions: u8) -> Self {
        (self.head.instructions, self.head.ending) = (self.head.instructions - instructions, Ending::Certain);
        self.probes
            .iter_mut()
            .for_each(|probes| probes.retain(|probe| probe.instruction < self.head.instructions));
        self
    }
}

/// The shapes by number. Each is added once, before any code that names it can run.
#[derive(Clone, Copy)]
pub struct Shapes {
    start: u64,
    /// How much of the table is in use, in the copy that adds to it.
    used: u64,
}

impl Shapes {
    pub fn new() -> Self {
        let start = sys::reserve(HINT, TABLE_BYTES, READ_WRITE).or_stop("reserve memory");
        sys::prefer_huge_pages(start..start + TABLE_BYTES);
        Self { start, used: 0 }
    }

    /// Adds the shape of a counter, and returns its number.
    pub fn add(&mut self, counter: u32, Draft { head, probes }: Draft) -> u32 {
        let [accesses, fetches, branches] = probes.each_ref().map(Vec::len);
        let writes = probes[0].iter().filter(|probe| probe.writes).count();
        let work = Work::new([head.instructions.into(), accesses - writes, writes, branches]);
        let (accesses, fetches, branches) = (accesses as u16, fetches as u8, branches as u8);
        let (probes, number) = (probes.concat(), (self.used / UNIT_BYTES) as u32);
        self.used += ((size_of::<Head>() + size_of_val(&probes[..])) as u64).next_multiple_of(UNIT_BYTES);
        if self.used > TABLE_BYTES {
            stop(format_args!(
                "its paths have outgrown {} GiB; does it keep rewriting its code?",
                TABLE_BYTES >> 30
            ));
        }
        // SAFETY: the memory is within the mapping and aligned, and nothing reads it yet.
        unsafe {
            self.head(number).write(Head { work, counter, accesses, fetches, branches, ..head });
            self.head(number).add(1).cast::<Probe>().copy_from(probes.as_ptr(), probes.len());
        }
        number
    }

    #[inline(always)]
    fn head(&self, number: u32) -> *mut Head {
        (self.start + u64::from(number) * UNIT_BYTES % TABLE_BYTES) as *mut Head
    }

    /// The shape that translated code names.
    #[inline(always)]
    pub fn get(&self, number: u32) -> Shape {
        // SAFETY: `add` wrote all of it before that code was published, and it never changes.
        unsafe {
            let (head, mut next) = (&*self.head(number), self.head(number).add(1).cast::<Probe>());
            let mut take = |count: usize| {
                next = next.add(count);
                std::slice::from_raw_parts(next.sub(count), count)
            };
            Shape {
                head,
                accesses: take(head.accesses.into()),
                fetches: take(head.fetches.into()),
                branches: take(head.branches.into()),
            }
        }
    }

    /// Starts fetching a shape. Any number is harmless.
    #[inline(always)]
    pub fn expect(&self, number: u32) {
        (0..2).for_each(|line| prefetch(self.head(number).wrapping_byte_add(64 * line)));
    }
}
