//! What all of dwell's shared memory has in common.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

/// Room for a path or an environment entry, with its final zero.
pub const TEXT_BYTES: usize = 1024;

/// How a 32-bit program begins. Its loader would complain about a 64-bit library on standard error.
pub const NARROW_PROGRAM: [u8; 5] = *b"\x7fELF\x01";

/// The start of a segment. dwell fills it in before the program starts.
#[repr(C)]
pub struct Link {
    /// A random number, which tells this segment from a later one with the same id.
    pub token: u64,
    /// The inode of dwell's pid namespace. The ids of other namespaces would mean nothing to it.
    pub pid_namespace: u64,
    /// The user who runs dwell. Only that user and root can attach the segment.
    pub owner: u64,
    /// The environment entry that names the segment, as `VARIABLE=ID:TOKEN` in decimal.
    pub entry: [u8; TEXT_BYTES],
}

/// A set of small numbers that any process can change without waiting.
#[repr(C, align(64))]
pub struct Bitmap<const WORDS: usize>([AtomicU64; WORDS]);

impl<const WORDS: usize> Bitmap<WORDS> {
    /// Adds the lowest number that is missing, if it is below `limit`.
    pub fn claim(&self, limit: usize) -> Option<usize> {
        self.0.iter().enumerate().take(limit.div_ceil(64)).find_map(|(number, word)| {
            let free = |bits: u64| {
                (bits != u64::MAX)
                    .then(|| number * 64 + bits.trailing_ones() as usize)
                    .filter(|&it| it < limit)
            };
            free(word.fetch_update(Acquire, Relaxed, |bits| Some(bits | 1 << (free(bits)? % 64))).ok()?)
        })
    }

    /// Adds a number.
    pub fn set(&self, index: usize) {
        self.0[index / 64].fetch_or(1 << (index % 64), SeqCst);
    }

    /// Removes a number.
    pub fn clear(&self, index: usize) {
        self.0[index / 64].fetch_and(!(1 << (index % 64)), Release);
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| word.load(SeqCst) == 0)
    }

    /// Removes and yields the numbers below `limit`.
    pub fn take(&self, limit: usize) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate().take(limit.div_ceil(64));
        let numbers = words.filter(|(_, word)| word.load(Relaxed) != 0).flat_map(|(number, word)| {
            let bits = word.swap(0, Acquire);
            (0..64).filter(move |bit| bits >> bit & 1 != 0).map(move |bit| number * 64 + bit)
        });
        numbers.filter(move |&index| index < limit)
    }
}
