//! The cache model: first-level caches for instructions and data over one shared last level.
//!
//! Each is set-associative, replaces the least recently used line, and allocates on a write. Addresses are
//! virtual and nothing is prefetched. An access that straddles lines counts as at most one miss. This is the
//! model that Cachegrind documents, so the two can be compared. Each thread has caches of its own, which
//! keeps its counts independent of the scheduler.

use super::Miss;
use crate::board::Geometry;

pub struct Cache {
    /// The lines of each set, most recently used first. A program cannot use line 0, so it means "empty".
    lines: Box<[u64]>,
    set_mask: u64,
    ways: usize,
    pub line_bits: u32,
}

impl Cache {
    pub fn new(Geometry { sets, ways, line }: Geometry) -> Self {
        let lines = vec![0; sets as usize * ways as usize].into();
        Self { lines, set_mask: u64::from(sets - 1), ways: ways as usize, line_bits: line.ilog2() }
    }

    /// Uses `bytes` at `address`, and says whether any of them were missing.
    #[inline(always)]
    pub fn misses(&mut self, address: u64, bytes: u8) -> bool {
        let (first, last) =
            (address >> self.line_bits, address.wrapping_add(u64::from(bytes) - 1) >> self.line_bits);
        self.misses_line(first) | (last != first && self.misses_line(last))
    }

    #[inline(always)]
    pub fn misses_line(&mut self, line: u64) -> bool {
        let start = (line & self.set_mask) as usize * self.ways;
        self.lines[start] != line && Self::bring_to_front(&mut self.lines[start..start + self.ways], line)
    }

    #[inline]
    fn bring_to_front(set: &mut [u64], line: u64) -> bool {
        let mut displaced = line;
        for way in set {
            displaced = std::mem::replace(way, displaced);
            if displaced == line {
                return false;
            }
        }
        true
    }
}

pub struct Hierarchy {
    pub instructions: Cache,
    pub data: Cache,
    last_level: Cache,
}

impl Hierarchy {
    pub fn new(geometries: [Geometry; 3]) -> Self {
        let [instructions, data, last_level] = geometries.map(Cache::new);
        Self { instructions, data, last_level }
    }

    /// Reports a miss in a first-level cache, and the one in the last level if that follows.
    #[cold]
    pub fn refill(&mut self, first: Miss, address: u64, bytes: u8, mut report: impl FnMut(Miss)) {
        report(first);
        if self.last_level.misses(address, bytes) {
            report(Miss::LastLevel);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn misses(cache: &mut Cache, lines: &[u64]) -> usize {
        lines.iter().filter(|&&line| cache.misses(line * 64, 8)).count()
    }

    #[test]
    fn the_least_recently_used_line_of_a_set_goes_first() {
        let mut cache = Cache::new(Geometry::new(256, 2, 64).unwrap());
        assert_eq!(misses(&mut cache, &[2, 4, 2, 6, 3]), 4);
        assert_eq!(misses(&mut cache, &[2, 6, 3]), 0);
        assert_eq!(misses(&mut cache, &[4]), 1);
    }

    #[test]
    fn an_access_across_two_lines_misses_once_and_brings_both() {
        let mut cache = Cache::new(Geometry::new(256, 2, 64).unwrap());
        assert!(cache.misses(124, 8));
        assert_eq!(misses(&mut cache, &[1, 2]), 0);
    }
}
