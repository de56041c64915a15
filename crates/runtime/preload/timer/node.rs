//! Keeps the log that Node writes for dwell's sake out of the program's output.
//!
//! Naming its code makes V8 keep a log in the working folder, and where it cannot, on standard output. The
//! flags that send the log elsewhere are not allowed in `NODE_OPTIONS`, so they are given to V8 directly.

use core::ffi::c_char;

use crate::sys::{self, Call};
use crate::wire::NODE_OPTIONS;

/// How the flags start by which users ask for that log themselves.
const OWN_REQUESTS: [&[u8]; 2] = [b"--prof", b"--log"];

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|it| it == part)
}

/// Whether the log may be meant for the user, and can be written.
fn is_wanted() -> bool {
    const W_OK: usize = 2;
    let mut words = [0; 8192];
    let length = sys::read_file(c"/proc/self/cmdline", &mut words);
    // SAFETY: the path is a C string.
    let is_writable = unsafe { sys::call(Call::Access, [c".".as_ptr() as usize, W_OK]) }.is_some();
    is_writable && OWN_REQUESTS.iter().any(|request| contains(&words[..length], request))
}

/// Runs before the program's own code. Flags that the user gives are read later, and win.
pub fn discard_log() {
    if !contains(sys::variable(c"NODE_OPTIONS").unwrap_or_default(), NODE_OPTIONS.as_bytes()) {
        return;
    }
    match sys::first_definition(c"_ZN2v82V818SetFlagsFromStringEPKc") {
        0 => sys::clear_lookup_error(),
        _ if is_wanted() => {}
        // SAFETY: the name gives the type. A log called `+` is a temporary file that has no name.
        found => unsafe {
            let set_flags = core::mem::transmute::<usize, extern "C" fn(*const c_char)>(found);
            set_flags(c"--no-logfile-per-isolate --logfile=+".as_ptr())
        },
    }
}
