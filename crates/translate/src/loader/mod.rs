//! Starts a program under the translator.
//!
//! Each `exec` runs dwell's own executable in the program's place, with the program's arguments and a
//! [handoff](handoff) in the environment. [`take_over`] then does what the kernel would have: it maps the
//! program and its dynamic loader (`elf`), and writes the first stack (`stack`). The guest keeps the kernel's
//! own stack, with the strings that are on it, while the translator moves to another.
//!
//! Address randomization is turned off, so that a deterministic program gives the same counts every time.

mod elf;
mod executable;
mod handoff;
mod stack;

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;

use iced_x86::Register::RSP;

pub use self::executable::Executable;
use self::handoff::Handoff;
pub use self::handoff::{first_handoff, restart};
use self::stack::Startup;
use crate::board::Board;
use crate::process::{self, OrStop, Process, lock, stop};
use crate::signal::Signals;
use crate::sys::{self, Errno};
use crate::syscall::Heap;
use crate::thread::{Cpu, Thread, switch};
use crate::translator::Translator;

const HWCAP2_FSGSBASE: u64 = 1 << 1;
/// A PIE's heap. Its usual place is taken by the translator's.
const PIE_HEAP: u64 = 0x6800_0000_0000;

/// What the C library calls from `.init_array`.
pub type Initializer = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);

/// Becomes the counted program if this process was started for that, and otherwise returns at once.
///
/// # Safety
/// It must be called from `.init_array`, with the C library's arguments. Rust's own start-up would change
/// signal actions and descriptors that the program inherits.
pub unsafe extern "C" fn take_over(
    _: c_int,
    arguments: *const *const c_char,
    environment: *const *const c_char,
) {
    // SAFETY: the C library passes the lists that the kernel made.
    let mut startup = unsafe { Startup::read(arguments, environment) };
    let Some(handoff) = Handoff::take(&mut startup.environment) else { return };
    // SAFETY: the handoff passes these descriptors on, and nothing else in this process knows of them.
    let (board, program) =
        unsafe { (File::from_raw_fd(handoff.board), handoff.program.map(|it| File::from_raw_fd(it))) };
    let board = process::report_to(Board::open(board).or_stop("open its shared memory"));
    match program {
        Some(program) => load(board, program, &handoff, startup),
        None => begin(board, &handoff, &startup),
    }
}

/// Turns dwell's own launch into the `exec` that all later programs start by.
fn begin(board: &Board, handoff: &Handoff, startup: &Startup) -> ! {
    if startup.auxiliary_value(libc::AT_HWCAP2) & HWCAP2_FSGSBASE == 0 {
        stop("counting needs the fsgsbase instructions, which came with Ivy Bridge, Zen and Linux 5.9");
    }
    let persona = sys::ask(libc::SYS_personality, &[u32::MAX.into()]).unwrap_or(0);
    _ = sys::ask(libc::SYS_personality, &[persona | libc::ADDR_NO_RANDOMIZE as u64]);
    let owned = |strings: &[&CStr]| strings.iter().map(|&string| CString::from(string)).collect::<Vec<_>>();
    let (path, arguments) = (CString::from(handoff.path), owned(&startup.arguments));
    let executable = match Executable::resolve(path.clone(), arguments.clone()) {
        // As in a shell, a file without a header is a script.
        Err(Errno::ENOEXEC) => {
            Executable::resolve(c"/bin/sh".into(), [&[c"sh".into(), path], &arguments[1..]].concat())
        }
        resolved => resolved,
    };
    let (mask, environment) = (sys::block_only(u64::MAX), owned(&startup.environment));
    let errno = executable
        .map_or_else(|errno| errno, |it| restart(board, mask, it, environment, &mut Default::default()));
    let cause = if errno == Errno::ENOENT {
        "its interpreter or dynamic loader does not exist"
    } else {
        errno.description().unwrap_or("")
    };
    stop(format_args!("{} cannot be run: {cause}", handoff.path.to_string_lossy()))
}

/// What the first thread still has to do, once it has left the guest's stack.
struct First {
    thread: Box<Thread>,
    stack: Vec<u64>,
}

fn load(board: &'static Board, program: File, handoff: &Handoff, mut startup: Startup) -> ! {
    board.release_all();
    let name = handoff.path.to_bytes_with_nul().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    _ = sys::ask(libc::SYS_prctl, &[libc::PR_SET_NAME as u64, sys::address(name)]);
    let path =
        std::fs::read_link(format!("/proc/thread-self/fd/{}", program.as_raw_fd())).or_stop("read /proc");
    let executable = CString::new(path.into_os_string().into_vec()).unwrap_or_default();

    // The cache comes first, so that the program lies within its reach.
    let translator = Mutex::new(Translator::new(board));
    let (image, loader) = elf::load(program).or_stop("load the program");
    handoff::unescape(&mut startup.environment);
    let stack = startup.words_for(&image, loader.as_ref(), handoff.path);
    let (sp, pc) = (startup.room_for(&stack), loader.as_ref().unwrap_or(&image).entry);
    if image.wants_executable_stack {
        let access = sys::READ_WRITE | libc::PROT_EXEC | libc::PROT_GROWSDOWN;
        sys::ask(libc::SYS_mprotect, &[sp - sp % sys::PAGE, sys::PAGE, access as u64])
            .or_stop("make the stack executable");
    }

    let heap = Mutex::new(Heap::at(if image.bias == 0 { image.end } else { PIE_HEAP }));
    let process = Box::leak(Box::new(Process { board, executable, translator, heap }));
    let signals = Signals::inherited(handoff.mask);
    // Opening the first binary installs a handler for SIGBUS, so faults are caught only after that.
    let root = lock(&process.translator).arrival(None, pc);
    signals.catch_faults();
    let mut thread =
        Thread::new(process, &Cpu::initial(sp), pc, signals, &Vec::new()).or_stop("map memory for a thread");
    thread.tally.enter(root, sp);
    let top = thread.area.stack_top();
    // SAFETY: the stack is new, and `start` takes the box.
    unsafe { switch::move_to(top, start, Box::into_raw(Box::new(First { thread, stack }))) }
}

unsafe extern "C" fn start(first: *mut First) -> ! {
    // SAFETY: `load` has given up the box, and has moved to the thread's own stack.
    unsafe {
        let First { mut thread, stack } = *Box::from_raw(first);
        crate::guest::write_bytes(thread.area.cpu()[RSP], bytemuck::cast_slice(&stack))
            .or_stop("write the first stack");
        Thread::run_owned(Box::into_raw(thread))
    }
}
