//! The life of a process: loading, forking, unloading libraries and exiting.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::link::Link;
use crate::sys::{self, Call, Next};
use crate::wire::{self, Kind, Segment};
use crate::{common, exec, node, report, signals, threads};

static SEGMENT: AtomicUsize = AtomicUsize::new(0);
static PID: AtomicU32 = AtomicU32::new(0);
static DLCLOSE: Next = Next::new(c"dlclose");

/// The shared memory, while dwell is recording this process.
pub fn segment() -> Option<Segment> {
    let base = SEGMENT.load(Acquire);
    // SAFETY: `attach` has checked the segment, which stays mapped.
    (base != 0)
        .then(|| unsafe { Segment::new(base as *mut u8) })
        .filter(|it| !it.header().finished.load(Relaxed))
}

/// What children need to find dwell, while it is recording this process.
pub fn link() -> Option<&'static Link> {
    segment().map(|segment| &segment.header().link)
}

/// Runs just before `exec`.
pub fn executing() {
    report::maps_if_sampled();
    report::event(Kind::EXECUTING, 0);
}

/// The pid at the last load or fork. A child of `vfork` shares this memory and has another.
pub fn pid() -> u32 {
    PID.load(Relaxed)
}

/// Starts sampling. Another library's constructor may need that before this library's has run.
pub extern "C" fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.swap(true, Relaxed) {
        return;
    }
    exec::prepare();
    signals::prepare();
    node::discard_log();
    let Some(base) = common::attach(wire::SEGMENT_BYTES) else { return };
    PID.store(sys::id(Call::Getpid), Relaxed);
    SEGMENT.store(base, Release);
    signals::install();
    report::maps(Kind::LOADED);
    threads::start_main();
    common::after_fork(forked);
}

extern "C" fn forked() {
    // Only a process in a new pid namespace has no parent.
    if sys::id(Call::Getppid) == 0 {
        SEGMENT.store(0, Release);
    }
    threads::restart_after_fork(PID.swap(sys::id(Call::Getpid), Relaxed));
}

/// Runs as the process exits.
pub extern "C" fn finish() {
    report::maps_if_sampled();
    report::event(Kind::ENDING, 0);
}

/// `dlopen` is left alone, because it searches the paths of whoever calls it.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    report::maps_if_sampled();
    // SAFETY: this is the function's type, and the argument is the caller's.
    let result = unsafe { DLCLOSE.get::<extern "C" fn(*mut c_void) -> c_int>()(handle) };
    report::unloaded();
    result
}
