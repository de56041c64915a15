//! The cache model: first-level caches for instructions and data over one shared last level.
//!
//! Each is set-associative, replaces the least recently used line, and allocates on a write. Addresses are
//! virtual and nothing is prefetched. An access that straddles lines counts as at most one miss. This is the
//! model that Cachegrind documents, so the two can be compared. Each thread has caches of its own, which
//! keeps its counts independent of the scheduler.
//!
//! Nearly every access hits, but which way of its set it hits is hard for the host to predict. So lines stay
//! where they are and carry the time of their last use, and a table of hints leads straight to the likely one.

use std::hint::select_unpredictable;

use super::Miss;
use crate::board::Geometry;

/// Far more than a first-level cache has lines, so that two of those seldom share one.
const HINTS: usize = 1 << 13;
/// One hint serves this many bytes, whatever the size of a line.
const HINT_BYTES: u64 = 64;

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Way {
    /// The address of the line. A program cannot use line 0, so it means "empty".
    start: u64,
    used: u64,
}

pub struct Cache {
    ways: Box<[Way]>,
    /// Where the line of an address was when it was last looked for.
    hints: [u16; HINTS],
    set_mask: u64,
    set_size: usize,
    pub line: u64,
}

impl Cache {
    pub fn new(Geometry { sets, ways, line }: Geometry) -> Self {
        Self {
            ways: bytemuck::zeroed_slice_box(sets as usize * ways as usize),
            hints: [0; HINTS],
            set_mask: u64::from(sets - 1),
            set_size: ways as usize,
            line: line.into(),
        }
    }

    /// The ways apart from the hints, so that a loop can keep their address in a register.
    #[inline(always)]
    pub fn shortcut(&mut self) -> Shortcut<'_> {
        Shortcut { ways: &mut self.ways, hints: &self.hints }
    }

    /// Uses `bytes` at `address`, and says whether any of them were missing. `time` must never fall.
    #[inline(always)]
    pub fn misses(&mut self, address: u64, bytes: u64, time: u64) -> bool {
        let last = address.wrapping_add(bytes - 1);
        self.misses_line(address, time) | (address ^ last >= self.line && self.misses_line(last, time))
    }

    #[inline(always)]
    fn misses_line(&mut self, address: u64, time: u64) -> bool {
        let line = self.line;
        if self.shortcut().hits(address, line, time) {
            return false;
        }
        let start = address & !(self.line - 1);
        let first = (address >> self.line.trailing_zeros() & self.set_mask) as usize * self.set_size;
        let set = &mut self.ways[first..first + self.set_size];
        // The line itself comes before all others, and then the one that was used least recently.
        let (mut index, mut least) = (0, u64::MAX);
        for (candidate, way) in set.iter().enumerate() {
            let rank = select_unpredictable(way.start == start, 0, way.used + 1);
            (index, least) = select_unpredictable(rank < least, (candidate, rank), (index, least));
        }
        set[index] = Way { start, used: time };
        self.hints[(address / HINT_BYTES) as usize % HINTS] = (first + index) as u16;
        least != 0
    }
}

/// The way into a cache for accesses that hit.
pub struct Shortcut<'c> {
    ways: &'c mut [Way],
    hints: &'c [u16; HINTS],
}

impl Shortcut<'_> {
    /// Uses `address` if its hint leads to a line that starts less than `room` before it, and says whether it did.
    #[inline(always)]
    pub fn hits(&mut self, address: u64, room: u64, time: u64) -> bool {
        let hint = self.hints[(address / HINT_BYTES) as usize % HINTS];
        // SAFETY: a hint is 0 or the low bits of a way's index, and a cache has at least one way.
        let way = unsafe { self.ways.get_unchecked_mut(usize::from(hint)) };
        let is_hit = address.wrapping_sub(way.start) < room;
        if is_hit {
            way.used = time;
        }
        is_hit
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

    /// Makes an access through the first-level cache that has misses of the kind `first`. It says how many
    /// levels missed.
    #[inline(always)]
    pub fn access(&mut self, first: Miss, address: u64, bytes: u64, time: u64) -> usize {
        let cache = if first == Miss::Instruction { &mut self.instructions } else { &mut self.data };
        match cache.misses(address, bytes, time) {
            true => 1 + usize::from(self.last_level.misses(address, bytes, time)),
            false => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misses_are_those_of_plain_lists_in_order_of_use() {
        let mut random = fastrand::Rng::with_seed(1);
        for (sets, ways, line) in [(1, 4, 64), (2, 2, 16), (8, 3, 64), (4, 8, 256)] {
            let (mut cache, mut lists) =
                (Cache::new(Geometry { sets, ways, line }), vec![vec![]; sets as usize]);
            let (line, far) = (u64::from(line), HINTS as u64 * HINT_BYTES);
            for time in 1..20_000 {
                // Addresses that lie `far` apart share their hint.
                let address = random.u64(1..3) * far + random.u64(..u64::from(sets * ways) * line);
                let (bytes, mut expected) = (if sets > 1 { random.u64(1..=16) } else { 1 }, false);
                for number in address / line..=(address + bytes - 1) / line {
                    let list = &mut lists[number as usize % sets as usize];
                    expected |= !list.contains(&number);
                    list.retain(|&other| other != number);
                    list.insert(0, number);
                    list.truncate(ways as usize);
                }
                let missed = !cache.shortcut().hits(address, line + 1 - bytes, time)
                    && cache.misses(address, bytes, time);
                assert_eq!(missed, expected, "access {time} of {sets} sets");
            }
        }
    }
}
