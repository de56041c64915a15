//! What the user asked to have counted.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The same for every process of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Simulate branch prediction and these caches: instruction, data, and last level.
    pub caches: Option<[Geometry; 3]>,
    /// Count only during calls of the functions with this name.
    pub within: Option<String>,
    /// The process id of dwell, if signals to it pause and resume the counting.
    pub paused_by: Option<u32>,
}

impl Settings {
    /// Whether translated code logs each block for Rust to count, instead of counting by itself.
    pub fn is_traced(&self) -> bool {
        self.caches.is_some() || self.within.is_some() || self.paused_by.is_some()
    }
}

/// The shape of a set-associative cache. Its numbers of sets and of bytes in a line are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    pub(crate) sets: u32,
    pub(crate) ways: u32,
    pub(crate) line: u32,
}

impl Geometry {
    /// 32 KiB 8-way first-level caches and an 8 MiB 16-way last level, with lines of 64 bytes.
    pub const DEFAULTS: [Self; 3] = [
        Self { sets: 64, ways: 8, line: 64 },
        Self { sets: 64, ways: 8, line: 64 },
        Self { sets: 8192, ways: 16, line: 64 },
    ];
    const MAX_BYTES: u64 = 2 << 30;

    /// A cache of exactly this size, or why there can be none.
    pub fn new(bytes: u64, ways: u32, line: u32) -> Result<Self, &'static str> {
        if !line.is_power_of_two() || !(16..=4096).contains(&line) {
            return Err("the line size must be a power of two from 16 to 4096");
        }
        if !(1..=1024).contains(&ways) || bytes > Self::MAX_BYTES {
            return Err("a cache has 1 to 1024 ways, and at most 2 GiB");
        }
        let sets = bytes / u64::from(ways * line);
        match sets.is_power_of_two() && bytes.is_multiple_of(u64::from(ways * line)) {
            true => Ok(Self { sets: sets as u32, ways, line }),
            false => Err("the size divided by the ways and the line size must be a power of two"),
        }
    }

    /// A cache of nearly this size, with more ways where the number of sets is no power of two.
    pub fn near(bytes: u64, ways: u32, line: u32) -> Result<Self, &'static str> {
        let lines = bytes.checked_div(line.into()).unwrap_or(0);
        let sets = 1 << lines.checked_div(ways.into()).and_then(u64::checked_ilog2).unwrap_or(0);
        Self::new(lines / sets * sets * u64::from(line), (lines / sets) as u32, line)
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = u64::from(self.sets) * u64::from(self.ways) * u64::from(self.line);
        let (shift, unit) =
            [(20, "M"), (10, "K")].into_iter().find(|it| bytes.trailing_zeros() >= it.0).unwrap_or((0, ""));
        write!(f, "{}{unit},{},{}", bytes >> shift, self.ways, self.line)
    }
}
