//! New threads and processes.

use std::ffi::c_int;

use iced_x86::Register::{RAX, RCX, RSP};

use crate::Allocator;
use crate::process::lock;
use crate::sys::{self, Answer, Errno};
use crate::thread::{Cpu, Thread, switch};

/// The arguments of `clone`.
struct Request {
    flags: u64,
    stack: u64,
    /// Where the kernel puts the child's id for the parent, and for the child.
    ids: [u64; 2],
    tls: u64,
}

impl Request {
    fn has(&self, flag: c_int) -> bool {
        self.flags & flag as u64 != 0
    }

    /// The kernel must leave `fs` to the translator.
    fn real_flags(&self) -> u64 {
        self.flags & !(libc::CLONE_SETTLS as u64)
    }

    fn prepare_child(&self, cpu: &mut Cpu) {
        cpu[RAX] = 0;
        if self.stack != 0 {
            cpu[RSP] = self.stack;
        }
        if self.has(libc::CLONE_SETTLS) {
            cpu.fs = self.tls;
        }
    }
}

impl Thread {
    pub(super) fn clone(&mut self, [flags, stack, parent_id, child_id, tls, _]: [u64; 6]) -> Answer {
        let request = Request { flags, stack, ids: [parent_id, child_id], tls };
        // The child inherits the mask, and must not get a signal before it has a mailbox.
        self.signals.hold()?;
        let answer =
            if request.has(libc::CLONE_VM) { self.share_memory(&request) } else { self.fork(&request) };
        self.signals.release();
        answer
    }

    /// Starts a thread, or the child of a `vfork`.
    fn share_memory(&mut self, request: &Request) -> Answer {
        Allocator::expect_threads();
        let mut cpu = *self.area.cpu();
        request.prepare_child(&mut cpu);
        let frames = match request.has(libc::CLONE_VFORK) {
            true => self.tally.frames(),
            // The function that the thread starts in is its root, and never returns.
            false => vec![(lock(&self.process.translator).arrival(None, cpu[RCX]), u64::MAX)],
        };
        let signals = self.signals.for_child(request.flags as c_int);
        let child = Thread::new(self.process, &cpu, cpu[RCX], signals, &frames).map_err(|_| Errno::EAGAIN)?;
        let (stack, child) = (child.area.stack_top(), Box::into_raw(child));
        let is_lent = request.has(libc::CLONE_VFORK);
        let start = if is_lent { Thread::run_lent } else { Thread::run_owned };
        // SAFETY: the child gets its own box and stack. The box comes back only if no thread uses it any more.
        unsafe {
            let answer = switch::clone(request.real_flags(), request.ids, stack, start, child);
            if is_lent || answer.is_err() {
                drop(Box::from_raw(child));
            }
            answer
        }
    }

    fn fork(&mut self, request: &Request) -> Answer {
        let (process, frames) = (self.process, self.tally.frames());
        // The child's only thread must not find a lock held by one that is gone.
        let mut translator = lock(&process.translator);
        // Once the parent has ended, dwell frees its definitions, so they are copied before it can.
        let mut log = translator.log().copy(process.board);
        let locks = (lock(&process.heap), self.signals.freeze(), Allocator::hold());
        // SAFETY: the child has a copy of all memory but the books, which it replaces before using them.
        let answer =
            unsafe { sys::call(libc::SYS_clone, &[request.real_flags(), 0, request.ids[0], request.ids[1]]) };
        drop(locks);
        if answer == Ok(0) {
            log.announce(process.board);
            *translator.log() = log;
            drop(translator);
            request.prepare_child(self.area.cpu());
            self.part_from_parent(&frames);
        }
        answer
    }
}
