//! Counts from a log of every path, and passes it on to the simulated processor if there is one.

use super::books::{Books, Cost, MAX_COUNTERS, Miss, Misses, TRACED_PAIRS};
use super::calls::{CallBooks, Calls};
use super::costs::Costs;
use super::events::{Kind, Repeat, Transfer, number};
use super::machine::Machine;
use super::prefetch;
use super::shapes::{Shape, Shapes, Work};
use crate::board::Board;

pub struct Tracer {
    board: &'static Board,
    pub shapes: Shapes,
    pub calls: Calls<'static, TRACED_PAIRS>,
    machine: Option<Machine>,
}

impl Tracer {
    pub fn new(
        board: &'static Board,
        shapes: Shapes,
        calls: &'static mut CallBooks<TRACED_PAIRS>,
        misses: &'static mut Misses,
    ) -> Self {
        let machine = board.settings.caches.map(|geometries| Machine::new(geometries, misses));
        Self { board, shapes, calls: Calls::new(calls, board.settings.within.is_some()), machine }
    }

    pub fn settle(&mut self, books: &mut Books) {
        let Self { board, shapes, calls, machine } = self;
        let Books { events, counters, .. } = books;
        calls.paused = board.is_paused();
        events.drain(|words| match machine {
            Some(machine) => take_in(words, *shapes, counters, calls, machine),
            None => take_in(words, *shapes, counters, calls, &mut NoModel),
        });
    }
}

/// What else sees each path. It is a type, so that counting without a model does not pay for asking.
pub trait Model {
    /// What it keeps in registers during a run of paths.
    type State;

    fn begin(&mut self, is_counting: bool) -> Self::State;

    fn run(&mut self, _: &mut Self::State, _: Shape, _logged: &[u64]) {}

    fn end(&mut self, _: Self::State) {}

    fn repeat(&mut self, _: Shape, _: &Repeat) {}

    /// The misses since the last call, if there were any.
    fn take_misses(&mut self) -> Option<[u64; Miss::KINDS]> {
        None
    }
}

struct NoModel;

impl Model for NoModel {
    type State = ();

    fn begin(&mut self, _: bool) {}
}

fn take_in(
    mut words: &[u64],
    shapes: Shapes,
    counters: &mut [u64; MAX_COUNTERS],
    calls: &mut Calls<TRACED_PAIRS>,
    model: &mut impl Model,
) {
    loop {
        let is_counting = calls.stack().is_counting();
        let work = match is_counting {
            true => take_in_paths::<true>(&mut words, shapes, counters, model),
            false => take_in_paths::<false>(&mut words, shapes, counters, model),
        };
        let mut now = *calls.now() + work.costs(1);
        if let Some(misses) = model.take_misses() {
            now = now + Costs::of(Cost::Misses as usize, misses);
        }
        *calls.now() = now;
        let Some((&first, rest)) = words.split_first() else { break };
        match Kind::of(first) {
            Kind::Edge => {
                counters[number(first) as usize % MAX_COUNTERS] += u64::from(is_counting);
                words = rest;
            }
            Kind::Repeat => {
                let Some(repeat) = Repeat::read(&mut words) else { break };
                let (shape, times) = (shapes.get(repeat.number), u64::from(is_counting) * repeat.iterations);
                counters[shape.head.counter as usize % MAX_COUNTERS] += times;
                *calls.now() = now + shape.head.work.costs(times);
                model.repeat(shape, &repeat);
            }
            _ => {
                let Some(transfer) = Transfer::read(&mut words) else { break };
                let usual = calls.stack().transfer(now, now.get(Cost::Instructions), transfer);
                let entered = usual.unwrap_or_else(|| calls.transfer(now, transfer));
                *calls.now() = now + Costs::of(Cost::Calls as usize, [entered]);
            }
        }
    }
}

/// Takes in the paths at the front of `words`. By itself, this loop has enough registers.
#[inline(never)]
fn take_in_paths<const IS_COUNTING: bool>(
    words: &mut &[u64],
    shapes: Shapes,
    counters: &mut [u64; MAX_COUNTERS],
    model: &mut impl Model,
) -> Work {
    let (mut left, mut work, mut state) = (*words, Work::default(), model.begin(IS_COUNTING));
    while let Some((&first, rest)) = left.split_first()
        && Kind::of(first) == Kind::Path
        && let shape = shapes.get(number(first))
        && let Some((logged, rest)) = rest.split_at_checked(shape.accesses.len())
    {
        rest.first().into_iter().for_each(|&next| shapes.expect(number(next)));
        let counter = &mut counters[shape.head.counter as usize % MAX_COUNTERS];
        prefetch(counter);
        model.run(&mut state, shape, logged);
        if IS_COUNTING {
            *counter += 1;
            work += shape.head.work;
        }
        left = rest;
    }
    model.end(state);
    *words = left;
    work
}
