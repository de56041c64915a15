//! The one clock that all parts of a recording share.

use nix::time::{ClockId, clock_gettime};

/// A microsecond in nanoseconds.
pub const MICROSECOND: u64 = 1000;
/// A millisecond in nanoseconds.
pub const MILLISECOND: u64 = 1000 * MICROSECOND;
/// A second in nanoseconds.
pub const SECOND: u64 = 1000 * MILLISECOND;

/// `CLOCK_MONOTONIC` in nanoseconds.
pub fn now() -> u64 {
    read(ClockId::CLOCK_MONOTONIC).unwrap_or(0)
}

/// The CPU time of all the threads that a process has had.
pub fn process_cpu(pid: u32) -> Option<u64> {
    read(ClockId::pid_cpu_clock_id(crate::procfs::pid(pid)).ok()?)
}

/// How much of a process's CPU time the kernel's ticks have not hit, give or take a tick for each thread.
pub fn missed_by_ticks(pid: u32) -> Option<i64> {
    /// The lowest bits of a CPU clock's id choose its kind, and kind 0 counts ticks.
    const KIND: libc::clockid_t = 3;
    let exact = ClockId::pid_cpu_clock_id(crate::procfs::pid(pid)).ok()?;
    read(exact)?.checked_signed_diff(read(ClockId::from_raw(exact.as_raw() & !KIND))?)
}

fn read(clock: ClockId) -> Option<u64> {
    clock_gettime(clock).ok().map(|time| std::time::Duration::from(time).as_nanos() as u64)
}

/// The length of the kernel's tick, which is the resolution of its coarse clock.
pub fn tick() -> u64 {
    ClockId::CLOCK_MONOTONIC_COARSE.res().map_or(4 * MILLISECOND, |time| time.tv_nsec() as u64)
}
