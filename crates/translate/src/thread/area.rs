//! The memory that the translator keeps for one thread.
//!
//! ```text
//! guard │ Rust's stack │ signal stack │ poll page │ context │ books, shared with dwell
//!                                                 ▲ gs
//! ```

use std::ops::Range;

use super::context::{Context, Cpu, Exit, KEPT, offsets};
use super::switch;
use crate::board::{Board, Slot};
use crate::signal::Mailbox;
use crate::sys::{self, Answer, PAGE, READ_WRITE};
use crate::tally::books_bytes;
use crate::translator::Spills;

/// Demangling for `--within` recurses as deeply as templates nest.
const STACK_BYTES: u64 = 8 << 20;
const SIGNAL_STACK_BYTES: u64 = 64 << 10;
const CONTEXT: u64 = PAGE + STACK_BYTES + SIGNAL_STACK_BYTES + PAGE;

pub struct Area {
    start: u64,
    bytes: u64,
}

impl Area {
    /// An area whose books are `slot`, for a thread that starts with these registers and runs `code`.
    pub fn new(board: &Board, slot: Slot, cpu: &Cpu, code: Range<u64>) -> Answer<Self> {
        let bytes = CONTEXT + offsets::BOOKS as u64 + books_bytes(&board.settings);
        let area = Self { start: sys::reserve(slot.hint(), bytes, libc::PROT_NONE)?, bytes };
        let private = CONTEXT + offsets::BOOKS as u64 - PAGE;
        sys::ask(libc::SYS_mprotect, &[area.start + PAGE, private, READ_WRITE as u64])?;
        let context = Context {
            cpu: *cpu,
            spills: [0; 16],
            kept: 0,
            full: area.context() as u64 + offsets::EVENTS as u64,
            exit: 0,
            leave: switch::leave_address(),
            resume: 0,
            host_sp: 0,
            host_fs: switch::fs_base(),
            own: area.context() as u64,
            mailbox: Mailbox::new(code),
        };
        // SAFETY: the memory is new, aligned and writable, and nothing refers to the books yet.
        unsafe {
            area.context().write(context);
            area.map_books(board, slot)?;
        }
        Ok(area)
    }

    /// Puts a slot in the place of the books.
    ///
    /// # Safety
    /// The tally that used them must not be used again.
    pub unsafe fn map_books(&self, board: &Board, slot: Slot) -> Answer {
        // SAFETY: the range is this area's own, and the caller vouches for its users.
        unsafe {
            board.map(slot, self.books(), books_bytes(&board.settings), libc::MAP_SHARED | libc::MAP_FIXED)
        }
    }

    pub fn books(&self) -> u64 {
        self.start + CONTEXT + offsets::BOOKS as u64
    }

    pub fn stack_top(&self) -> u64 {
        self.start + PAGE + STACK_BYTES
    }

    /// Makes this the calling thread's area.
    pub fn occupy(&self) -> Answer {
        // SAFETY: the area is unmapped only as its thread ends.
        unsafe { switch::set_context(self.context()) };
        sys::ask(libc::SYS_sigaltstack, &[sys::address(&[self.stack_top(), 0, SIGNAL_STACK_BYTES])])
    }

    pub fn cpu(&mut self) -> &mut Cpu {
        // SAFETY: the signal handler never touches the registers, and translated code runs only in `run`.
        unsafe { &mut (*self.context()).cpu }
    }

    pub fn mailbox(&self) -> &Mailbox {
        // SAFETY: it is initialized, and only ever shared.
        unsafe { &(*self.context()).mailbox }
    }

    /// Gives borrowed registers their guest values, and returns the translator's value of [`KEPT`].
    pub fn give_back(&mut self, spills: Spills) -> u64 {
        // SAFETY: as for `cpu`.
        let (slots, stored) = unsafe { ((*self.context()).spills, (*self.context()).kept) };
        let kept = if spills.has(KEPT) { self.cpu()[KEPT] } else { stored };
        spills.iter().for_each(|register| self.cpu()[register] = slots[register.number()]);
        kept
    }

    /// Runs translated code from `host` until it exits. The calling thread must occupy the area.
    pub fn run(&mut self, host: u64, kept: u64) -> Exit {
        let own = std::mem::replace(&mut self.cpu()[KEPT], kept);
        // SAFETY: translated code changes only the guest's memory and this area, which is borrowed.
        unsafe {
            (*self.context()).spills[KEPT.number()] = own;
            (*self.context()).resume = host;
            switch::dwell_enter();
            Exit::decode((&raw const (*self.context()).exit).read_volatile())
        }
    }

    /// Ends the calling thread, which occupies the area and has all signals blocked.
    pub fn exit(self, status: u64) -> ! {
        // SAFETY: the area is its thread's alone.
        unsafe { switch::unmap_and_exit(self.start, self.bytes, status) }
    }

    fn context(&self) -> *mut Context {
        (self.start + CONTEXT) as *mut Context
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        // SAFETY: an area is dropped only if its thread has never started, or has left the address space.
        _ = unsafe { sys::call(libc::SYS_munmap, &[self.start, self.bytes]) };
    }
}
