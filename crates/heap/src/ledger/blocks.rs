//! The live blocks of one process, by address.
//!
//! A program with a million blocks makes every lookup a cache miss, and the ledger would fall behind it. The
//! events that come next are known, though, so their slots can be fetched ahead. No library's table allows
//! that; this one is probed linearly, so that one fetch is enough.

use super::book::RowId;
use crate::system;

const FIRST_SLOTS: usize = 256;
/// A smaller table stays in the cache.
const CACHED_SLOTS: usize = 1 << 14;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// A live block, with the bytes and the count that it stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub bytes: u64,
    pub count: u32,
    pub row: RowId,
}

pub struct Blocks {
    /// A power of two of them, at most five eighths in use. The address 0 marks a free one.
    slots: Vec<(u64, Block)>,
    used: usize,
}

impl Default for Blocks {
    fn default() -> Self {
        Self { slots: vec![Default::default(); FIRST_SLOTS], used: 0 }
    }
}

impl Blocks {
    #[inline]
    fn home(&self, address: u64) -> usize {
        // Multiplying once leaves evenly spaced addresses in long runs, for some spacings.
        let mixed = address.wrapping_mul(GOLDEN_RATIO);
        ((mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO) >> (self.slots.len().leading_zeros() + 1)) as usize
    }

    #[inline]
    fn wrapped(&self, index: usize) -> usize {
        index & (self.slots.len() - 1)
    }

    /// The slot that has the address, or the free one that it would take.
    #[inline]
    fn find(&self, address: u64) -> usize {
        let mut index = self.home(address);
        while ![0, address].contains(&self.slots[index].0) {
            index = self.wrapped(index + 1);
        }
        index
    }

    /// Whether [`Self::expect`] is worth its cost.
    pub fn is_large(&self) -> bool {
        self.slots.len() > CACHED_SLOTS
    }

    /// Starts to fetch what a lookup of this address will need.
    #[inline]
    pub fn expect(&self, address: u64) {
        let home = self.home(address);
        system::prefetch(&self.slots[home]);
        system::prefetch(&self.slots[self.wrapped(home + 3)]);
    }

    /// Adds a block, and returns the one that had its address.
    #[inline]
    pub fn insert(&mut self, address: u64, block: Block) -> Option<Block> {
        // While room is cheap, it saves the branches that collisions make hard to predict.
        let sixteenths = if self.is_large() { 10 } else { 1 };
        if 16 * self.used >= sixteenths * self.slots.len() {
            self.grow();
        }
        let index = self.find(address);
        let (before, replaced) = std::mem::replace(&mut self.slots[index], (address, block));
        self.used += usize::from(before == 0);
        (before != 0).then_some(replaced)
    }

    #[inline]
    pub fn remove(&mut self, address: u64) -> Option<Block> {
        let mut gap = self.find(address);
        let (1.., block) = self.slots[gap] else { return None };
        // Each later entry that was pushed past the gap moves into it.
        let mut next = self.wrapped(gap + 1);
        while let entry @ (1.., _) = self.slots[next] {
            if self.wrapped(next.wrapping_sub(self.home(entry.0))) >= self.wrapped(next.wrapping_sub(gap)) {
                (self.slots[gap], gap) = (entry, next);
            }
            next = self.wrapped(next + 1);
        }
        self.slots[gap].0 = 0;
        self.used -= 1;
        Some(block)
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Default::default(); 2 * self.slots.len()];
        for entry in std::mem::replace(&mut self.slots, larger).into_iter().filter(|entry| entry.0 != 0) {
            let index = self.find(entry.0);
            self.slots[index] = entry;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_answers_as_a_hash_map_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for addresses in [50, 300, 30_000] {
            let (mut blocks, mut model) = (Blocks::default(), std::collections::HashMap::new());
            for bytes in 0..50_000 {
                let (address, block) = (16 * random.u64(1..addresses), Block { bytes, ..Block::default() });
                if random.u8(..5) < 3 {
                    assert_eq!(blocks.insert(address, block), model.insert(address, block));
                } else {
                    assert_eq!(blocks.remove(address), model.remove(&address));
                }
            }
        }
    }
}
