//! Turns what translated code logs into counts.
//!
//! Translated code does as little as it can. It appends [events](events) to its thread's buffer, and when
//! that is full, or before a system call, the thread settles them here in one batch.
//!
//! - *Inline* counting is the fastest. Each block adds to its own counter and to a running total in a register.
//!   Only calls and returns are events. Each carries the total, from which `calls` derives inclusive costs.
//! - *Traced* counting makes an event of every path through a trace, with the addresses that it used. That lets
//!   `traced` simulate caches, and leave out what runs while counting is off.
//!
//! All results go to the thread's [`Books`] in shared memory, where dwell reads them through a [`Snapshot`].

mod books;
mod cache;
mod calls;
mod costs;
pub(crate) mod events;
mod machine;
mod predictor;
mod samples;
mod shapes;
mod snapshot;
mod traced;

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

pub(crate) use self::books::{Books, MAX_ARCS, MAX_COUNTERS, MAX_FUNCTIONS, MAX_INSTRUCTIONS};
pub use self::books::{Cost, Miss};
use self::books::{INLINE_PAIRS, InlineBooks, TracedBooks};
use self::calls::Calls;
pub(crate) use self::calls::{Entry, Frames};
use self::costs::Costs;
use self::events::{Kind, Repeat, Transfer};
pub use self::samples::Node;
pub(crate) use self::shapes::{Draft, Shapes};
pub use self::snapshot::{ArcCount, Snapshot};
use self::traced::Tracer;
use crate::board::{Board, Settings};

/// One thread's counting.
pub(crate) struct Tally {
    pub books: &'static mut Books,
    method: Method,
}

enum Method {
    Inline(Calls<'static, INLINE_PAIRS>),
    Traced(Box<Tracer>),
}

/// How much of a slot a thread's books take.
pub(crate) fn books_bytes(settings: &Settings) -> u64 {
    let bytes = if settings.is_traced() { size_of::<TracedBooks>() } else { size_of::<InlineBooks>() };
    (bytes as u64).next_multiple_of(crate::sys::PAGE)
}

/// Runs `$body` with `$calls` bound to the call stack of either method.
macro_rules! with_calls {
    ($tally:expr, $calls:ident => $body:expr) => {
        match &mut $tally.method {
            Method::Inline($calls) => $body,
            Method::Traced(tracer) => {
                let $calls = &mut tracer.calls;
                $body
            }
        }
    };
}

impl Tally {
    /// Starts counting in empty books. There must be `shapes` exactly if the settings log paths.
    ///
    /// # Safety
    /// `start` must be [`books_bytes`] of zeros that outlive the tally, and that only this thread writes to.
    pub unsafe fn new(start: u64, board: &'static Board, shapes: Option<Shapes>) -> Self {
        let (books, method) = if let Some(shapes) = shapes {
            // SAFETY: the caller vouches for it.
            let TracedBooks { books, calls, misses } = unsafe { &mut *(start as *mut TracedBooks) };
            (books, Method::Traced(Box::new(Tracer::new(board, shapes, calls, misses))))
        } else {
            // SAFETY: as above.
            let InlineBooks { books, calls } = unsafe { &mut *(start as *mut InlineBooks) };
            (books, Method::Inline(Calls::new(calls, false)))
        };
        books.events.clear();
        Self { books, method }
    }

    /// What translated code keeps in its own register: the running total, or else the place of the next event.
    pub fn kept(&self) -> u64 {
        match self.method {
            Method::Inline(_) => self.books.total,
            Method::Traced(_) => self.books.events.position(),
        }
    }

    /// Takes that value back, when translated code has exited.
    pub fn keep(&mut self, value: u64) {
        match self.method {
            Method::Inline(_) => self.books.total = value,
            Method::Traced(_) => self.books.events.set_position(value),
        }
    }

    /// Takes in the events logged so far.
    pub fn settle(&mut self) {
        match &mut self.method {
            Method::Inline(calls) => settle_inline(self.books, calls),
            Method::Traced(tracer) => tracer.settle(self.books),
        }
    }

    /// Notes that a function was entered by no instruction, as a signal handler is. The events must be settled.
    pub fn enter(&mut self, entry: Entry, sp: u64) {
        with_calls!(self, calls => calls.call(entry, sp));
    }

    /// The calls in progress. The events must be settled.
    pub fn frames(&mut self) -> Frames {
        with_calls!(self, calls => calls.frames())
    }

    /// Goes on inside calls that were made before this thread began.
    pub fn inherit(&mut self, frames: &Frames) {
        with_calls!(self, calls => calls.reopen(frames));
    }

    /// Counts the `prefix` that ran instead of a `block` of which a fault has `left` some instructions.
    /// Both are numbers as events have them.
    pub fn cut_short(&mut self, block: u32, prefix: u32, left: u8, was_counted: bool) {
        let books = &mut *self.books;
        match &self.method {
            Method::Inline(_) => {
                books.counters[block as usize] -= u64::from(was_counted);
                books.counters[prefix as usize] += 1;
                books.total -= u64::from(left);
            }
            Method::Traced(tracer) => {
                let whole = tracer.shapes.get(block);
                let logged = if was_counted { whole.words() } else { whole.head.words_before.into() };
                books.events.complete_path(logged, prefix, tracer.shapes.get(prefix).words());
            }
        }
    }
}

/// Has the host fetch memory that is about to be used.
#[inline(always)]
fn prefetch<T>(place: *const T) {
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(place.cast()) };
}

fn settle_inline(books: &mut Books, calls: &mut Calls<INLINE_PAIRS>) {
    let Books { events, counters, total, iterations, .. } = books;
    // What the running total lacks.
    let mut unlogged = Costs::of(0, [*iterations, calls.now().get(Cost::Calls)]);
    events.drain(|mut words| {
        while let Some(&first) = take_in_usual(&mut words, calls, &mut unlogged).first() {
            if Kind::of(first) == Kind::Repeat {
                let Some(repeat) = Repeat::read(&mut words) else { break };
                counters[repeat.number as usize % MAX_COUNTERS] += repeat.iterations;
                unlogged = unlogged + Costs::of(0, [repeat.iterations]);
            } else {
                let Some(transfer) = Transfer::read(&mut words) else { break };
                let entered = calls.transfer(unlogged + Costs::of(0, [transfer.total]), transfer);
                unlogged = unlogged + Costs::of(Cost::Calls as usize, [entered]);
            }
        }
    });
    *iterations = unlogged.get(Cost::Instructions);
    *calls.now() = unlogged + Costs::of(0, [*total]);
}

/// Takes the usual transfers off the front of `words`, and returns the rest. By itself, it has enough registers.
#[inline(never)]
fn take_in_usual<'w>(
    words: &mut &'w [u64],
    calls: &mut Calls<INLINE_PAIRS>,
    unlogged: &mut Costs<INLINE_PAIRS>,
) -> &'w [u64] {
    let (mut stack, mut extra, mut rest) = (calls.stack(), *unlogged, *words);
    let repeated = extra.get(Cost::Instructions);
    while let Some(transfer) = Transfer::read(&mut { rest })
        && let now = extra + Costs::of(0, [transfer.total])
        && let Some(entered) = stack.transfer(now, transfer.total.wrapping_add(repeated), transfer)
    {
        extra = extra + Costs::of(Cost::Calls as usize, [entered]);
        rest = &rest[Transfer::WORDS..];
    }
    (*words, *unlogged) = (rest, extra);
    rest
}
