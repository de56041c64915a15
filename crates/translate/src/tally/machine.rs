//! The simulated processor, which runs paths through the cache and branch models and charges their misses.

use super::books::{MAX_INSTRUCTIONS, Miss, Misses};
use super::cache::Hierarchy;
use super::events::Repeat;
use super::predictor::{History, Predictor};
use super::shapes::Shape;
use super::traced::Model;
use crate::board::{Access, Ending, Geometry};

/// It runs even while counting is off, so that it is warm when that is on.
pub struct Machine {
    caches: Hierarchy,
    predictor: Predictor,
    clock: Clock,
    /// The last path, if it ended in an indirect branch. Where that went shows only when the next one begins.
    undecided: Option<&'static Shape>,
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
    fn charge(&mut self, shape: &Shape, instruction: u8, miss: Miss) {
        if self.is_counting {
            self.misses[shape.number(instruction) % MAX_INSTRUCTIONS][miss as usize] += 1;
            self.recent.get_or_insert_default()[miss as usize] += 1;
        }
    }

    /// Charges the branch that ends at an address with these low bits.
    #[cold]
    #[inline(never)]
    fn charge_branch(&mut self, shape: &Shape, end: u16) {
        let last_byte = end.wrapping_sub(shape.start as u16) - 1;
        self.charge(shape, shape.instruction_at(last_byte.into()), Miss::Branch);
    }

    #[cold]
    #[inline(never)]
    fn fetch_slowly(&mut self, shape: &Shape, line: u64, time: u64) {
        let levels = self.caches.access(Miss::Instruction, line, 1, time);
        for &miss in &[Miss::Instruction, Miss::LastLevel][..levels] {
            self.charge(shape, shape.instruction_at(line.saturating_sub(shape.start)), miss);
        }
    }

    #[cold]
    #[inline(never)]
    fn access_slowly(&mut self, shape: &Shape, access: &Access, address: u64, time: u64) {
        let levels = self.caches.access(Miss::Data, address, access.bytes.into(), time);
        for &miss in &[Miss::Data, Miss::LastLevel][..levels] {
            self.charge(shape, access.instruction, miss);
        }
    }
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
    fn run(&mut self, Clock { time, history }: &mut Clock, shape: &'static Shape, logged: &[u64]) {
        if let Some(previous) = self.undecided {
            self.undecided = None;
            if self.predictor.misses_target(previous.end, shape.start) {
                self.charge_branch(previous, previous.end as u16);
            }
        }
        for &end in shape.passed() {
            if self.predictor.misses_condition(history, end, false) {
                self.charge_branch(shape, end);
            }
        }
        match shape.ending {
            Ending::Conditional if self.predictor.misses_condition(history, shape.end as u16, true) => {
                self.charge_branch(shape, shape.end as u16)
            }
            Ending::Indirect => self.undecided = Some(shape),
            Ending::Conditional | Ending::Certain => {}
        }

        let line_bytes = u64::from(self.caches.instructions.geometry.line);
        let mut line = shape.start & line_bytes.wrapping_neg();
        while line < shape.end {
            *time += 1;
            if !self.caches.instructions.hits(line, 1, *time) {
                self.fetch_slowly(shape, line, *time);
            }
            line += line_bytes;
        }

        for (probe, &logged) in shape.probes.iter().zip(logged) {
            let address = logged.wrapping_add_signed(probe.offset);
            *time += 1;
            if !self.caches.data.hits(address, probe.room, *time) {
                self.access_slowly(shape, &probe.access, address, *time);
            }
        }
    }

    /// Runs a string instruction a line at a time, upwards. Its accesses are the source's, then the destination's.
    fn repeat(&mut self, shape: &Shape, repeat: &Repeat) {
        let Some(element) = shape.probes.first().map(|probe| probe.access) else { return };
        let (byte, bytes) = (Access { bytes: 1, ..element }, repeat.iterations * u64::from(element.bytes));
        let starts = &[repeat.source, repeat.destination][2 - shape.probes.len().min(2)..];
        for offset in (0..bytes).step_by(self.caches.data.geometry.line as usize).chain(bytes.checked_sub(1))
        {
            for start in starts {
                self.clock.time += 1;
                self.access_slowly(shape, &byte, start.wrapping_add(offset), self.clock.time);
            }
        }
    }

    #[inline(always)]
    fn take_misses(&mut self) -> Option<[u64; Miss::KINDS]> {
        self.recent.take()
    }
}
