//! The handler that the kernel calls, and the mailbox in which it leaves signals.
//!
//! It runs on the thread's own signal stack with every signal blocked, and perhaps with the guest's `fs`. So
//! it uses no thread-local storage, no lock and no allocator.

use std::arch::global_asm;
use std::cell::Cell;
use std::ffi::{c_int, c_long};
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytemuck::{Pod, Zeroable};

use super::state::{FAULTS, HELD, bit};
use crate::guest;
use crate::process::stop;
use crate::sys::{self, Answer, Errno, PAGE, READ_WRITE};
use crate::thread::{Context, Exit, Reason, leave_address, offsets, switch};

/// A system call was not made, because a signal must be delivered first. The kernel never returns this.
pub const INTERRUPTED: Errno = Errno::ERESTARTSYS;
/// One signal blocks all others but the faults.
const CAPACITY: usize = 8;

/// The kernel's `siginfo_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Info {
    number: c_int,
    errno: c_int,
    code: c_int,
    padding: c_int,
    address: u64,
    rest: [u64; 13],
}

/// A signal, with what the kernel said of the processor's exception.
#[derive(Clone, Copy, Zeroable)]
pub struct Caught {
    pub info: Info,
    pub error: u64,
    pub trap: u64,
    pub cr2: u64,
}

impl Caught {
    pub fn fault(number: c_int, code: c_int, address: u64) -> Self {
        Self { info: Info { number, code, address, ..Info::zeroed() }, cr2: address, ..Self::zeroed() }
    }

    pub fn number(&self) -> c_int {
        self.info.number
    }

    /// Whether an instruction raised it, and not `kill`.
    pub fn is_fault(&self) -> bool {
        self.info.code > 0 && (FAULTS | bit(libc::SIGTRAP)) & bit(self.number()) != 0
    }

    /// Corrects the faults that name their instruction.
    pub fn locate(&mut self, pc: u64) {
        if self.is_fault() && [libc::SIGILL, libc::SIGFPE].contains(&self.number()) {
            self.info.address = pc;
        }
    }
}

/// The signals that wait for one thread. While there are any, all but the faults are blocked.
#[repr(C)]
pub struct Mailbox {
    length: AtomicUsize,
    signals: [Cell<Caught>; CAPACITY],
    fault_address: AtomicU64,
    /// The addresses of translated code.
    code: Range<u64>,
}

impl Mailbox {
    pub fn new(code: Range<u64>) -> Self {
        Self {
            length: 0.into(),
            signals: std::array::from_fn(|_| Caught::zeroed().into()),
            fault_address: 0.into(),
            code,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.length.load(SeqCst) == 0
    }

    /// Where translated code last faulted.
    pub fn fault_address(&self) -> u64 {
        self.fault_address.load(Relaxed)
    }

    pub fn post(&self, signal: Caught) {
        if let Some(cell) = self.signals.get(self.length.load(SeqCst)) {
            cell.set(signal);
            self.length.fetch_add(1, SeqCst);
        }
    }

    pub fn take(&self) -> Vec<Caught> {
        protect_poll_page(READ_WRITE);
        let signals = self.signals[..self.length.load(SeqCst)].iter().map(Cell::get).collect();
        self.length.store(0, SeqCst);
        signals
    }
}

fn poll_page() -> u64 {
    (switch::current_context() as u64).wrapping_add_signed(offsets::POLL)
}

fn protect_poll_page(access: c_int) {
    _ = sys::ask(libc::SYS_mprotect, &[poll_page(), PAGE, access as u64]);
}

// A signal that comes from the check up to the `syscall` makes the handler resume at the label for that. The
// kernel restarts a call by going back to its `syscall`, so that case is the same.
global_asm!(
    ".globl dwell_syscall, dwell_syscall_check, dwell_syscall_done, dwell_syscall_interrupted, dwell_restorer",
    "dwell_syscall:",
    "    mov rax, rdi",
    "    mov rdi, [rsi]",
    "    mov rdx, [rsi + 16]",
    "    mov r10, [rsi + 24]",
    "    mov r8, [rsi + 32]",
    "    mov r9, [rsi + 40]",
    "    mov rsi, [rsi + 8]",
    "dwell_syscall_check:",
    "    cmp qword ptr gs:[{length}], 0",
    "    jne dwell_syscall_interrupted",
    "    syscall",
    "dwell_syscall_done:",
    "    ret",
    "dwell_syscall_interrupted:",
    "    mov rax, -512", // ERESTARTSYS
    "    ret",
    "dwell_restorer:",
    "    mov eax, {sigreturn}",
    "    syscall",
    length = const offset_of!(Context, mailbox.length),
    sigreturn = const libc::SYS_rt_sigreturn,
);

unsafe extern "C" {
    fn dwell_syscall(number: c_long, arguments: &[u64; 6]) -> usize;
    safe static dwell_syscall_check: u8;
    safe static dwell_syscall_done: u8;
    safe static dwell_syscall_interrupted: u8;
    safe static dwell_restorer: u8;
}

/// Makes a system call for the guest, unless a signal comes first.
pub fn interruptible(number: c_long, arguments: &[u64; 6]) -> Answer {
    // SAFETY: it does what the guest asked of its own memory. The calls that would harm the translator's are
    // dealt with before they get here.
    Errno::from_ret(unsafe { dwell_syscall(number, arguments) }).map(|value| value as u64)
}

/// The addresses of the handler and of the code that it returns to.
pub fn handler() -> (u64, u64) {
    (on_signal as *const () as u64, sys::address(&dwell_restorer))
}

extern "C" fn on_signal(_: c_int, info: &Info, interrupted: &mut libc::ucontext_t) {
    let context = switch::current_context();
    // SAFETY: signals stay blocked until a thread has its context, and the mailbox is only ever shared.
    let mailbox = unsafe { &(*context).mailbox };
    let registers = &mut interrupted.uc_mcontext.gregs;
    let [pc, error, trap, cr2] = [libc::REG_RIP, libc::REG_ERR, libc::REG_TRAPNO, libc::REG_CR2]
        .map(|it| registers[it as usize] as u64);
    let (signal, mut resume) =
        (Caught { info: *info, error, trap, cr2 }, |at: u64| registers[libc::REG_RIP as usize] = at as i64);
    if !signal.is_fault() {
        mailbox.post(signal);
        protect_poll_page(libc::PROT_NONE);
        if (sys::address(&dwell_syscall_check)..sys::address(&dwell_syscall_done)).contains(&pc) {
            resume(sys::address(&dwell_syscall_interrupted));
        }
    } else if let Some(failed) = guest::recovery(pc) {
        return resume(failed);
    } else if mailbox.code.contains(&pc) && signal.number() != libc::SIGTRAP {
        if info.address != poll_page() {
            mailbox.post(signal);
        }
        mailbox.fault_address.store(pc, Relaxed);
        // SAFETY: translated code was running, so Rust holds no reference to this field.
        unsafe { (*context).exit = Exit { reason: Reason::Fault, detail: 0 }.encode() };
        resume(leave_address());
    } else if signal.number() == libc::SIGTRAP {
        stop("it single-steps itself, or uses a debug trap other than int3");
    } else {
        stop(format_args!(
            "the translator got signal {} at {pc:#x}; did the program overwrite it?",
            signal.number()
        ));
    }
    // SAFETY: the kernel's set is the first word of the C library's.
    unsafe { (&raw mut interrupted.uc_sigmask).cast::<u64>().write(HELD) };
}
