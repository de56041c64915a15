//! Counts from a log of every block, and runs the cache and branch models over it.

use super::books::{Books, Cost, MAX_COUNTERS, MAX_INSTRUCTIONS, Miss, Misses, TRACED_COSTS};
use super::cache::Hierarchy;
use super::calls::{CallBooks, Calls};
use super::events::{Event, Repeat};
use super::predictor::Predictor;
use super::shapes::{Shape, Shapes};
use crate::board::{Board, Ending};

pub struct Tracer {
    board: &'static Board,
    shapes: Shapes,
    pub calls: Calls<'static, TRACED_COSTS>,
    misses: &'static mut Misses,
    machine: Option<Machine>,
}

/// The simulated processor.
struct Machine {
    caches: Hierarchy,
    predictor: Predictor,
    /// The last block and its counter. Where its branch went shows only when the next one begins.
    previous: (&'static Shape, u32),
}

impl Tracer {
    pub fn new(
        board: &'static Board,
        shapes: Shapes,
        calls: &'static mut CallBooks<TRACED_COSTS>,
        misses: &'static mut Misses,
    ) -> Self {
        let machine = board.settings.caches.map(|geometries| Machine {
            caches: Hierarchy::new(geometries),
            predictor: Predictor::new(),
            previous: (&Shape::EMPTY, 0),
        });
        let mut calls = Calls::new(calls, board.settings.within.is_some());
        calls.paused = board.is_paused();
        Self { board, shapes, calls, misses, machine }
    }

    pub fn settle(&mut self, books: &mut Books, fs: u64) {
        let Self { board, shapes, calls, misses, machine } = self;
        let Books { events, counters, .. } = books;
        calls.paused = board.is_paused();
        let mut count = |calls: &mut Calls<TRACED_COSTS>, counter: u32, shape: &Shape, times: u64| {
            if calls.is_counting() {
                counters[counter as usize % MAX_COUNTERS] += times;
                let now = calls.now();
                now[Cost::Instructions as usize] += times * u64::from(shape.instructions());
                now[Cost::Reads as usize] += times * u64::from(shape.reads);
                now[Cost::Writes as usize] += times * u64::from(shape.writes);
                now[Cost::Branches as usize] += times * u64::from(shape.ending != Ending::Certain);
            }
        };
        // The models run even while counting is off, so that they are warm when it is on.
        let mut charge = |calls: &mut Calls<TRACED_COSTS>, shape: &Shape, instruction: u8, miss: Miss| {
            if calls.is_counting() {
                misses[(shape.first_instruction as usize + usize::from(instruction)) % MAX_INSTRUCTIONS]
                    [miss as usize] += 1;
                calls.now()[Cost::Misses as usize + miss as usize] += 1;
            }
        };
        events.drain(|words| match Event::read(words) {
            Event::Block(counter) => {
                let shape = shapes.get(counter);
                count(calls, counter, shape, 1);
                if let Some(machine) = machine {
                    let addresses = words.take(shape.accesses.len());
                    machine
                        .run(shape, counter, addresses, fs, |shape, at, miss| charge(calls, shape, at, miss));
                }
            }
            Event::Edge(counter) => count(calls, counter, &Shape::EMPTY, 1),
            Event::Repeat(repeat) => {
                let shape = shapes.get(repeat.counter);
                count(calls, repeat.counter, shape, repeat.iterations);
                if let Some(machine) = machine {
                    machine.repeat(shape, &repeat, |miss| charge(calls, shape, 0, miss));
                }
            }
            Event::Transfer { kind, entry, sp, .. } => calls.transfer(kind, entry, sp),
        });
    }
}

impl Machine {
    /// Runs one block, and reports each miss with the block and the instruction that had it.
    #[inline(always)]
    fn run(
        &mut self,
        shape: &'static Shape,
        counter: u32,
        addresses: &[u64],
        fs: u64,
        mut report: impl FnMut(&Shape, u8, Miss),
    ) {
        let (previous, previous_counter) = std::mem::replace(&mut self.previous, (shape, counter));
        let branch = previous.address + u64::from(previous.bytes);
        let mispredicted = match previous.ending {
            Ending::Certain => false,
            Ending::Conditional => self.predictor.misses_condition(branch, shape.follows != previous_counter),
            Ending::Indirect => self.predictor.misses_target(branch, shape.address),
        };
        if mispredicted {
            report(previous, previous.instructions() - 1, Miss::Branch);
        }

        let (bits, end) = (self.caches.instructions.line_bits, shape.address + u64::from(shape.bytes));
        let mut fetched = shape.address;
        while fetched < end {
            if self.caches.instructions.misses_line(fetched >> bits) {
                let instruction = shape.instruction_at(fetched);
                self.caches.refill(Miss::Instruction, fetched, 1, |miss| report(shape, instruction, miss));
            }
            fetched = ((fetched >> bits) + 1) << bits;
        }

        for (access, &offset) in shape.accesses.iter().zip(addresses) {
            let address = offset.wrapping_add(if access.thread_local { fs } else { 0 });
            if self.caches.data.misses(address, access.bytes) {
                self.caches.refill(Miss::Data, address, access.bytes, |miss| {
                    report(shape, access.instruction, miss)
                });
            }
        }
    }

    /// Runs a string instruction a line at a time, upwards. Its accesses are the source's, then the destination's.
    fn repeat(&mut self, shape: &Shape, repeat: &Repeat, mut report: impl FnMut(Miss)) {
        let Some(element) = shape.accesses.first() else { return };
        let (bits, bytes) = (self.caches.data.line_bits, repeat.iterations * u64::from(element.bytes));
        let starts = &[repeat.source, repeat.destination][2 - shape.accesses.len().min(2)..];
        for offset in (0..bytes).step_by(1 << bits).chain(bytes.checked_sub(1)) {
            for address in starts.iter().map(|start| start.wrapping_add(offset)) {
                if self.caches.data.misses_line(address >> bits) {
                    self.caches.refill(Miss::Data, address, 1, &mut report);
                }
            }
        }
    }
}
