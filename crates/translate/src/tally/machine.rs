//! The simulated processor, which runs paths through the cache and branch models and charges their misses.

use super::books::{MAX_INSTRUCTIONS, Miss, Misses};
use super::cache::Hierarchy;
use super::events::Repeat;
use super::predictor::{History, Predictor};
use super::prefetch;
use super::shapes::{Head, Probe, Shape};
use super::traced::Model;
use crate::board::{Ending, Geometry};

/// It runs even while counting is off, so that it is warm when that is on.
pub struct Machine {
    caches: Hierarchy,
    predictor: Predictor,
    clock: Clock,
    /// The last path, if it ended in an indirect branch. Where that went shows only when the next one begins.
    undecided: Option<(&'static Head, &'static Probe)>,
    misses: &'static mut Misses,
    is_counting: bool,
    /// The misses that are not yet among the thread's costs.
    recent: Option<[u64; Miss::KINDS]>,
}

/// The part of the processor's state that each path must wait for, and so belongs in registers.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// The number of accesses so far.
    time: u64,
    history: History,
}

impl Machine {
    pub fn new(geometries: [Geometry; 3], misses: &'static mut Misses) -> Self {
        let (caches, predictor) = (Hierarchy::new(geometries), Predictor::new());
        let (clock, undecided, is_counting, recent) = Default::default();
        Self { caches, predictor, clock, undecided, misses, is_counting, recent }
    }

    #[inline(always)]
    fn misses_of(&mut self, path: &Head, probe: &Probe) -> &mut [u64; Miss::KINDS] {
        &mut self.misses
            [(path.first_instruction as usize + usize::from(probe.instruction)) % MAX_INSTRUCTIONS]
    }

    #[inline(always)]
    fn charge(&mut self, path: &Head, probe: &Probe, miss: Miss) {
        if self.is_counting {
            self.misses_of(path, probe)[miss as usize] += 1;
            self.recent.get_or_insert_default()[miss as usize] += 1;
        }
    }

    #[cold]
    #[inline(never)]
    fn charge_branch(&mut self, path: &Head, branch: &Probe) {
        self.charge(path, branch, Miss::Branch);
    }

    /// Makes an access that may miss, through the first-level cache that has misses of the kind `first`.
    #[cold]
    #[inline(never)]
    fn access_slowly(&mut self, first: Miss, path: &Head, probe: &Probe, address: u64, time: u64) {
        prefetch(self.misses_of(path, probe));
        let levels = self.caches.access(first, address, probe.bytes.into(), time);
        [first, Miss::LastLevel][..levels].iter().for_each(|&miss| self.charge(path, probe, miss));
    }
}

#[inline(always)]
fn address(base: u64, probe: &Probe) -> u64 {
    base.wrapping_add_signed(probe.offset.into())
}

impl Model for Machine {
    type State = Clock;

    #[inline(always)]
    fn begin(&mut self, is_counting: bool) -> Clock {
        self.is_counting = is_counting;
        self.clock
    }

    #[inline(always)]
    fn end(&mut self, clock: Clock) {
        self.clock = clock;
    }

    #[inline(always)]
    fn run(&mut self, Clock { time, history }: &mut Clock, shape: Shape, logged: &[u64]) {
        let (path, mut passed) = (shape.head, shape.branches);
        if let Some((previous, branch)) = self.undecided {
            self.undecided = None;
            if self.predictor.misses_target(address(previous.start, branch), path.start) {
                self.charge_branch(previous, branch);
            }
        }
        let last = if path.ending == Ending::Certain { None } else { passed.split_off_last() };
        for branch in passed {
            if self.predictor.misses_condition(history, address(path.start, branch), false) {
                self.charge_branch(path, branch);
            }
        }
        match last {
            Some(branch) if path.ending == Ending::Indirect => self.undecided = Some((path, branch)),
            Some(branch) if self.predictor.misses_condition(history, address(path.start, branch), true) => {
                self.charge_branch(path, branch)
            }
            _ => {}
        }
        for fetch in shape.fetches {
            *time += 1;
            if !self.caches.instructions.hits(address(path.start, fetch), 1, *time) {
                self.access_slowly(Miss::Instruction, path, fetch, address(path.start, fetch), *time);
            }
        }
        for (access, &logged) in shape.accesses.iter().zip(logged) {
            *time += 1;
            if !self.caches.data.hits(address(logged, access), access.room.into(), *time) {
                self.access_slowly(Miss::Data, path, access, address(logged, access), *time);
            }
        }
    }

    /// Runs a string instruction a line at a time, upwards. Its accesses are the source's, then the destination's.
    fn repeat(&mut self, shape: Shape, repeat: &Repeat) {
        let Some(mut byte) = shape.accesses.first().copied() else { return };
        let bytes = repeat.iterations * u64::from(std::mem::replace(&mut byte.bytes, 1));
        let starts = &[repeat.source, repeat.destination][2 - shape.accesses.len().min(2)..];
        let line_bytes = self.caches.data.geometry.line as usize;
        for offset in (0..bytes).step_by(line_bytes).chain(bytes.checked_sub(1)) {
            for start in starts {
                self.clock.time += 1;
                self.access_slowly(
                    Miss::Data,
                    shape.head,
                    &byte,
                    start.wrapping_add(offset),
                    self.clock.time,
                );
            }
        }
    }

    #[inline(always)]
    fn take_misses(&mut self) -> Option<[u64; Miss::KINDS]> {
        self.recent.take()
    }
}
