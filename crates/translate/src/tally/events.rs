//! The buffer through which translated code reports to Rust.
//!
//! An event is a few 64-bit words. The low half of the first is a [tag](Kind::tag).
//!
//! | Kind | Number in the tag | Further words |
//! |---|---|---|
//! | `Path` | its [shape](super::shapes) | the address of each access, less its fixed offset |
//! | `Edge` | its counter | |
//! | `Call`, `Jump` | the arc, with the function in the high half | `rsp`, and the running total |
//! | `Return` | | the address of the return address, and the running total |
//! | `Repeat` | its shape, or without shapes its counter | `rcx`, `rsi` and `rdi` before, a spare one, and `rcx` after |

use super::calls::Entry;
use crate::sys;

/// The buffer counts as full after this many words. It should leave half of the first-level cache free.
const FULL_WORDS: usize = 1020 * Transfer::WORDS;
/// Room for all that one trace can log after the check for a full buffer.
const SPARE_WORDS: usize = 1024;
const KIND_BITS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// The blocks of a trace that have run. Each makes the event longer, and tags it anew.
    Path,
    Edge,
    Call,
    /// A jump to the start of another function.
    Jump,
    /// A return, or a jump that has moved the stack pointer.
    Return,
    Repeat,
}

impl Kind {
    /// The kind of the event that starts with this word.
    #[inline(always)]
    pub fn of(first: u64) -> Self {
        let bits = (first as u8 % (1 << KIND_BITS)).min(Self::Repeat as u8);
        // SAFETY: every number up to the last kind's is a kind.
        unsafe { std::mem::transmute(bits) }
    }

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

    /// The address of the next event.
    pub(super) fn position(&self) -> u64 {
        sys::address(&self.words[FULL_WORDS]).wrapping_add_signed(self.cursor)
    }

    pub(super) fn set_position(&mut self, address: u64) {
        self.cursor = address.wrapping_sub(sys::address(&self.words[FULL_WORDS])).cast_signed();
    }

    fn next_word(&self) -> usize {
        FULL_WORDS.wrapping_add_signed(self.cursor as isize / 8).min(self.words.len())
    }

    /// Has `take` read the events, and empties the buffer.
    #[inline(always)]
    pub(super) fn drain(&mut self, take: impl FnOnce(&[u64])) {
        // SAFETY: the pointer comes from a reference. Only dwell reads the flag, so it must not be optimized out.
        unsafe { std::ptr::write_volatile(&mut self.draining, 1) };
        take(&self.words[..self.next_word()]);
        self.clear();
        self.draining = 0;
    }

    /// Makes the last `words` the start of a path of `length` words, which translated code has written.
    pub(super) fn complete_path(&mut self, words: usize, shape: u32, length: usize) {
        self.words[self.next_word() - words] = Kind::Path.tag(shape).into();
        self.cursor += 8 * (length as i64 - words as i64);
    }

    /// Closes a `Repeat` of which translated code has logged all but the last word.
    pub fn complete_repeat(&mut self, rcx: u64) {
        self.words[self.next_word() + Repeat::WORDS - 1] = rcx;
        self.cursor += 8 * Repeat::WORDS as i64;
    }
}

/// A call, a tail call or a return.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub kind: Kind,
    pub entry: Entry,
    pub sp: u64,
    pub total: u64,
}

impl Transfer {
    pub const WORDS: usize = 3;

    /// Takes one off the front of `words`. Those of a thread that is still running may end in the middle.
    #[inline(always)]
    pub fn read(words: &mut &[u64]) -> Option<Self> {
        let (&[first, sp, total], rest) = words.split_first_chunk::<{ Self::WORDS }>()?;
        *words = rest;
        let entry = Entry { arc: number(first), function: (first >> u32::BITS) as u32 };
        Some(Self { kind: Kind::of(first), entry, sp, total })
    }
}

/// One run of a string instruction with a `rep` prefix.
pub struct Repeat {
    pub number: u32,
    pub iterations: u64,
    pub source: u64,
    pub destination: u64,
}

impl Repeat {
    /// With one to spare, so that transfers always fill the buffer to the word.
    pub const WORDS: usize = 2 * Transfer::WORDS;

    /// Takes one off the front of `words`.
    pub fn read(words: &mut &[u64]) -> Option<Self> {
        let (&[first, before, source, destination, _, after], rest) =
            words.split_first_chunk::<{ Self::WORDS }>()?;
        *words = rest;
        Some(Self { number: number(first), iterations: before.wrapping_sub(after), source, destination })
    }
}

/// The number in the tag of an event's first word.
#[inline(always)]
pub fn number(first: u64) -> u32 {
    first as u32 >> KIND_BITS
}
