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

fn read(clock: ClockId) -> Option<u64> {
    clock_gettime(clock).ok().map(|time| std::time::Duration::from(time).as_nanos() as u64)
}

/// The length of the kernel's tick, which is the resolution of its coarse clock.
pub fn tick() -> u64 {
    ClockId::CLOCK_MONOTONIC_COARSE.res().map_or(4 * MILLISECOND, |time| time.tv_nsec() as u64)
}
