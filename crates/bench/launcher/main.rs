//! Starts and times commands for dwell.
//!
//! Linux charges a new process with the peak memory of the one that started it. So commands are started
//! from here, where there is next to none, and not from dwell. The arguments hold the commands, and
//! standard input is a socket on which dwell asks for one at a time.

#![no_std]
#![no_main]

#[path = "../src/wire.rs"]
mod wire;

use core::ffi::{c_char, c_int, c_ulong, c_void};

use wire::{Message, Reply, Request, Usage};

const CLOCK_MONOTONIC: c_int = 1;
const CLONE_VM: c_int = 0x100;
const CLONE_VFORK: c_int = 0x4000;
const F_DUPFD_CLOEXEC: c_int = 1030;
const O_RDONLY: c_int = 0;
const PR_SET_PDEATHSIG: c_int = 1;
const SIGKILL: c_ulong = 9;
const SIGCHLD: c_int = 17;
const SIG_DFL: usize = 0;
/// `execvp` may copy the arguments to the stack. Untouched pages cost nothing.
const STACK_BYTES: usize = 4 << 20;

#[repr(align(16))]
struct Stack(#[expect(dead_code, reason = "only its address is used")] [u8; STACK_BYTES]);
static mut STACK: Stack = Stack([0; STACK_BYTES]);

#[link(name = "c")]
unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    safe fn _exit(status: c_int) -> !;
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    fn clone(
        run: extern "C" fn(*mut Start) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        start: *mut Start,
        ...
    ) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn execvp(file: *const c_char, words: *const *const c_char) -> c_int;
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn read(descriptor: c_int, bytes: *mut c_void, length: usize) -> isize;
    fn signal(signal: c_int, handler: usize) -> usize;
    fn wait4(pid: c_int, status: *mut c_int, options: c_int, usage: *mut Usage) -> c_int;
    fn write(descriptor: c_int, bytes: *const c_void, length: usize) -> isize;
}

/// What the launcher shares with a child that has not run its command yet.
#[repr(C)]
struct Start {
    words: *const *const c_char,
    errno: c_int,
}

fn now() -> i64 {
    let mut time = [0; 2];
    // SAFETY: `time` has the layout of a `timespec`.
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    time[0] * 1_000_000_000 + time[1]
}

/// A dwell that is killed must not leave a command running.
fn end_with_parent() {
    // SAFETY: the call takes only integers.
    unsafe { prctl(PR_SET_PDEATHSIG, SIGKILL) };
}

extern "C" fn become_command(start: *mut Start) -> c_int {
    end_with_parent();
    // SAFETY: the parent sleeps until this execs or exits, so `start` is valid and nobody else uses it.
    unsafe {
        execvp(*(*start).words, (*start).words);
        (*start).errno = *__errno_location();
    }
    _exit(127)
}

/// `words` ends in a null.
fn run(words: &[*const c_char]) -> Reply {
    let mut reply = Reply::default();
    let mut start = Start { words: words.as_ptr(), errno: 0 };
    let began = now();
    // SAFETY: only the child uses the stack, and this process sleeps until the child has left it.
    unsafe {
        let top = (&raw mut STACK).add(1).cast();
        let child = clone(become_command, top, CLONE_VM | CLONE_VFORK | SIGCHLD, &raw mut start);
        if child < 0 || wait4(child, &mut reply.status, 0, &mut reply.usage) < 0 {
            start.errno = *__errno_location();
        }
    }
    Reply { nanoseconds: now() - began, errno: start.errno, ..reply }
}

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, arguments: *mut *const c_char) -> c_int {
    end_with_parent();
    // SAFETY: the C library passes `count` writable pointers, and each buffer goes with its own length.
    unsafe {
        let arguments = core::slice::from_raw_parts_mut(arguments, count as usize);
        // Where it is ignored, children leave nothing to wait for.
        signal(SIGCHLD, SIG_DFL);
        let line = fcntl(0, F_DUPFD_CLOEXEC, 3);
        close(0);
        open(c"/dev/null".as_ptr(), O_RDONLY);
        let mut request = Request::default();
        while read(line, request.bytes().as_mut_ptr().cast(), size_of::<Request>()) > 0 {
            arguments[request.end] = core::ptr::null();
            let mut reply = run(&arguments[request.start..=request.end]);
            write(line, reply.bytes().as_ptr().cast(), size_of::<Reply>());
        }
    }
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    _exit(1)
}
