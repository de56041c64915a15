//! Picks allocations at random, and remembers which until they are freed.
//!
//! Sample points fall on the stream of allocated bytes as a Poisson process, so each allocation is picked
//! with a chance that depends on its size alone. It counts as one byte longer, so that an empty one has a
//! chance too.

use core::cell::Cell;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize};

use crate::entries::Thread;
use crate::sys::{self, Call};

/// Neighbouring blocks share cache lines of the filter.
pub const FILTER_SHIFT: u32 = 5;
const BUCKET_SLOTS: usize = 8;
const FIRST_LEVEL_BITS: usize = 10;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// How many picked blocks there are with each value of 16 address bits.
pub static FILTER: [AtomicU16; 1 << 16] = [const { AtomicU16::new(0) }; 1 << 16];
/// A block with a 0 in the filter can go straight to the allocator.
pub static FILTER_DECIDES: AtomicBool = AtomicBool::new(false);
/// Every block is of interest.
pub static EXACT: AtomicBool = AtomicBool::new(false);
/// The picked addresses, in hash tables that each have four times the room of the one before. An address
/// lies in the first whose bucket had a free slot, so nothing ever moves and nobody waits.
static LEVELS: [AtomicUsize; 9] = [const { AtomicUsize::new(0) }; 9];

/// A thread's random numbers, by SplitMix64.
pub struct Dice(Cell<u64>);

impl Dice {
    /// Sets a forked thread apart from its parent.
    pub fn stir_if_used(&self) {
        if self.0.get() != 0 {
            self.stir();
        }
    }

    fn stir(&self) {
        let own = sys::clock(sys::CLOCK_MONOTONIC) ^ u64::from(sys::id(Call::Gettid)) << 40;
        self.0.set((self.0.get() ^ own) | 1);
    }

    fn next(&self) -> u64 {
        self.0.set(self.0.get().wrapping_add(GOLDEN_RATIO));
        let mix = |bits: u64, shift: u32, factor| (bits ^ bits >> shift).wrapping_mul(factor);
        mix(mix(mix(self.0.get(), 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
    }

    /// The distance to the next sample point.
    fn gap(&self, mean: u64) -> usize {
        // With a uniform number written as m / 2^e, and m from 1 to 2, ln m is 2 atanh((m - 1) / (m + 1)).
        let uniform = self.next() | 1;
        let exponent = uniform.leading_zeros() + 1;
        let mantissa = (uniform << (exponent - 1)) as f64 / (1u64 << 63) as f64;
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let series = (0..8).rev().fold(0.0, |sum, term| sum * ratio * ratio + 1.0 / f64::from(2 * term + 1));
        ((f64::from(exponent) * core::f64::consts::LN_2 - 2.0 * ratio * series) * mean as f64) as usize
    }
}

/// Counts an allocation if no sample point falls into it. The entry of `malloc` does the same in assembly.
#[inline(always)]
pub fn passes(thread: &Thread, size: usize) -> bool {
    let passes = thread.until.get() > size;
    if passes {
        thread.until.set(thread.until.get() - size - 1);
    }
    passes
}

/// Whether to send an allocation that did not pass. A new thread's first never does, and gets a fair trial.
pub fn choose(thread: &Thread, interval: u64, block: usize, size: usize) -> bool {
    if thread.dice.0.get() == 0 {
        thread.dice.stir();
        thread.until.set(thread.dice.gap(interval));
        if passes(thread, size) {
            return false;
        }
    }
    thread.until.set(thread.dice.gap(interval));
    block != 0 && remember(block)
}

fn counter(block: usize) -> &'static AtomicU16 {
    &FILTER[usize::from((block >> FILTER_SHIFT) as u16)]
}

fn bucket_bits(level: usize) -> usize {
    FIRST_LEVEL_BITS + 2 * level
}

fn bucket(level: usize, block: usize) -> Option<&'static [AtomicUsize; BUCKET_SLOTS]> {
    let table = LEVELS[level].load(Acquire) as *const [AtomicUsize; BUCKET_SLOTS];
    let index = (block as u64).wrapping_mul(GOLDEN_RATIO) >> (64 - bucket_bits(level));
    // SAFETY: a level is mapped with room for all such indices, and stays so.
    (!table.is_null()).then(|| unsafe { &*table.add(index as usize) })
}

/// Notes that dwell must hear when `block` is freed. This fails only for lack of memory.
pub fn remember(block: usize) -> bool {
    let open = |level: usize| {
        let bytes = (BUCKET_SLOTS * size_of::<usize>()) << bucket_bits(level);
        _ = LEVELS[level].compare_exchange(0, sys::allocate(bytes)?, AcqRel, Acquire);
        bucket(level, block)
    };
    let mut slots =
        (0..LEVELS.len()).map_while(|level| bucket(level, block).or_else(|| open(level))).flatten();
    let take = |slot: &AtomicUsize| {
        slot.load(Relaxed) == 0 && slot.compare_exchange(0, block, Relaxed, Relaxed).is_ok()
    };
    if EXACT.load(Relaxed) {
        return true;
    }
    slots.any(take) && {
        counter(block).fetch_add(1, Relaxed);
        true
    }
}

/// Whether dwell must hear that `block` is being freed.
#[inline(always)]
pub fn forget(block: usize) -> bool {
    block != 0 && (EXACT.load(Relaxed) || counter(block).load(Relaxed) != 0 && remove(block))
}

fn remove(block: usize) -> bool {
    let mut slots = (0..LEVELS.len()).map_while(|level| bucket(level, block)).flatten();
    let Some(slot) = slots.find(|slot| slot.load(Relaxed) == block) else { return false };
    slot.store(0, Relaxed);
    counter(block).fetch_sub(1, Relaxed);
    true
}
