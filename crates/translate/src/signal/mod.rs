//! Signals.
//!
//! The guest's handlers are guest code, so they must run translated, and see the guest's registers and
//! addresses. The kernel is therefore given the translator's handler (`catch`), which only notes the signal in
//! the thread's mailbox and blocks the others. The thread delivers it once the guest's state is whole:
//!
//! - A **fault** in translated code exits at once, and is mapped back to its guest instruction.
//! - A signal from **outside** protects the thread's poll page. Every trace begins by touching that page, so
//!   the next one faults at a known guest address.
//! - A **system call** that has not begun, or that the kernel would restart, is taken back and made again later.
//!
//! Delivery builds the frame that the kernel would (`frame`). Actions, masks and the alternate stack are kept
//! here as the guest set them (`state`). Signals without a handler stay the kernel's business.

mod catch;
mod frame;
mod state;

use std::ffi::c_int;

use iced_x86::Register::{RAX, RDI, RDX, RSI, RSP};

use self::catch::Caught;
pub use self::catch::{INTERRUPTED, Mailbox, interruptible};
pub use self::state::Signals;
use self::state::{Action, bit};
use crate::guest;
use crate::process::lock;
use crate::sys::{self, Answer};
use crate::thread::{Thread, Vectors};

const SEGV_MAPERR: c_int = 1;
const SEGV_ACCERR: c_int = 2;
/// The trap, direction and resume flags, which a handler starts without.
const CLEARED_FLAGS: u64 = 0x1_0500;

impl Thread {
    /// Enters the handlers of the signals that wait, and returns where the guest goes on instead of `pc`.
    pub fn deliver_signals(&mut self, mut pc: u64) -> u64 {
        if self.area.mailbox().is_empty() {
            return pc;
        }
        self.tally.settle();
        let mut caught = self.area.mailbox().take();
        // A fault will happen again after the other signal's handler, whose mask it must not overtake.
        if caught.iter().any(|signal| !signal.is_fault()) {
            caught.retain(|signal| !signal.is_fault());
        }
        for signal in caught {
            pc = self.deliver(signal, pc);
        }
        self.signals.end_delivery();
        pc
    }

    /// Raises the fault for a jump to an address without code.
    pub fn raise_bad_fetch(&mut self, address: u64) {
        let is_mapped =
            sys::ask(libc::SYS_msync, &[address - address % sys::PAGE, 1, libc::MS_ASYNC as u64]).is_ok();
        _ = self.raise(Caught::fault(
            libc::SIGSEGV,
            if is_mapped { SEGV_ACCERR } else { SEGV_MAPERR },
            address,
        ));
    }

    /// Raises the trap for an `int3` at `pc`, and returns where the guest is.
    pub fn raise_breakpoint(&mut self, pc: u64) -> u64 {
        pc + u64::from(self.raise(Caught::fault(libc::SIGTRAP, libc::SI_KERNEL, 0)).is_ok())
    }

    /// Carries out `rt_sigreturn`, and returns where the guest goes on.
    pub fn return_from_handler(&mut self) -> Answer {
        self.signals.hold()?;
        let Ok((interrupted, pc)) = frame::pop(self.area.cpu()) else { self.die(libc::SIGSEGV) };
        let sp = self.area.cpu()[RSP];
        // A handler can make the interrupted code call a function, as Go's does to preempt a goroutine.
        if pc != interrupted.pc && guest::read(sp) == Ok(interrupted.pc) {
            let entry = lock(&self.process.translator).injection(interrupted.pc, pc);
            self.tally.enter(entry, sp);
        }
        self.signals.resume(interrupted.mask, &interrupted.stack, sp);
        Ok(pc)
    }

    /// Fails if another signal has come first.
    fn raise(&mut self, fault: Caught) -> Answer<()> {
        self.signals.hold().map(|()| self.area.mailbox().post(fault))
    }

    fn deliver(&mut self, mut signal: Caught, pc: u64) -> u64 {
        let number = signal.number();
        let action = self.signals.action_for_delivery(number);
        if signal.is_fault() && (!action.has_handler() || self.signals.mask() & bit(number) != 0) {
            self.die(number);
        }
        if !action.has_handler() {
            // The guest has dropped its handler meanwhile, or has none for a signal that is always caught.
            if action.handler != libc::SIG_IGN as u64 {
                state::raise_by_default(number);
            }
            return pc;
        }
        signal.locate(pc);
        self.enter_handler(&signal, &action, pc).unwrap_or_else(|_| self.die(libc::SIGSEGV));
        action.handler
    }

    fn enter_handler(&mut self, signal: &Caught, action: &Action, pc: u64) -> Answer<()> {
        let cpu = self.area.cpu();
        let (mask, stack) = (self.signals.take_mask_to_restore(), self.signals.stack_seen_from(cpu[RSP]));
        let room = self.signals.enter(signal.number(), action, cpu[RSP]);
        let pushed =
            frame::push(cpu, room, signal, action.restorer, &frame::Interrupted { pc, mask, stack })?;
        (cpu[RSP], cpu[RDI], cpu[RSI], cpu[RDX], cpu[RAX]) =
            (pushed.sp, signal.number() as u64, pushed.info, pushed.context, 0);
        (cpu.flags, cpu.vectors) = (cpu.flags & !CLEARED_FLAGS, Vectors::initial());
        let entry = lock(&self.process.translator).arrival(Some(pc), action.handler);
        self.tally.enter(entry, pushed.sp);
        Ok(())
    }

    /// Ends the process as the kernel would for a fault that the guest cannot handle.
    fn die(&mut self, signal: c_int) -> ! {
        self.tally.settle();
        state::raise_by_default(signal);
        sys::block_only(!bit(signal));
        crate::process::stop(format_args!("it got signal {signal}"))
    }
}
