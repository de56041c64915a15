//! A thread's books as dwell reads them.

use std::io;

use super::books::{Books, InlineBooks, Miss, TracedBooks};
use super::calls::{CallBooks, Calls};
use super::costs::Costs;
use super::{Cost, Node, books_bytes, settle_inline};
use crate::board::{Board, Slot};
use crate::sys;

/// The calls along one arc.
pub struct ArcCount<'a> {
    /// How many were made.
    pub calls: u64,
    /// If it leads to a stub of the PLT, the arc by which that went on.
    pub forwarded: Option<usize>,
    /// Their inclusive [costs](super::Cost).
    pub costs: &'a [u64],
}

/// A private copy of a thread's books, closed as if the thread had ended now.
///
/// That of a thread that still runs may be torn, so numbers in it must be checked before they are trusted.
pub struct Snapshot {
    start: u64,
    bytes: u64,
    traced: bool,
}

/// Runs `$body` with `$calls` bound to the call books of either layout.
macro_rules! with_call_books {
    ($snapshot:expr, $calls:ident => $body:expr) => {
        if $snapshot.traced {
            let $calls = &$snapshot.view::<TracedBooks>().calls;
            $body
        } else {
            let $calls = &$snapshot.view::<InlineBooks>().calls;
            $body
        }
    };
}

impl Snapshot {
    /// Reads the slot of a thread. `lengths` has the instructions that each counter of its program stands for.
    pub fn new(board: &Board, slot: Slot, lengths: impl Iterator<Item = u64>) -> io::Result<Self> {
        let (bytes, traced) = (books_bytes(&board.settings), board.settings.is_traced());
        // SAFETY: the mapping is new and private, and any bytes are valid books of the layout in use.
        unsafe {
            let start = board.map(slot, 0, bytes, libc::MAP_PRIVATE)?;
            if traced {
                finish(&mut (*(start as *mut TracedBooks)).calls, |_| {});
            } else {
                // A killed thread leaves events behind. Traced ones would need the process's shapes and caches.
                let InlineBooks { books, calls } = &mut *(start as *mut InlineBooks);
                if books.events.draining != 0 {
                    books.events.clear();
                }
                finish(calls, |calls| {
                    settle_inline(books, calls);
                    // The running total of a thread that was killed, or still runs, is in a register.
                    let runs = lengths.zip(&books.counters);
                    let total =
                        runs.fold(0u64, |sum, (length, &count)| sum.wrapping_add(length.wrapping_mul(count)));
                    *calls.now() = Costs::of(0, [total, calls.now().get(Cost::Calls)]);
                });
            }
            Ok(Self { start, bytes, traced })
        }
    }

    fn view<T>(&self) -> &T {
        // SAFETY: `T` is the layout in use or its first field, and the mapping lasts as long as `self`.
        unsafe { &*(self.start as *const T) }
    }

    /// The value of each counter.
    pub fn counters(&self) -> &[u64] {
        &self.view::<Books>().counters
    }

    /// Whether the counter of a block lacks the runs that went on to the block after it.
    pub fn counts_paths(&self) -> bool {
        self.traced
    }

    /// The misses of each instruction, numbered through the blocks in the order of their definitions.
    pub fn misses(&self) -> &[[u64; Miss::KINDS]] {
        if self.traced { &self.view::<TracedBooks>().misses } else { &[] }
    }

    /// The [costs](super::Cost) of the whole thread.
    pub fn total(&self) -> &[u64] {
        with_call_books!(self, calls => calls.now.values())
    }

    /// The calls along the arc with this number.
    pub fn arc(&self, number: usize) -> Option<ArcCount<'_>> {
        with_call_books!(self, calls => calls.arcs.get(number).map(|arc| ArcCount {
            calls: arc.calls,
            forwarded: (arc.forwarded as usize).checked_sub(1),
            costs: arc.costs.values(),
        }))
    }

    /// The inclusive [costs](super::Cost) of the function with this number.
    pub fn function(&self, number: usize) -> Option<&[u64]> {
        with_call_books!(self, calls => calls.functions.get(number).map(|costs| costs.values()))
    }

    /// The tree of sampled stacks.
    pub fn nodes(&self) -> &[Node] {
        with_call_books!(self, calls => calls.samples.nodes())
    }
}

fn finish<const P: usize>(books: &mut CallBooks<P>, settle: impl FnOnce(&mut Calls<P>)) {
    let mut calls = Calls::new(books, false);
    settle(&mut calls);
    calls.finish();
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from the mapping any more.
        _ = unsafe { sys::call(libc::SYS_munmap, &[self.start, self.bytes]) };
    }
}
