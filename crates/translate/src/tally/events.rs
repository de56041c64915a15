//! The buffer through which translated code reports to Rust.
//!
//! An event is a few 64-bit words. The low half of the first is a [tag](Kind::tag).
//!
//! | Kind | Number in the tag | Further words |
//! |---|---|---|
//! | `Block` | its counter | the address of each access |
//! | `Edge` | its counter | |
//! | `Repeat` | its counter | `rcx`, `rsi` and `rdi` before, and `rcx` after |
//! | `Call`, `Jump` | the arc, with the function in the high half | `rsp`, and the running total |
//! | `Return` | | the address of the return address, and the running total |

use super::calls::Entry;

/// The buffer counts as full after this many words. It should leave most of the first-level cache free.
const FULL_WORDS: usize = 2048;
/// Room for all that one trace can log after the check for a full buffer.
const SPARE_WORDS: usize = 1024;
const KIND_BITS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Block,
    Edge,
    Repeat,
    Call,
    /// A jump to the start of another function.
    Jump,
    /// A return, or a jump that has moved the stack pointer.
    Return,
}

impl Kind {
    pub const TRANSFER_WORDS: usize = 3;
    pub const REPEAT_WORDS: usize = 5;

    pub const fn tag(self, number: u32) -> u32 {
        number << KIND_BITS | self as u32
    }
}

#[repr(C)]
pub struct Buffer {
    /// The offset of the next event from [`Self::ORIGIN`], in bytes. It is negative until the buffer is full.
    pub cursor: i64,
    /// The events are being taken in, so some of them have been.
    pub draining: u64,
    words: [u64; FULL_WORDS + SPARE_WORDS],
}

impl Buffer {
    pub const ORIGIN: usize = std::mem::offset_of!(Self, words) + FULL_WORDS * 8;

    pub(super) fn clear(&mut self) {
        self.cursor = -8 * FULL_WORDS as i64;
    }

    fn next_word(&self) -> usize {
        FULL_WORDS.wrapping_add_signed(self.cursor as isize / 8).min(self.words.len())
    }

    /// Has `take` read one event after another, and empties the buffer.
    #[inline]
    pub(super) fn drain(&mut self, mut take: impl FnMut(&mut Words)) {
        // SAFETY: the pointer comes from a reference. Only dwell reads the flag, so it must not be optimized out.
        unsafe { std::ptr::write_volatile(&mut self.draining, 1) };
        let mut words = Words(&self.words[..self.next_word()]);
        while !words.0.is_empty() {
            take(&mut words);
        }
        self.clear();
        self.draining = 0;
    }

    /// Reopens the last event, which is a block.
    pub(super) fn take_back_block(&mut self, accesses: usize) {
        self.cursor -= 8 * (1 + accesses as i64);
    }

    /// Closes a block of which translated code has logged the first addresses.
    pub(super) fn complete_block(&mut self, counter: u32, accesses: usize) {
        self.words[self.next_word()] = Kind::Block.tag(counter).into();
        self.cursor += 8 * (1 + accesses as i64);
    }

    /// Closes a `Repeat` of which translated code has logged all but the last word.
    pub fn complete_repeat(&mut self, rcx: u64) {
        self.words[self.next_word() + Kind::REPEAT_WORDS - 1] = rcx;
        self.cursor += 8 * Kind::REPEAT_WORDS as i64;
    }
}

/// The words that have not been read yet.
pub struct Words<'a>(&'a [u64]);

impl<'a> Words<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> &'a [u64] {
        let taken;
        (taken, self.0) = self.0.split_at(count.min(self.0.len()));
        taken
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> [u64; N] {
        self.take(N).try_into().unwrap_or([0; N])
    }

    /// Gives up on words that make no sense, as those of a thread that is still running can.
    pub fn skip_rest(&mut self) {
        self.0 = &[];
    }
}

pub enum Event {
    /// Its addresses are still to be taken.
    Block(u32),
    Edge(u32),
    Repeat(Repeat),
    Transfer {
        kind: Kind,
        entry: Entry,
        sp: u64,
        total: u64,
    },
}

/// One run of a string instruction with a `rep` prefix.
pub struct Repeat {
    pub counter: u32,
    pub iterations: u64,
    pub source: u64,
    pub destination: u64,
}

impl Event {
    #[inline(always)]
    pub fn read(words: &mut Words) -> Self {
        let [first] = words.array();
        let (number, is) = (first as u32 >> KIND_BITS, |kind: Kind| first % (1 << KIND_BITS) == kind as u64);
        if is(Kind::Block) {
            Self::Block(number)
        } else if is(Kind::Edge) {
            Self::Edge(number)
        } else if is(Kind::Repeat) {
            let [before, source, destination, after] = words.array();
            Self::Repeat(Repeat {
                counter: number,
                iterations: before.wrapping_sub(after),
                source,
                destination,
            })
        } else {
            let kind = if is(Kind::Return) {
                Kind::Return
            } else if is(Kind::Call) {
                Kind::Call
            } else {
                Kind::Jump
            };
            let [sp, total] = words.array();
            Self::Transfer { kind, entry: Entry { arc: number, function: (first >> 32) as u32 }, sp, total }
        }
    }
}
