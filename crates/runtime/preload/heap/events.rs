//! What allocating and freeing send to dwell.

use crate::entries::{Call, Doing, Thread, current};
use crate::sys::Next;
use crate::wire::{Op, Outcome};
use crate::{lane, process, sampling};

/// Runs a function that returns a new block of `size` bytes, or null.
#[inline(always)]
pub fn allocate(call: &Call, size: usize, real: impl FnOnce() -> usize) -> usize {
    let thread = current();
    if thread.doing.get() != Doing::Nothing {
        return real();
    }
    let block = unobserved(thread, real);
    count(thread, call, block, size);
    block
}

/// Runs the allocator, whose own calls to `malloc` must not count towards the next sample.
#[inline(always)]
fn unobserved(thread: &Thread, real: impl FnOnce() -> usize) -> usize {
    let until = thread.until.get();
    let block = thread.while_doing(Doing::Allocating, real);
    thread.until.set(until);
    block
}

#[inline(always)]
fn count(thread: &Thread, call: &Call, block: usize, size: usize) {
    if !sampling::passes(thread, size) {
        allocated(thread, call, block, size);
    }
}

#[inline(never)]
fn allocated(thread: &Thread, call: &Call, block: usize, size: usize) {
    let Some(segment) = process::segment() else { return };
    if segment.interval != 0 && !sampling::choose(thread, segment.interval, block, size) || block == 0 {
        return;
    }
    thread.latest.set((block, thread.until.get()));
    lane::send(thread, segment, |lane| {
        lane.stack(call);
        lane.stamp();
        lane.put(Op::Size, size);
        lane.put(Op::Allocate, block);
    });
}

/// Whether this thread has allocated nothing since `block`. Every allocation changes `latest` or `until`.
fn is_temporary(thread: &Thread, block: usize) -> bool {
    thread.latest.get() == (block, thread.until.get())
}

/// Runs a function that frees its first argument. Those inside an allocation count too, for the sake of
/// C++'s new-handlers.
#[inline(always)]
pub fn free(call: &Call, next: &Next) -> usize {
    let (thread, block) = (current(), call.arguments[0]);
    if matches!(thread.doing.get(), Doing::Nothing | Doing::Allocating) && sampling::forget(block) {
        lane::event(thread, if is_temporary(thread, block) { Op::FreeTemporary } else { Op::Free }, block);
    }
    let doing = if thread.doing.get() == Doing::Sending { Doing::Sending } else { Doing::Freeing };
    thread.while_doing(doing, || call.forward(next))
}

/// Runs a function that moves its first argument to a block of `size` bytes.
#[inline(always)]
pub fn reallocate(call: &Call, size: usize, next: &Next) -> usize {
    let (thread, old) = (current(), call.arguments[0]);
    if thread.doing.get() != Doing::Nothing {
        return call.forward(next);
    }
    let known = sampling::forget(old);
    if known {
        lane::event(thread, Op::Detach, old);
    }
    let block = unobserved(thread, || call.forward(next));
    if known {
        let outcome = if block == 0 && size != 0 {
            sampling::remember(old);
            Outcome::Kept
        } else if is_temporary(thread, old) {
            Outcome::Temporary
        } else {
            Outcome::Released
        };
        lane::event(thread, Op::Settle, outcome as usize);
    }
    count(thread, call, block, size);
    block
}
