//! The guest's heap, and changes to its mappings.

use std::ffi::{c_int, c_long};

use crate::process::{Process, lock};
use crate::signal::interruptible;
use crate::sys::{self, Answer, PAGE, READ_WRITE};

/// The guest's `brk` heap. The real one belongs to the C library under the translator.
pub struct Heap {
    start: u64,
    end: u64,
}

impl Heap {
    /// An empty heap at a page boundary.
    pub fn at(start: u64) -> Self {
        Self { start, end: start }
    }

    /// Like `brk`, it returns the new end, or the old one if it cannot move.
    pub fn set_end(&mut self, end: u64) -> u64 {
        let mapped = self.end.next_multiple_of(PAGE);
        let Some(wanted) = end.checked_next_multiple_of(PAGE).filter(|_| end >= self.start) else {
            return self.end;
        };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: growing replaces nothing, and shrinking frees only the guest's own heap.
        let moved = unsafe {
            match wanted.cmp(&mapped) {
                std::cmp::Ordering::Greater => sys::map(mapped, wanted - mapped, READ_WRITE, flags, None),
                std::cmp::Ordering::Less => sys::call(libc::SYS_munmap, &[wanted, mapped - wanted]),
                std::cmp::Ordering::Equal => Ok(0),
            }
        };
        self.end = moved.map_or(self.end, |_| end);
        self.end
    }
}

/// Makes a call that can replace, move, remove or protect memory, and drops what was translated from there.
pub fn remap(process: &Process, number: c_long, arguments: &[u64; 6]) -> Answer {
    let [start, bytes, new_bytes, flags, ..] = *arguments;
    if number == libc::SYS_mmap && flags as c_int & libc::MAP_FIXED == 0 {
        return interruptible(number, arguments);
    }
    // No other thread may translate from these addresses in between.
    let mut translator = lock(&process.translator);
    let answer = interruptible(number, arguments);
    let pages =
        |start: u64, bytes: u64| start..start.saturating_add(bytes).saturating_add(PAGE - 1) & !(PAGE - 1);
    translator.forget(pages(start, bytes));
    if let (libc::SYS_mremap, Ok(moved)) = (number, answer) {
        translator.forget(pages(moved, new_bytes));
    }
    answer
}

/// Locks pages only as they are touched, or all that the translator has reserved would be filled.
pub fn lock_all(flags: u64) -> Answer {
    interruptible(libc::SYS_mlockall, &[flags | libc::MCL_ONFAULT as u64, 0, 0, 0, 0, 0])
}
