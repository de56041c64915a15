//! A guest thread: the loop that runs translated code and deals with each of its exits.

mod area;
mod context;
pub mod switch;

use std::ffi::CString;

use iced_x86::Register::{RAX, RCX};

pub use self::area::Area;
pub use self::context::{Context, Cpu, Exit, KEPT, Reason, Vectors, offsets};
pub use self::switch::leave_address;
use crate::board::Slot;
use crate::cpuid;
use crate::process::{OrStop, Process, lock};
use crate::signal::Signals;
use crate::sys::{self, Answer};
use crate::tally::{Frames, Tally};
use crate::translator::{NoCode, Progress, Spills, Translator};

/// Where a thread goes on.
pub enum Next {
    /// In translated code, with whatever registers that has borrowed.
    Host(u64),
    /// At a guest address, with the guest's state whole. Signals can be delivered here.
    Guest(u64),
    /// Nowhere: it exits with this status.
    Exit(u64),
}

pub struct Thread {
    pub process: &'static Process,
    pub tally: Tally,
    pub area: Area,
    pub signals: Signals,
    /// Where it starts.
    pub start: u64,
    /// What an `exec` in progress points the kernel to. After `vfork`, the parent frees it with the thread.
    pub exec: (Vec<CString>, Vec<u64>),
    slot: Slot,
    code_start: u64,
}

impl Thread {
    /// A thread that is yet to [run](Self::run), inside the calls in `frames`.
    pub fn new(
        process: &'static Process,
        cpu: &Cpu,
        start: u64,
        signals: Signals,
        frames: &Frames,
    ) -> Answer<Box<Self>> {
        let (slot, translator) = (process.board.claim(), lock(&process.translator));
        let area = Area::new(process.board, slot, cpu, translator.code())?;
        // SAFETY: the books are new, and last as long as the area.
        let mut tally = unsafe { Tally::new(area.books(), process.board, translator.shapes()) };
        tally.inherit(frames);
        let (exec, code_start) = (Default::default(), translator.code().start);
        Ok(Box::new(Self { process, tally, area, signals, start, exec, slot, code_start }))
    }

    /// Runs a thread that owns itself, and frees it at its end.
    ///
    /// # Safety
    /// `thread` must come from a box that nothing else uses, and the caller must be on its area's stack.
    pub unsafe extern "C" fn run_owned(thread: *mut Self) -> ! {
        // SAFETY: the caller vouches for it.
        let mut thread = unsafe { Box::from_raw(thread) };
        let status = thread.run();
        let (board, slot) = (thread.process.board, thread.slot);
        let area = {
            // The rest of the thread is freed here, since nothing is after its exit.
            let whole = thread;
            whole.area
        };
        board.release(slot);
        area.exit(status)
    }

    /// Runs the child of a `vfork`, whose parent frees it.
    ///
    /// # Safety
    /// As for [`Self::run_owned`], but the box stays the parent's.
    pub unsafe extern "C" fn run_lent(thread: *mut Self) -> ! {
        // SAFETY: the parent is suspended until this thread has left the address space.
        let status = unsafe { &mut *thread }.run();
        loop {
            _ = sys::ask(libc::SYS_exit, &[status]);
        }
    }

    /// Gives the child of a fork books of its own.
    pub fn part_from_parent(&mut self, frames: &Frames) {
        let (board, shapes) = (self.process.board, lock(&self.process.translator).shapes());
        self.slot = board.claim();
        // SAFETY: the tally is replaced at once, with one for the new, empty books.
        self.tally = unsafe {
            self.area.map_books(board, self.slot).or_stop("map shared memory");
            Tally::new(self.area.books(), board, shapes)
        };
        self.tally.inherit(frames);
        self.announce();
    }

    /// Notes the thread's current name.
    pub fn rename(&mut self) {
        self.tally.books.label.name = sys::thread_name();
    }

    fn announce(&mut self) {
        let definitions = lock(&self.process.translator).log().slot;
        self.process.board.announce(self.slot, &mut self.tally.books.label, definitions);
    }

    fn run(&mut self) -> u64 {
        self.area.occupy().or_stop("set a signal stack");
        self.announce();
        self.signals.release();
        let mut next = Next::Guest(self.start);
        loop {
            next = match next {
                Next::Host(host) => {
                    let exit = self.area.run(host, self.tally.kept());
                    self.dispatch(exit)
                }
                Next::Guest(pc) => {
                    let pc = self.deliver_signals(pc);
                    let entry = lock(&self.process.translator).entry(pc);
                    self.go_to(entry, pc)
                }
                Next::Exit(status) => return status,
            }
        }
    }

    fn dispatch(&mut self, Exit { reason, detail }: Exit) -> Next {
        let (process, resume) = (self.process, self.code_start + u64::from(detail));
        let translator = || lock(&process.translator);
        if reason != Reason::Fault {
            self.tally.keep(self.area.give_back(Spills::of([KEPT])));
        }
        match reason {
            Reason::Link => {
                let entry = translator().follow(detail);
                let target = translator().target(detail);
                self.go_to(entry, target)
            }
            Reason::Indirect => {
                let target = self.area.cpu()[RAX];
                let pad = translator().add_pad(detail, target);
                if pad.is_err() {
                    self.area.give_back(Translator::lookup_spills());
                }
                self.go_to(pad, target)
            }
            Reason::Full => {
                self.tally.settle();
                Next::Host(resume)
            }
            Reason::Syscall => self.syscall(resume),
            Reason::Cpuid => {
                cpuid::answer(self.area.cpu());
                Next::Host(resume)
            }
            Reason::Stale => {
                let start = translator().target(detail);
                translator().retranslate(start..start + 1);
                Next::Guest(start)
            }
            Reason::Breakpoint => {
                let pc = translator().target(detail);
                Next::Guest(self.raise_breakpoint(pc))
            }
            Reason::Fault => {
                let mark = translator().mark_at(self.area.mailbox().fault_address());
                self.tally.keep(self.area.give_back(mark.spills));
                translator().recover(mark, &mut self.tally);
                if let Progress::Repeating = mark.progress {
                    self.tally.books.events.complete_repeat(self.area.cpu()[RCX]);
                    self.tally.settle();
                }
                Next::Guest(mark.guest)
            }
        }
    }

    fn go_to(&mut self, entry: Result<u64, NoCode>, pc: u64) -> Next {
        entry.map_or_else(
            |NoCode(address)| {
                self.raise_bad_fetch(address);
                Next::Guest(pc)
            },
            Next::Host,
        )
    }
}
