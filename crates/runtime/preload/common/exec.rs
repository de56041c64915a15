//! Follows the program through `exec`, even when it passes on an environment of its own.
//!
//! These functions run after `vfork`, so they use the stack and not the heap.

use core::arch::naked_asm;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::sys::{self, Call, Next};
use crate::link::{NARROW_PROGRAM, TEXT_BYTES};
use crate::{process, wire};

type List = *const *const c_char;

const PRELOAD: &CStr = c"LD_PRELOAD";
/// A longer environment is rebuilt in fresh pages.
const ENTRIES_ON_STACK: usize = 256;
const PRELOAD_BYTES: usize = 2 * TEXT_BYTES;

static EXECVE: Next = Next::new(c"execve");
static EXECVPE: Next = Next::new(c"execvpe");
static FEXECVE: Next = Next::new(c"fexecve");
static SPAWN: Next = Next::new(c"posix_spawn");
static SPAWNP: Next = Next::new(c"posix_spawnp");

/// This library's path, as the loader keeps it.
static LIBRARY: AtomicUsize = AtomicUsize::new(0);

/// Looks up the C library's functions while that is safe.
pub fn prepare() {
    [&EXECVE, &EXECVPE, &FEXECVE, &SPAWN, &SPAWNP].iter().for_each(|function| _ = function.address());
    let mut place = sys::Place::default();
    sys::dladdr(&raw const LIBRARY as usize, &mut place);
    LIBRARY.store(place[0], Relaxed);
}

/// Whether the loader of `program` will take the library without a complaint on standard error. That is not
/// so after a change of root, or for a 32-bit program.
fn is_loadable(library: &CStr, program: usize) -> bool {
    const R_OK: usize = 4;
    const X_OK: usize = 1;
    // SAFETY: the kernel checks the address of the path.
    let allows = |path, access| unsafe { sys::call(Call::Access, [path, access]) }.is_some();
    let mut start = [0u8; NARROW_PROGRAM.len()];
    if allows(program, X_OK) {
        // SAFETY: the kernel has just read it as a path.
        sys::read_file(unsafe { CStr::from_ptr(program as *const c_char) }, &mut start);
    }
    start != NARROW_PROGRAM && allows(library.as_ptr() as usize, R_OK)
}

/// Calls `run` with `given`, or with a copy that has dwell's two entries, or lacks a library that cannot load.
///
/// # Safety
/// `given` must be null or an environment.
unsafe fn with_preload(program: usize, given: List, run: impl FnOnce(List) -> c_int) -> c_int {
    let library @ 1.. = LIBRARY.load(Relaxed) else { return run(given) };
    // SAFETY: the library is never unloaded, and the caller vouches for the list.
    let (library, entries) = unsafe { (CStr::from_ptr(library as *const c_char), sys::strings(given)) };
    let value = |name| entries.clone().find_map(|entry| sys::value_of(entry, name));
    let others = value(PRELOAD).unwrap_or_default().split(|byte| b": ".contains(byte));
    let position = others.clone().position(|path| path == library.to_bytes());
    let link = process::link();
    let welcome = link.is_none_or(|link| [0, link.owner].contains(&sys::id(Call::Geteuid).into()));
    let loadable = welcome && is_loadable(library, program);
    let is_right = match (loadable, link) {
        // Behind another preloaded library, such as an allocator, this one would not see the calls.
        (true, Some(_)) => position == Some(0) && value(wire::VARIABLE).is_some(),
        (true, None) => true,
        (false, _) => position.is_none(),
    };
    if is_right {
        return run(given);
    }

    let others = others.filter(|path| !path.is_empty() && *path != library.to_bytes());
    let paths = loadable.then_some(library.to_bytes()).into_iter().chain(others);
    let mut text =
        PRELOAD.to_bytes().iter().chain(b"=").chain(paths.flat_map(|path| path.iter().chain(b":")));
    let mut preload = [0u8; PRELOAD_BYTES];
    preload.iter_mut().take(PRELOAD_BYTES - 1).zip(&mut text).for_each(|(slot, &byte)| *slot = byte);
    let count = entries.clone().count() + 3;
    let mut on_stack = [0usize; ENTRIES_ON_STACK];
    let room = if count <= ENTRIES_ON_STACK {
        Some(on_stack.as_mut_ptr() as usize)
    } else {
        sys::allocate(count * 8)
    };
    let (Some(room), None) = (room, text.next()) else { return run(given) };

    let replaced =
        |entry: &CStr| [PRELOAD, wire::VARIABLE].iter().any(|name| sys::value_of(entry, name).is_some());
    let kept = entries.filter(|entry| !replaced(entry)).map(CStr::as_ptr);
    let added = [preload.as_ptr()].into_iter().chain(link.map(|link| link.entry.as_ptr()));
    for (index, entry) in kept.chain(added.map(|entry| entry.cast())).enumerate() {
        // SAFETY: there is room for `count` entries, all null to begin with.
        unsafe { (room as *mut *const c_char).add(index).write(entry) };
    }
    let result = run(room as List);
    if count > ENTRIES_ON_STACK {
        // SAFETY: these are the pages from above.
        unsafe { sys::call(Call::Munmap, [room, count * 8]) };
    }
    result
}

/// # Safety
/// `real` must take a path or descriptor, arguments and an environment, and these must be valid.
unsafe fn execute(real: &Next, program: usize, arguments: List, environment: List) -> c_int {
    process::executing();
    // SAFETY: the caller vouches for all of it.
    unsafe {
        with_preload(program, environment, |list| {
            real.get::<extern "C" fn(usize, List, List) -> c_int>()(program, arguments, list)
        })
    }
}

/// Defines C functions that pass their arguments, with the caller's duties, on to another.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) => $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the caller's duties are the same.
            unsafe { $call }
        }
    )*};
}

forward! {
    execve(path: usize, arguments: List, environment: List) => execute(&EXECVE, path, arguments, environment);
    execvpe(name: usize, arguments: List, environment: List) => execute(&EXECVPE, name, arguments, environment);
    fexecve(file: usize, arguments: List, environment: List) => execute(&FEXECVE, file, arguments, environment);
    execv(path: usize, arguments: List) => execute(&EXECVE, path, arguments, sys::environ);
    execvp(name: usize, arguments: List) => execute(&EXECVPE, name, arguments, sys::environ);
    posix_spawn(pid: usize, path: usize, actions: usize, attributes: usize, arguments: List, environment: List)
        => spawn(&SPAWN, [pid, path, actions, attributes], arguments, environment);
    posix_spawnp(pid: usize, name: usize, actions: usize, attributes: usize, arguments: List, environment: List)
        => spawn(&SPAWNP, [pid, name, actions, attributes], arguments, environment);
}

/// # Safety
/// `real` must be a variant of `posix_spawn`, and the rest valid arguments for it.
unsafe fn spawn(
    real: &Next,
    [pid, program, actions, attributes]: [usize; 4],
    arguments: List,
    environment: List,
) -> c_int {
    type Spawn = extern "C" fn(usize, usize, usize, usize, List, List) -> c_int;
    // SAFETY: the caller vouches for all of it.
    unsafe {
        with_preload(program, environment, |list| {
            real.get::<Spawn>()(pid, program, actions, attributes, arguments, list)
        })
    }
}

/// `execle` takes the environment after the null pointer that ends the arguments.
unsafe extern "C" fn execv_with_trailing_environment(path: usize, arguments: List) -> c_int {
    // SAFETY: the caller of `execle` put it there.
    unsafe {
        execute(&EXECVE, path, arguments, *arguments.add(sys::strings(arguments).count() + 1).cast::<List>())
    }
}

/// Defines a variadic function, which stable Rust cannot. It takes the return address off the stack and
/// pushes the arguments that came in registers, so that with those on the stack they form one array.
macro_rules! variadic {
    ($($name:ident => $target:ident;)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            naked_asm!(
                "pop rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push rax",
                "call {}@plt",
                "pop rcx", "add rsp, 40", "push rcx", "ret",
                sym $target,
            )
        }
    )*};
}

variadic! {
    execl => execv;
    execlp => execvp;
    execle => execv_with_trailing_environment;
}
