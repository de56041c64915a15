//! Maps files for the rest of the process's life.
//!
//! Any frame may need any binary until a recording ends, so nothing is gained by unmapping, and `'static`
//! slices let parsed tables be shared without reference counts.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Once;
use std::time::Duration;

const PAGE_BYTES: usize = 4096;
/// A file that was written this lately may be overwritten before its tables are read, so it is copied.
const FRESH: Duration = Duration::from_secs(60);
/// Copying more would hold up the sampling.
const MAX_COPY_BYTES: usize = 16 << 20;

/// The content of a regular file.
pub(crate) fn map(file: &File) -> io::Result<&'static [u8]> {
    static GUARD: Once = Once::new();
    GUARD.call_once(survive_truncation);
    // SAFETY: another process can still change the file. The parsers check every offset that they use,
    // so changed bytes give a parse error or a wrong name, and `on_bus_error` covers a file that shrinks.
    let map = unsafe { memmap2::Mmap::map(file) }?;
    if (1..=MAX_COPY_BYTES).contains(&map.len())
        && file.metadata()?.modified()?.elapsed().unwrap_or_default() < FRESH
    {
        replace_with_copy(&map, file)?;
    }
    Ok(Box::leak(Box::new(map)))
}

/// The copy takes the mapping's own addresses, so that a counted program's do not depend on a file's age.
fn replace_with_copy(map: &memmap2::Mmap, file: &File) -> io::Result<()> {
    let (start, length) = (map.as_ptr().cast_mut(), map.len());
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the range is the mapping's, which nothing has borrowed from yet, and is writable if `mmap` succeeds.
    let copy = unsafe {
        if libc::mmap(start.cast(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
            == libc::MAP_FAILED
        {
            return Err(io::Error::last_os_error());
        }
        std::slice::from_raw_parts_mut(start, length)
    };
    file.read_exact_at(copy, 0)
}

/// `cp` over a binary truncates it in place, and reading past the new end raises SIGBUS.
fn survive_truncation() {
    // SAFETY: an all-zero `sigaction` is valid, and the handler only makes system calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

/// Puts a page of zeros where the file used to be.
extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`. BUS_ADRERR names a page that has nothing behind it any
    // more, so replacing that page destroys no data.
    unsafe {
        let page = ((*info).si_addr() as usize & !(PAGE_BYTES - 1)) as *mut c_void;
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        if (*info).si_code != libc::BUS_ADRERR
            || libc::mmap(page, PAGE_BYTES, libc::PROT_READ, flags, -1, 0) != page
        {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
