//! The cache model: first-level caches for instructions and data over one shared last level.
//!
//! Each is set-associative, replaces the least recently used line, and allocates on a write. Addresses are
//! virtual and nothing is prefetched. An access that straddles lines counts as at most one miss. This is the
//! model that Cachegrind documents, so the two can be compared. Each thread has caches of its own, which
//! keeps its counts independent of the scheduler.
//!
//! At the first level nearly every access hits, but which way of its set is hard for the host to predict. So each
//! line carries the time of its last use, and has a *home* that follows from its address. A hit is one look there.
//! The last level is too large for that to pay, and keeps each set in order of use.

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::Zeroable;

use super::{Miss, prefetch};
use crate::board::Geometry;

/// Far more than a first-level cache has lines, so that two of those seldom share one.
const HOMES: usize = 1 << 13;
/// One home serves this many bytes, whatever the size of a line.
const HOME_BYTES: u64 = 64;

trait Level {
    fn geometry(&self) -> Geometry;

    /// Uses the line at `start`, whose set has these `ways`, and says whether it was missing.
    fn misses_line(&mut self, start: u64, ways: Range<usize>, time: u64) -> bool;

    /// Uses `bytes` at `address`, and says whether any of them were missing. `time` must never fall.
    #[inline(always)]
    fn misses(&mut self, address: u64, bytes: u64, time: u64) -> bool {
        let geometry = self.geometry();
        let mask = u64::from(geometry.line).wrapping_neg();
        let (mut start, last, mut missed) = (address & mask, address.wrapping_add(bytes - 1) & mask, false);
        loop {
            missed |= self.misses_line(start, set_of(start, geometry), time);
            if std::mem::replace(&mut start, last) == last {
                return missed;
            }
        }
    }
}

/// The ways that can hold the line of an address.
#[inline(always)]
fn set_of(address: u64, Geometry { sets, ways, line }: Geometry) -> Range<usize> {
    let first = (address >> line.trailing_zeros() & u64::from(sets - 1)) as usize * ways as usize;
    first..first + ways as usize
}

#[derive(Clone, Copy, Zeroable)]
struct Line {
    /// Its address. A program cannot use line 0, so that means "empty".
    start: u64,
    used: u64,
}

pub struct FirstLevel {
    pub geometry: Geometry,
    homes: [Line; HOMES],
    /// The way of the line in each home.
    owners: [u32; HOMES],
    /// The time in a way is current only while another line has taken its line's home.
    ways: Box<[Line]>,
}

fn home(address: u64) -> usize {
    (address / HOME_BYTES) as usize % HOMES
}

fn empty_ways<T: Zeroable>(geometry: Geometry) -> Box<[T]> {
    bytemuck::zeroed_slice_box(geometry.sets as usize * geometry.ways as usize)
}

impl FirstLevel {
    fn new(geometry: Geometry) -> Self {
        Self { geometry, homes: [Line::zeroed(); _], owners: [0; _], ways: empty_ways(geometry) }
    }

    /// Uses `address` if its home has a line that starts less than `room` before it, and says whether it did.
    #[inline(always)]
    pub fn hits(&mut self, address: u64, room: u64, time: u64) -> bool {
        let line = &mut self.homes[home(address)];
        let is_hit = address.wrapping_sub(line.start) < room;
        if is_hit {
            line.used = time;
        }
        is_hit
    }
}

impl Level for FirstLevel {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    #[inline(always)]
    fn misses_line(&mut self, start: u64, ways: Range<usize>, time: u64) -> bool {
        if self.hits(start, 1, time) {
            return false;
        }
        // The line itself comes before all others, and then the one that was used least recently.
        let (mut index, mut least) = (0, u64::MAX);
        for (candidate, way) in ways.clone().zip(&self.ways[ways]) {
            let at_home = self.homes[home(way.start)];
            let used = select_unpredictable(at_home.start == way.start, at_home.used, way.used);
            let rank = select_unpredictable(way.start == start, 0, used + 1);
            (index, least) = select_unpredictable(rank < least, (candidate, rank), (index, least));
        }
        let evicted = std::mem::replace(&mut self.ways[index].start, start);
        if self.homes[home(evicted)].start == evicted {
            self.homes[home(evicted)] = Line::zeroed();
        }
        let displaced = std::mem::replace(&mut self.homes[home(start)], Line { start, used: time });
        let owner = std::mem::replace(&mut self.owners[home(start)], index as u32);
        if displaced.start != 0 {
            self.ways[owner as usize].used = displaced.used;
        }
        least != 0
    }
}

struct LastLevel {
    geometry: Geometry,
    /// The addresses of the lines. Each set has its most recent one first.
    ways: Box<[u64]>,
}

impl Level for LastLevel {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    #[inline(always)]
    fn misses_line(&mut self, start: u64, ways: Range<usize>, _: u64) -> bool {
        let mut moved = start;
        self.ways[ways].iter_mut().all(|way| {
            std::mem::swap(way, &mut moved);
            moved != start
        })
    }
}

pub struct Hierarchy {
    pub instructions: FirstLevel,
    pub data: FirstLevel,
    last_level: LastLevel,
}

impl Hierarchy {
    pub fn new([instructions, data, last]: [Geometry; 3]) -> Self {
        let last_level = LastLevel { geometry: last, ways: empty_ways(last) };
        Self { instructions: FirstLevel::new(instructions), data: FirstLevel::new(data), last_level }
    }

    /// Makes an access through the first-level cache that has misses of the kind `first`. It says how many
    /// levels missed.
    #[inline(always)]
    pub fn access(&mut self, first: Miss, address: u64, bytes: u64, time: u64) -> usize {
        prefetch(self.last_level.ways.as_ptr().wrapping_add(set_of(address, self.last_level.geometry).start));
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
                (Hierarchy::new([Geometry { sets, ways, line }; 3]), vec![vec![]; sets as usize]);
            let (line, far) = (u64::from(line), HOMES as u64 * HOME_BYTES);
            for time in 1..20_000 {
                // Addresses that lie `far` apart share their home.
                let address = random.u64(1..3) * far + random.u64(..u64::from(sets * ways) * line);
                let (bytes, mut expected) = (if sets > 1 { random.u64(1..=16) } else { 1 }, false);
                for number in address / line..=(address + bytes - 1) / line {
                    let list = &mut lists[number as usize % sets as usize];
                    expected |= !list.contains(&number);
                    list.retain(|&other| other != number);
                    list.insert(0, number);
                    list.truncate(ways as usize);
                }
                let first = !cache.data.hits(address, line + 1 - bytes, time)
                    && cache.data.misses(address, bytes, time);
                let last = cache.last_level.misses(address, bytes, time);
                assert_eq!([first, last], [expected; 2], "access {time} of {sets} sets");
            }
        }
    }
}
