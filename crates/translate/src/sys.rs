//! System calls that the translator makes for itself. None of them touches `errno`.

use std::ffi::{CStr, c_int, c_long};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};

pub use syscalls::Errno;

pub const PAGE: u64 = 4096;
pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
/// Address space that costs nothing until it is touched.
pub const RESERVED: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
/// The size of the kernel's signal set.
pub const MASK_BYTES: u64 = 8;

/// What the kernel answers.
pub type Answer<T = u64> = Result<T, Errno>;

/// Makes a system call. Arguments left out are 0.
///
/// # Safety
/// The call must not invalidate memory that Rust code relies on.
pub unsafe fn call(number: c_long, arguments: &[u64]) -> Answer {
    let at = |index: usize| arguments.get(index).map_or(0, |&value| value as usize);
    // SAFETY: the caller vouches for it.
    let raw = unsafe { syscalls::raw::syscall6(number as usize, at(0), at(1), at(2), at(3), at(4), at(5)) };
    Errno::from_ret(raw).map(|value| value as u64)
}

/// Makes a system call that changes no memory, or only what its arguments point to.
pub fn ask(number: c_long, arguments: &[u64]) -> Answer {
    // SAFETY: this crate passes only such calls, and takes their pointers from live references.
    unsafe { call(number, arguments) }
}

/// A value's address, as an argument that the kernel reads.
pub fn address<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

/// A value's address, as an argument that the kernel fills in.
pub fn address_mut<T: ?Sized>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).expose_provenance() as u64
}

/// Maps memory at or, without `MAP_FIXED`, near `at`.
///
/// # Safety
/// With `MAP_FIXED`, nothing may rely on what lies there now.
pub unsafe fn map(at: u64, bytes: u64, access: c_int, flags: c_int, from: Option<(&File, u64)>) -> Answer {
    let (descriptor, offset) = from.map_or((-1, 0), |(file, offset)| (file.as_raw_fd(), offset));
    // SAFETY: the caller vouches for it.
    unsafe { call(libc::SYS_mmap, &[at, bytes, access as u64, flags as u64, descriptor as u64, offset]) }
}

/// Sets zeroed memory aside near `hint`, and keeps it out of core dumps.
pub fn reserve(hint: u64, bytes: u64, access: c_int) -> Answer {
    // SAFETY: without `MAP_FIXED` the kernel picks free addresses.
    let start = unsafe { map(hint, bytes, access, RESERVED, None) }?;
    omit_from_dumps(start, bytes);
    Ok(start)
}

/// Spares a table that fills from its start most misses in the TLB. A small one is spared the clearing of huge pages.
pub fn prefer_huge_pages(range: std::ops::Range<u64>) {
    const SMALL_BYTES: u64 = 1 << 20;
    let start = range.start + SMALL_BYTES;
    _ = ask(libc::SYS_madvise, &[start, range.end - start, libc::MADV_HUGEPAGE as u64]);
}

pub fn omit_from_dumps(start: u64, bytes: u64) {
    _ = ask(libc::SYS_madvise, &[start, bytes, libc::MADV_DONTDUMP as u64]);
}

pub fn open(path: &CStr, flags: c_int) -> Answer<File> {
    let descriptor = ask(libc::SYS_open, &[address(path), flags as u64])?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor as c_int) })
}

pub fn process_id() -> u32 {
    ask(libc::SYS_getpid, &[]).unwrap_or(0) as u32
}

pub fn thread_id() -> u32 {
    ask(libc::SYS_gettid, &[]).unwrap_or(0) as u32
}

pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    _ = ask(libc::SYS_prctl, &[libc::PR_GET_NAME as u64, address_mut(&mut name)]);
    name
}

/// Blocks exactly these signals in the calling thread, and returns those that were blocked.
pub fn block_only(mask: u64) -> u64 {
    let mut old = 0;
    _ = ask(
        libc::SYS_rt_sigprocmask,
        &[libc::SIG_SETMASK as u64, address(&mask), address_mut(&mut old), MASK_BYTES],
    );
    old
}

/// Sends a signal to the calling thread.
pub fn raise(signal: c_int) {
    _ = ask(libc::SYS_tgkill, &[process_id().into(), thread_id().into(), signal as u64]);
}
