//! Keeps the timer's signal working whatever the program does with signals.
//!
//! The signal is SIGURG, because by default it is ignored: should the handler ever be lost, the program
//! is unharmed. What the program sets for SIGURG is remembered and reported back to it, and a SIGURG that
//! is not the timer's goes to the program's handler.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use crate::sys::{self, Call, Next};
use crate::wire::{REGISTERS, SIGNAL, TIMER_MARK};
use crate::{process, report, threads};

const BIT: u64 = 1 << (SIGNAL - 1);
/// SIGVTALRM and SIGPROF fire on the same ticks. Blocked here, they would interrupt a sleeping thread instead.
const CPU_TIMER_BITS: usize = 0b11 << 25;
const SI_TIMER: c_int = -2;
const SIG_IGN: usize = 1;
const SA_SIGINFO: c_int = 4;
const SA_RESTORER: c_int = 0x0400_0000;
const SA_ONSTACK: c_int = 0x0800_0000;
const SA_RESTART: c_int = 0x1000_0000;
const SA_RESETHAND: c_int = c_int::MIN;
const SIG_BLOCK: c_int = 0;
const SIG_UNBLOCK: c_int = 1;
const SIG_SETMASK: c_int = 2;

type Set = [u64; 16];

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Action {
    handler: usize,
    mask: Set,
    flags: c_int,
    restorer: usize,
}

#[repr(C)]
struct Info {
    numbers: [c_int; 2],
    code: c_int,
    padding_and_timer: [c_int; 3],
    value: u32,
}

#[repr(C)]
struct Context {
    flags_link_and_stack: [u64; 5],
    registers: [u64; REGISTERS],
    rest_of_machine: [u64; 15],
    mask: u64,
}

static SIGACTION: Next = Next::new(c"sigaction");
static SIGNAL_BSD: Next = Next::new(c"signal");
static SIGNAL_SYSV: Next = Next::new(c"__sysv_signal");
static SIGPROCMASK: Next = Next::new(c"sigprocmask");
static PTHREAD_SIGMASK: Next = Next::new(c"pthread_sigmask");

static INSTALLED: AtomicBool = AtomicBool::new(false);
/// The program's own action for the signal.
static HANDLER: AtomicUsize = AtomicUsize::new(0);
static FLAGS: AtomicI32 = AtomicI32::new(0);
static MASK: AtomicU64 = AtomicU64::new(0);

/// Looks up the C library's functions while that is safe.
pub fn prepare() {
    [&SIGACTION, &SIGNAL_BSD, &SIGPROCMASK, &PTHREAD_SIGMASK]
        .iter()
        .for_each(|function| _ = function.address());
}

fn real_sigaction(signal: c_int, new: Option<&Action>, old: *mut Action) -> c_int {
    // SAFETY: this is the function's type, and callers pass null or room for an action.
    unsafe {
        SIGACTION.get::<extern "C" fn(c_int, Option<&Action>, *mut Action) -> c_int>()(signal, new, old)
    }
}

pub fn install() {
    let mut before = Action::default();
    real_sigaction(SIGNAL, None, &raw mut before);
    adopt(&before);
    INSTALLED.store(true, Relaxed);
}

/// Takes `action` as the program's, and puts the timer's handler in front of it.
fn adopt(action: &Action) {
    FLAGS.store(action.flags, Relaxed);
    MASK.store(action.mask[0], Relaxed);
    HANDLER.store(action.handler, Relaxed);
    let restart = if action.handler > SIG_IGN { action.flags & SA_RESTART } else { SA_RESTART };
    let flags = (SA_SIGINFO | SA_ONSTACK | SA_RESTORER | restart) as usize;
    let ours = [handle as *const () as usize, flags, restore as *const () as usize, !CPU_TIMER_BITS];
    // SAFETY: this is the kernel's `sigaction`. Going to it directly keeps a sanitizer from deferring samples.
    unsafe { sys::call(Call::Sigaction, [SIGNAL as usize, &raw const ours as usize, 0, 8]) };
}

#[unsafe(naked)]
extern "C" fn restore() {
    core::arch::naked_asm!("mov rax, {}", "syscall", const Call::Sigreturn as usize)
}

/// Really unblocks the signal in this thread, and says whether it was blocked.
pub fn unblock() -> bool {
    let (set, mut old) = (BIT, 0u64);
    // SAFETY: the kernel's sets are 8 bytes long.
    unsafe {
        sys::call(
            Call::Sigprocmask,
            [SIG_UNBLOCK as usize, &raw const set as usize, &raw mut old as usize, 8],
        )
    };
    old & BIT != 0
}

extern "C" fn handle(signal: c_int, info: &Info, context: &mut Context) {
    let thread = threads::current();
    if info.code == SI_TIMER && info.value == TIMER_MARK {
        return report::sample(thread, &context.registers);
    }
    if thread.blocked.get() {
        // Block it for real and raise it again, for another thread, `sigwait` or a later unblocking.
        context.mask |= BIT;
        // SAFETY: the call takes plain numbers.
        unsafe { sys::call(Call::Kill, [sys::id(Call::Getpid) as usize, SIGNAL as usize]) };
        return;
    }
    let handler = if FLAGS.load(Relaxed) & SA_RESETHAND != 0 {
        HANDLER.swap(0, Relaxed)
    } else {
        HANDLER.load(Relaxed)
    };
    if handler > SIG_IGN {
        // SAFETY: the program gave this function as a handler. One that takes fewer arguments ignores the rest.
        unsafe {
            core::mem::transmute::<usize, extern "C" fn(c_int, &Info, *mut Context)>(handler)(
                signal, info, context,
            )
        };
    }
}

/// A child of `vfork` that resets its signals before `exec` must not change its parent's memory.
fn in_charge() -> bool {
    INSTALLED.load(Relaxed) && sys::id(Call::Getpid) == process::pid()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller passes null or an action.
    let mut new = unsafe { new.as_ref() }.copied();
    if signal != SIGNAL || !in_charge() {
        // The program's handlers are sampled too, except on an alternate stack, which may lack the room.
        if let Some(action) = new.as_mut().filter(|it| INSTALLED.load(Relaxed) && it.flags & SA_ONSTACK == 0)
        {
            action.mask[0] &= !BIT;
        }
        return real_sigaction(signal, new.as_ref(), old);
    }
    // SAFETY: the caller passes null or room for an action.
    if let Some(old) = unsafe { old.as_mut() } {
        *old = Action { handler: HANDLER.load(Relaxed), flags: FLAGS.load(Relaxed), ..Action::default() };
        old.mask[0] = MASK.load(Relaxed);
    }
    new.iter().for_each(adopt);
    0
}

fn set_handler(real: &Next, signal: c_int, handler: usize, flags: c_int) -> usize {
    if signal != SIGNAL || !in_charge() {
        // SAFETY: this is the type of both variants of `signal`.
        return unsafe { real.get::<extern "C" fn(c_int, usize) -> usize>()(signal, handler) };
    }
    let before = HANDLER.load(Relaxed);
    adopt(&Action { handler, flags, ..Action::default() });
    before
}

#[unsafe(no_mangle)]
extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    set_handler(&SIGNAL_BSD, signal, handler, SA_RESTART)
}

/// What `signal` means to glibc in strict ISO C.
#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(signal: c_int, handler: usize) -> usize {
    set_handler(&SIGNAL_SYSV, signal, handler, SA_RESETHAND)
}

/// # Safety
/// `new` and `old` must be null or point to signal sets.
unsafe fn set_mask(real: &Next, how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: this is the type of both functions, and the caller vouches for the sets.
    let (real, mut new) = unsafe {
        (real.get::<extern "C" fn(c_int, Option<&Set>, *mut c_void) -> c_int>(), new.as_ref().copied())
    };
    let (blocked, named) = (&threads::current().blocked, new.map(|set| set[0] & BIT != 0));
    if let Some(set) = new.as_mut().filter(|_| how != SIG_UNBLOCK && INSTALLED.load(Relaxed)) {
        set[0] &= !BIT;
    }
    // The flag changes first, because unblocking delivers a pending signal at once.
    let before = blocked.replace(match (how, named) {
        (SIG_BLOCK, Some(true)) => INSTALLED.load(Relaxed),
        (SIG_UNBLOCK, Some(true)) => false,
        (SIG_SETMASK, Some(named)) => named && INSTALLED.load(Relaxed),
        _ => blocked.get(),
    });
    let error = real(how, new.as_ref(), old.cast());
    // SAFETY: as above.
    if let Some(old) = unsafe { old.as_mut() }.filter(|_| error == 0 && before) {
        old[0] |= BIT;
    }
    error
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller's duties are the same.
    unsafe { set_mask(&SIGPROCMASK, how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller's duties are the same.
    unsafe { set_mask(&PTHREAD_SIGMASK, how, new, old) }
}
