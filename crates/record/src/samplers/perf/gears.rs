//! Chooses how fast the clock samples.
//!
//! A thread's first sample comes after one whole period, so threads that live less than that are never
//! seen: while many come and go, a much faster clock takes over. And a clock whose period is below the
//! kernel's tick reprograms the timer hardware on every context switch, which is slow in a virtual
//! machine: while threads switch all the time, a slower clock takes over.

use rustc_hash::FxHashMap;

use crate::clock::{MICROSECOND, MILLISECOND};
use crate::samplers::{Event, What};

/// A thread is brief if it lives fewer than this many normal periods.
const BRIEF_PERIODS: u64 = 4;
/// The fine clock runs while this many brief threads have ended within [`BRIEF_WINDOW`].
const BRIEF_THREADS: usize = 8;
const BRIEF_WINDOW: u64 = 50 * MILLISECOND;
/// Switches a second from which the slow clock runs. It stops again below half of this.
const FREQUENT_SWITCHES: u64 = 15_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gear {
    Slow,
    #[default]
    Normal,
    Fine,
}

impl Gear {
    pub fn period(self, normal: u64) -> u64 {
        match self {
            Self::Slow => normal.max(10_101 * MICROSECOND),
            Self::Normal => normal,
            Self::Fine => (normal / 8).max(20 * MICROSECOND),
        }
    }
}

#[derive(Default)]
pub struct Gearbox {
    births: FxHashMap<u32, u64>,
    /// When the last few brief threads ended.
    brief_ends: [u64; BRIEF_THREADS],
    switching: bool,
    /// How many of the reported rates were frequent, and how many there were.
    frequent: u32,
    reported: u32,
}

impl Gearbox {
    pub fn observe(&mut self, event: &Event, period: u64) {
        let birth = match event.what {
            What::Started { .. } => self.births.insert(event.task.tid, event.time).and(None),
            What::Ended { .. } => self.births.remove(&event.task.tid),
            _ => None,
        };
        if birth.is_some_and(|birth| event.time < birth + BRIEF_PERIODS * period) {
            self.brief_ends.rotate_left(1);
            self.brief_ends[BRIEF_THREADS - 1] = event.time;
        }
    }

    pub fn set_switch_rate(&mut self, rate: u64) {
        self.switching = rate >= if self.switching { FREQUENT_SWITCHES / 2 } else { FREQUENT_SWITCHES };
        self.frequent += u32::from(self.switching);
        self.reported += 1;
    }

    /// Whether the slow clock ran for a tenth of the time or more.
    pub fn has_slowed(&self) -> bool {
        self.frequent > self.reported / 10
    }

    pub fn gear(&self, now: u64) -> Gear {
        if self.brief_ends[0] + BRIEF_WINDOW > now {
            Gear::Fine
        } else if self.switching {
            Gear::Slow
        } else {
            Gear::Normal
        }
    }
}
