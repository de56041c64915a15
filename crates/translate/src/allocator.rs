//! The system's allocator, made safe for threads that the C library does not know of.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use crate::process::lock;

static HAS_GUEST_THREADS: AtomicBool = AtomicBool::new(false);
static TURN: Mutex<()> = Mutex::new(());

/// The global allocator of an executable that calls [`take_over`](crate::take_over).
pub struct Allocator;

impl Allocator {
    /// Makes every later allocation take turns. The guest must still have only one thread.
    pub(crate) fn expect_threads() {
        HAS_GUEST_THREADS.store(true, Relaxed);
    }

    /// Keeps other threads out of the allocator.
    #[inline]
    pub(crate) fn hold() -> Option<MutexGuard<'static, ()>> {
        HAS_GUEST_THREADS.load(Relaxed).then(|| lock(&TURN))
    }
}

// SAFETY: each method passes its arguments on to the system's allocator, which has the same contract.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let _turn = Self::hold();
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let _turn = Self::hold();
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let _turn = Self::hold();
        // SAFETY: as above.
        unsafe { System.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let _turn = Self::hold();
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
