//! The shared memory, and the system calls that no library wraps.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use dwell_record::{Environment, Task, preload};
use dwell_runtime::heap::{self, Segment};

const CLOCK_SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";

/// A fresh segment, and the variables that make a program use it.
pub fn segment(interval: u64) -> io::Result<(&'static Segment, Environment)> {
    let library = preload::install(dwell_runtime::HEAP_LIBRARY)?;
    let (id, base) = preload::shared_memory(size_of::<Segment>())?;
    // SAFETY: the memory is zeroed, of the right size, not shared yet and never detached.
    let segment = unsafe { &mut *base.cast::<Segment>() };
    segment.interval = interval;
    // The kernel strikes the counter off this list if it finds CPUs out of step.
    if std::fs::read_to_string(CLOCK_SOURCES).is_ok_and(|list| list.split_whitespace().any(|it| it == "tsc"))
    {
        // SAFETY: every x86-64 has the instruction.
        segment.origin = unsafe { std::arch::x86_64::_rdtsc() };
    }
    let environment = preload::link(&mut segment.link, id, &library, heap::VARIABLE)?;
    Ok((segment, environment))
}

/// A stamp such that all events with an earlier one, and whatever caused them, can be read from here on.
pub fn horizon(segment: &Segment) -> u64 {
    let stamp = segment.stamp();
    // SAFETY: every x86-64 has the instruction.
    unsafe { std::arch::x86_64::_mm_lfence() };
    stamp
}

/// Starts to bring a value into the cache.
#[inline]
pub fn prefetch<T>(value: &T) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 has the instruction, and it has no visible effect.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) };
}

/// Has the kernel mark `word` when the calling thread ends, however that happens.
pub fn mark_at_death(word: &'static AtomicU32) {
    /// The head of a robust list, and its only entry.
    #[repr(C)]
    #[derive(Default)]
    struct List {
        first: usize,
        word_offset: usize,
        pending: usize,
        entry: usize,
    }
    let list = Box::leak(Box::<List>::default());
    (list.first, list.entry) = (&raw const list.entry as usize, &raw const list.first as usize);
    list.word_offset = (word.as_ptr() as usize).wrapping_sub(list.first);
    // SAFETY: the list lives for ever. It replaces the C library's, which only robust mutexes would use.
    unsafe {
        word.store(libc::syscall(libc::SYS_gettid) as u32, Relaxed);
        libc::syscall(libc::SYS_set_robust_list, &raw const *list, std::mem::offset_of!(List, entry));
    }
}

/// Sleeps while `word` holds `value`, for at most `limit`.
pub fn sleep_on(word: &AtomicU32, value: u32, limit: Duration) {
    let limit = nix::sys::time::TimeSpec::from(limit);
    // SAFETY: both pointers are valid during the call.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            libc::FUTEX_WAIT,
            value,
            std::ptr::from_ref(limit.as_ref()),
        )
    };
}

/// Wakes the thread that sleeps on `word`.
pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid during the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, 1) };
}

/// A descriptor that becomes readable when the process ends, even if nobody reaps it.
pub fn death_notice(pid: u32) -> Option<OwnedFd> {
    // SAFETY: the call takes plain numbers, and returns a descriptor that nothing else owns.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_pidfd_open, pid, 0);
        (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor as i32))
    }
}

/// Whether a thread has ended, found out more cheaply than through `/proc`.
pub fn is_gone(Task { pid, tid }: Task) -> bool {
    // SAFETY: the call takes plain numbers, and signal 0 is never sent.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) };
    nix::errno::Errno::result(result) == Err(nix::errno::Errno::ESRCH)
}
