//! The memory that translated code lies in.

use std::arch::asm;
use std::ops::Range;

use super::assembler::{Assembler, Target};
use crate::board::Settings;
use crate::process::{OrStop, stop};
use crate::sys::{self, READ_WRITE};
use crate::thread::Exit;

/// As much as the detail of an [`Exit`] can address.
const BYTES: u64 = 1 << Exit::DETAIL_BITS;
/// Stubs mostly never run, so they are kept apart from the code that does.
const STUB_BYTES: u64 = BYTES / 8;

/// The address of the 32-bit distance in a jump.
#[derive(Clone, Copy)]
pub struct Patch(pub u64);

pub struct Cache {
    pub target: Target,
    free_stubs: Range<u64>,
    free_code: Range<u64>,
}

impl Cache {
    /// The kernel puts the guest's libraries right below, where the code can reach their data directly.
    pub fn new(settings: &Settings) -> Self {
        let start = sys::reserve(0, BYTES, READ_WRITE | libc::PROT_EXEC).or_stop("map memory for its code");
        let stubs = start + BYTES - STUB_BYTES;
        sys::prefer_huge_pages(start..stubs);
        let target = Target { cache_start: start, traced: settings.is_traced() };
        Self { target, free_code: start..stubs, free_stubs: stubs..start + BYTES }
    }

    pub fn addresses(&self) -> Range<u64> {
        self.target.cache_start..self.target.cache_start + BYTES
    }

    /// Starts the code that will be [added](Self::add) next.
    pub fn assembler(&self) -> Assembler {
        Assembler::new(self.target, self.free_code.start)
    }

    /// Copies code in, and returns its address.
    pub fn add(&mut self, code: &Assembler) -> u64 {
        append(&mut self.free_code, code)
    }

    /// Adds code that only exits to Rust.
    pub fn add_stub(&mut self, exit: Exit) -> u64 {
        let mut code = Assembler::new(self.target, self.free_stubs.start);
        code.exit(exit);
        append(&mut self.free_stubs, &code)
    }

    /// Changes where a jump leads, while other threads may be running it.
    pub fn redirect(&mut self, Patch(at): Patch, destination: u64) {
        let distance = destination.wrapping_sub(at + 4) as u32;
        // SAFETY: `at` is in the cache. The assembler keeps the four bytes within one fetched unit, so a
        // single store shows other processors either the old or the new distance.
        unsafe {
            asm!("mov dword ptr [{}], {:e}", in(reg) at, in(reg) distance, options(nostack, preserves_flags))
        }
    }
}

fn append(free: &mut Range<u64>, code: &Assembler) -> u64 {
    let (start, bytes) = (free.start, code.bytes());
    free.start += bytes.len() as u64;
    if free.start > free.end {
        stop(format_args!(
            "its translated code has outgrown {} MiB; does it keep rewriting its code?",
            BYTES >> 20
        ));
    }
    // SAFETY: the range is in the cache, and nothing leads there yet.
    unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), start as *mut u8, bytes.len()) };
    start
}
