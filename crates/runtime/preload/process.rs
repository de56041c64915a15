//! The life of a process: loading, forking, unloading libraries and exiting.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::sys::{self, Call, Next};
use crate::wire::{self, Kind, Segment};
use crate::{exec, report, signals, threads};

static SEGMENT: AtomicUsize = AtomicUsize::new(0);
static PID: AtomicU32 = AtomicU32::new(0);
static DLCLOSE: Next = Next::new(c"dlclose");

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = start;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = finish;

/// The shared memory, while dwell is recording this process.
pub fn segment() -> Option<Segment> {
    let base = SEGMENT.load(Acquire);
    // SAFETY: `attach` has checked the segment, which stays mapped.
    (base != 0)
        .then(|| unsafe { Segment::new(base as *mut u8) })
        .filter(|it| !it.header().finished.load(Relaxed))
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
    let Some(base) = attach() else { return };
    PID.store(sys::id(Call::Getpid), Relaxed);
    SEGMENT.store(base, Release);
    signals::install();
    report::maps(Kind::LOADED);
    threads::start_main();

    // glibc exports only the first of these, and musl only the second.
    static REGISTER: [Next; 2] = [Next::new(c"__register_atfork"), Next::new(c"pthread_atfork")];
    if let Some(register) = REGISTER.iter().find(|function| function.address() != 0) {
        // SAFETY: both take the three handlers; the fourth argument is glibc's library handle.
        unsafe {
            register.get::<extern "C" fn(usize, usize, extern "C" fn(), usize) -> c_int>()(0, 0, forked, 0)
        };
    }
}

fn attach() -> Option<usize> {
    const MADV_DONTDUMP: usize = 16;
    // SAFETY: the C library keeps `environ` valid.
    let value =
        unsafe { sys::strings(sys::environ) }.find_map(|entry| sys::value_of(entry, wire::VARIABLE))?;
    let (id, token) = core::str::from_utf8(value).ok()?.split_once(':')?;
    let (id, token): (usize, u64) = (id.parse().ok()?, token.parse().ok()?);
    let mut status = [0u64; 18];
    // SAFETY: `status` has the size of a `struct stat`, whose second word is the inode. Any segment is at
    // least a page long, which covers the two fields that are read before it is known to be dwell's.
    unsafe {
        sys::call(Call::Stat, [c"/proc/self/ns/pid".as_ptr() as usize, &raw mut status as usize])?;
        let base = sys::call(Call::Shmat, [id])?;
        let header = base as *const wire::Header;
        if (*header).token != token || (*header).pid_namespace != status[1] {
            sys::call(Call::Shmdt, [base]);
            return None;
        }
        sys::call(Call::Madvise, [base, wire::SEGMENT_BYTES, MADV_DONTDUMP]);
        Some(base)
    }
}

extern "C" fn forked() {
    // Only a process in a new pid namespace has no parent.
    if sys::id(Call::Getppid) == 0 {
        SEGMENT.store(0, Release);
    }
    threads::restart_after_fork(PID.swap(sys::id(Call::Getpid), Relaxed));
}

extern "C" fn finish() {
    report::maps_if_sampled();
    report::event(Kind::ENDING, 0);
}

/// Shells and forked workers leave this way, without running destructors.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    finish();
    loop {
        // SAFETY: the call takes a plain number.
        unsafe { sys::call(Call::ExitGroup, [status as usize]) };
    }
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
