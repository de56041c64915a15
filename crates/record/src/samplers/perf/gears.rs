//! Chooses how fast the clock samples.
//!
//! A thread's first sample comes after one whole period of its CPU time, so threads that run less than that
//! are never seen: while much of the work is in new threads, a much faster clock takes over. And a clock whose
//! period is below the kernel's tick reprograms the timer hardware on every context switch, which is slow in a
//! virtual machine: while threads switch all the time, a slower clock takes over.

use crate::clock::{MICROSECOND, SECOND};
use crate::samplers::{Event, What};

/// The fine clock runs while this many threads have started within [`BRIEF_WINDOW`], and the whole program has
/// since run for fewer than [`BRIEF_PERIODS`] normal periods for each of them.
const BRIEF_THREADS: usize = 8;
const BRIEF_WINDOW: u64 = SECOND / 2;
const BRIEF_PERIODS: u64 = 6;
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
    /// The CPU time that all samples stand for.
    sampled: u64,
    /// The time and `sampled` at the last few starts of threads.
    births: [Option<(u64, u64)>; BRIEF_THREADS],
    switching: bool,
    /// How many of the reported rates were frequent, and how many there were.
    frequent: u32,
    reported: u32,
}

impl Gearbox {
    pub fn observe(&mut self, event: &Event) {
        match &event.what {
            What::Sampled(sample) if sample.counter.is_none() => self.sampled += sample.weight,
            What::Started { .. } => {
                self.births.rotate_left(1);
                self.births[BRIEF_THREADS - 1] = Some((event.time, self.sampled));
            }
            _ => {}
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

    pub fn gear(&self, now: u64, period: u64) -> Gear {
        let is_recent = |(time, sampled)| {
            now < time + BRIEF_WINDOW
                && self.sampled - sampled < BRIEF_THREADS as u64 * BRIEF_PERIODS * period
        };
        if self.births[0].is_some_and(is_recent) {
            Gear::Fine
        } else if self.switching {
            Gear::Slow
        } else {
            Gear::Normal
        }
    }
}
