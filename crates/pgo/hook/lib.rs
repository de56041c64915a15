//! Preloaded into every process of a build. In a compiler, it hands the call to dwell's shim.
//!
//! Variables such as `CFLAGS` are ignored by many builds, and shims on `PATH` miss a compiler that a
//! configured folder names by its full path. This catches the compiler however it was found, and leaves
//! nothing of dwell's in the build's configuration.

#![no_std]

#[path = "../src/shim/names.rs"]
mod names;

use core::ffi::{c_char, c_int};

const PATH_BYTES: usize = 4096;

#[link(name = "c")]
unsafe extern "C" {
    safe fn _exit(status: c_int) -> !;
    fn calloc(count: usize, size: usize) -> *mut core::ffi::c_void;
    fn execv(file: *const c_char, words: *const *const c_char) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn perror(text: *const c_char);
    fn readlink(link: *const c_char, target: *mut u8, room: usize) -> isize;
}

/// glibc gives a library's constructors the program's arguments.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = divert;

unsafe extern "C" fn divert(count: c_int, arguments: *const *const c_char) {
    let mut program = [0; PATH_BYTES];
    // SAFETY: every string ends in a NUL, `arguments` holds `count` pointers, and `words` has room for
    // all that is copied to it and for the null that `calloc` leaves at its end.
    unsafe {
        let shim = getenv(names::SHIM_VARIABLE.as_ptr());
        let length = readlink(c"/proc/self/exe".as_ptr(), program.as_mut_ptr(), PATH_BYTES - 1);
        if shim.is_null() || program.get(..length as usize).and_then(names::language).is_none() {
            return;
        }
        let [dwell, pgo, compile, rest] = [c"dwell", c"pgo", c"compile", c"--"].map(|word| word.as_ptr());
        let start = [dwell, pgo, compile, rest, program.as_ptr().cast()];
        let words = calloc(start.len() + count as usize + 1, size_of::<usize>()).cast::<*const c_char>();
        if !words.is_null() {
            words.copy_from(start.as_ptr(), start.len());
            words.add(start.len()).copy_from(arguments, count as usize);
            execv(shim, words);
        }
        perror(c"dwell: cannot pass a compiler's call to dwell pgo".as_ptr());
    }
    _exit(1)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    _exit(1)
}
