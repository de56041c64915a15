//! Ends with a message when memory runs out, as under `ulimit -v`. Rust would abort.

use std::alloc::{GlobalAlloc, Layout};
use std::io::Write;

/// An allocator that never returns a failure.
pub struct Reporting<A>(pub A);

#[inline]
fn checked(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() { exhausted(size) } else { block }
}

/// Writing to standard error allocates nothing.
#[cold]
fn exhausted(size: usize) -> ! {
    _ = writeln!(std::io::stderr(), "dwell: out of memory: {size} more bytes were refused");
    std::process::exit(1)
}

// SAFETY: each method passes its arguments on to an allocator with the same contract, and none unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Reporting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        checked(unsafe { self.0.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }
}
