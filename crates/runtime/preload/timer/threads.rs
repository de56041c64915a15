//! Gives each thread a timer, and a stack for the handler so that small stacks do not overflow.

use core::arch::naked_asm;
use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::sys::{self, Call, Next};
use crate::wire::{Kind, SIGNAL, TIMER_MARK};
use crate::{process, report, signals};

/// The program's own handlers run here too if they ask for an alternate stack and it has set none.
const SIGNAL_STACK_BYTES: usize = 256 << 10;
/// The C library's frames above a thread's function take less than this.
const STARTER_BYTES: usize = 1024;
/// The kernel keeps at least this much free below the main thread's stack.
const UNLIMITED_STACK_BYTES: usize = 128 << 20;
const SS_DISABLE: usize = 2;

static PTHREAD_CREATE: Next = Next::new(c"pthread_create");
static EXIT_KEY: AtomicU32 = AtomicU32::new(0);
/// Signal stacks of ended threads, which save the next ones two system calls and a page fault.
static SPARE_STACKS: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];

/// What each thread keeps. All zeros is the state before it starts.
pub struct Thread {
    pub tid: Cell<u32>,
    /// Addresses from which the stack can be read up to the second.
    pub stack: Cell<(usize, usize)>,
    /// The tick clock at the last sample.
    pub ticks: Cell<u64>,
    /// The program believes that it has blocked the signal.
    pub blocked: Cell<bool>,
    /// The timer's id plus one.
    timer: Cell<usize>,
    signal_stack: Cell<usize>,
}

sys::per_thread!(Thread);

pub fn start_main() {
    const AT_RANDOM: usize = 25;
    const RLIMIT_STACK: usize = 3;
    let (mut key, mut limits) = (0, [0usize; 2]);
    // SAFETY: both calls write to the variables given.
    unsafe {
        sys::pthread_key_create(&raw mut key, end);
        sys::call(Call::Getrlimit, [RLIMIT_STACK, &raw mut limits as usize]);
    }
    EXIT_KEY.store(key, Relaxed);
    // The kernel puts these random bytes just above the first frame.
    let top = sys::getauxval(AT_RANDOM);
    let size = if limits[0] == usize::MAX { UNLIMITED_STACK_BYTES } else { limits[0] };
    begin((top.saturating_sub(size), top), sys::allocate(SIGNAL_STACK_BYTES).unwrap_or(0), false);
}

pub fn restart_after_fork(parent: u32) {
    current().timer.set(0);
    report::event(Kind::STARTED, parent.into());
    arm(current());
}

/// The alternate signal stack in force: its base, flags and size.
fn signal_stack() -> [usize; 3] {
    let mut stack = [0; 3];
    // SAFETY: `stack` has the layout of a `stack_t`.
    unsafe { sys::call(Call::Sigaltstack, [0, &raw mut stack as usize]) };
    stack
}

fn set_signal_stack(stack: [usize; 3]) -> bool {
    // SAFETY: as above; callers pass memory that they own, or disable the stack.
    unsafe { sys::call(Call::Sigaltstack, [&raw const stack as usize, 0]) }.is_some()
}

fn begin(stack: (usize, usize), spare: usize, blocked: bool) {
    let thread = current();
    thread.stack.set(stack);
    thread.signal_stack.set(spare);
    if spare != 0 && signal_stack()[0] == 0 {
        set_signal_stack([spare, 0, SIGNAL_STACK_BYTES]);
    }
    thread.blocked.set(signals::unblock() || blocked);
    sys::pthread_setspecific(EXIT_KEY.load(Relaxed), 1);
    arm(thread);
}

fn arm(thread: &Thread) {
    const SIGEV_THREAD_ID: u32 = 4;
    let Some(segment) = process::segment() else { return };
    thread.tid.set(sys::id(Call::Gettid));
    thread.ticks.set(sys::clock(sys::CLOCK_THREAD_TICKS));
    let mut event = [0u32; 16];
    event[..5].copy_from_slice(&[TIMER_MARK, 0, SIGNAL as u32, SIGEV_THREAD_ID, thread.tid.get()]);
    // The first expiry is at once, so that even the briefest thread is sampled if a tick hits it.
    let interval = segment.header().interval;
    let (times, mut timer) = ([interval / sys::SECOND, interval % sys::SECOND, 0, 1], 0u32);
    // SAFETY: `event` and `times` have the layouts of a `sigevent` and an `itimerspec`.
    unsafe {
        let arguments = [sys::CLOCK_THREAD_CPU as usize, &raw const event as usize, &raw mut timer as usize];
        if sys::call(Call::TimerCreate, arguments).is_some() {
            thread.timer.set(timer as usize + 1);
            sys::call(Call::TimerSettime, [timer as usize, 0, &raw const times as usize]);
        }
    }
}

/// Runs however a thread ends: by returning, by `pthread_exit` or by cancellation.
extern "C" fn end(_: *mut c_void) {
    let thread = current();
    if let Some(timer) = thread.timer.take().checked_sub(1) {
        // SAFETY: the timer is this thread's own.
        unsafe { sys::call(Call::TimerDelete, [timer]) };
    }
    report::event(Kind::ENDING, 0);
    let stack = thread.signal_stack.take();
    if stack != 0 && (signal_stack()[0] != stack || set_signal_stack([0, SS_DISABLE, 0])) {
        release(stack);
    }
}

fn release(stack: usize) {
    if !SPARE_STACKS.iter().any(|spare| spare.compare_exchange(0, stack, AcqRel, Relaxed).is_ok()) {
        // SAFETY: nothing uses the stack any more.
        unsafe { sys::call(Call::Munmap, [stack, SIGNAL_STACK_BYTES]) };
    }
}

/// A function and its argument, which the ABI returns in `rax` and `rdx`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Routine(usize, usize);

/// What a new thread needs. It travels at the top of the thread's future signal stack.
struct Launch {
    routine: Routine,
    stack_bytes: usize,
    blocked: bool,
}

fn launch_in(stack: usize) -> *mut Launch {
    (stack + SIGNAL_STACK_BYTES - size_of::<Launch>()) as *mut Launch
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: usize,
    attributes: *const c_void,
    function: usize,
    argument: usize,
) -> c_int {
    process::start();
    // SAFETY: this is the function's type.
    let create =
        unsafe { PTHREAD_CREATE.get::<extern "C" fn(usize, *const c_void, usize, usize) -> c_int>() };
    let spare = || SPARE_STACKS.iter().map(|spare| spare.swap(0, AcqRel)).find(|&stack| stack != 0);
    let Some(stack) = process::segment().and_then(|_| spare().or_else(|| sys::allocate(SIGNAL_STACK_BYTES)))
    else {
        return create(handle, attributes, function, argument);
    };
    let (mut defaults, mut stack_bytes) = ([0u64; 8], 0);
    // SAFETY: `defaults` is large enough for a `pthread_attr_t`, and `stack` is unused memory.
    unsafe {
        sys::pthread_attr_init((&raw mut defaults).cast());
        let given = if attributes.is_null() { (&raw const defaults).cast() } else { attributes };
        sys::pthread_attr_getstacksize(given, &raw mut stack_bytes);
        launch_in(stack).write(Launch {
            routine: Routine(function, argument),
            stack_bytes,
            blocked: current().blocked.get(),
        });
    }
    let error = create(handle, attributes, trampoline as *const () as usize, stack);
    if error != 0 {
        release(stack);
    }
    error
}

/// Sets the thread up and jumps to the program's function, which leaves no frame of dwell's on the stack.
#[unsafe(naked)]
extern "C" fn trampoline() {
    naked_asm!("mov rsi, rsp", "push rax", "call {}", "pop rcx", "mov rdi, rdx", "jmp rax", sym enter)
}

extern "C" fn enter(signal_stack: usize, sp: usize) -> Routine {
    // SAFETY: `pthread_create` wrote it there.
    let launch = unsafe { launch_in(signal_stack).read() };
    // The thread's descriptor lies within a page of the end of its stack's mapping, unless the C library
    // had to put it elsewhere. Then the stack counts as foreign, and the kernel copies it.
    let descriptor = sys::pthread_self();
    let stack = match descriptor.wrapping_sub(sp) < launch.stack_bytes {
        true => ((descriptor + 4096).saturating_sub(launch.stack_bytes), descriptor.min(sp + STARTER_BYTES)),
        false => (0, 0),
    };
    report::event(Kind::STARTED, process::pid().into());
    begin(stack, signal_stack, launch.blocked);
    launch.routine
}
