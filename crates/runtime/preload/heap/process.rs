//! The life of a process: loading, forking, unloading libraries and exiting.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use crate::entries::{Doing, current};
use crate::link::Link;
use crate::sys::{self, Call, Next};
use crate::walk::Walker;
use crate::wire::{LANES, Op, Segment};
use crate::{common, exports, lane, rules, sampling, symbols};

static SEGMENT: AtomicPtr<Segment> = AtomicPtr::new(core::ptr::null_mut());
static UNINHERITED: AtomicPtr<Uninherited> = AtomicPtr::new(core::ptr::null_mut());
/// The number of this process, which a child takes for that of its parent.
static LINEAGE: AtomicU32 = AtomicU32::new(0);
/// The first and last address of the allocator's library.
static ALLOCATOR: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static DLCLOSE: Next = Next::new(c"dlclose");

/// Memory that the kernel clears in a child. That catches every kind of fork, before any handler runs.
pub struct Uninherited {
    /// The number of this process, or 0 until it has one.
    pub number: AtomicU32,
    pub parent: AtomicU32,
    pub pid: AtomicU32,
    /// The walker that goes with each lane, which a later thread takes over.
    pub walkers: [AtomicPtr<Walker>; LANES],
}

/// It may be called only after [`segment`] has given one.
pub fn uninherited() -> &'static Uninherited {
    // SAFETY: the memory is mapped before the segment is published, and all zeros are valid.
    unsafe { &*UNINHERITED.load(Relaxed) }
}

/// The shared memory, while dwell is recording this process.
#[inline(always)]
pub fn segment() -> Option<&'static Segment> {
    attached().filter(|segment| segment.is_attended()).or_else(attach_or_rest)
}

fn attached() -> Option<&'static Segment> {
    // SAFETY: `attach` has checked the segment, which stays mapped.
    unsafe { SEGMENT.load(Acquire).as_ref() }
}

/// The first allocation can come from another library's constructor, before this library's has run.
#[cold]
fn attach_or_rest() -> Option<&'static Segment> {
    static TRIED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the C library keeps `environ` valid, and null until it has set it.
    if unsafe { sys::environ.is_null() } && !TRIED.load(Relaxed) {
        return None;
    }
    let first = !TRIED.swap(true, Relaxed);
    let found = current().while_doing(Doing::Sending, || first.then(attach).flatten());
    if found.is_none() {
        sampling::EXACT.store(false, Relaxed);
        current().until.set(usize::MAX);
    }
    found
}

fn attach() -> Option<&'static Segment> {
    const MADV_WIPEONFORK: usize = 18;
    let allocator = symbols::extent_around(exports::real_malloc());
    ALLOCATOR[0].store(allocator.start, Relaxed);
    ALLOCATOR[1].store(allocator.end, Relaxed);
    let base = common::attach(size_of::<Segment>())?;
    let private = sys::allocate(size_of::<Uninherited>())?;
    // SAFETY: these are the pages from above.
    unsafe { sys::call(Call::Madvise, [private, size_of::<Uninherited>(), MADV_WIPEONFORK]) }?;
    UNINHERITED.store(private as *mut Uninherited, Relaxed);
    SEGMENT.store(base as *mut Segment, Release);
    attached().inspect(|segment| sampling::EXACT.store(segment.interval == 0, Relaxed))
}

/// The number of this process. A child in another pid namespace gets none, and is left alone from then on.
pub fn number(segment: &Segment) -> Option<u32> {
    let own = uninherited();
    if own.number.load(Acquire) == 0 {
        // Only a process in a new namespace has no parent.
        if sys::id(Call::Getppid) == 0
            || common::pid_namespace().is_some_and(|it| it != segment.link.pid_namespace)
        {
            segment.strays.store(true, Relaxed);
            SEGMENT.store(core::ptr::null_mut(), Release);
            return None;
        }
        own.pid.store(sys::id(Call::Getpid), Relaxed);
        _ = own.parent.compare_exchange(0, LINEAGE.load(Relaxed), Relaxed, Relaxed);
        _ = own.number.compare_exchange(0, segment.processes.fetch_add(1, Relaxed) + 1, AcqRel, Acquire);
        LINEAGE.store(own.number.load(Relaxed), Relaxed);
    }
    Some(own.number.load(Relaxed))
}

/// Whether code belongs to the library that `malloc` comes from.
pub fn is_allocator(address: usize) -> bool {
    (ALLOCATOR[0].load(Relaxed)..ALLOCATOR[1].load(Relaxed)).contains(&address)
}

/// Runs as this library's constructor.
pub extern "C" fn start() {
    let (thread, segment) = (current(), segment());
    let until = thread.until.get();
    let bypassed = thread.while_doing(Doing::Sending, || {
        common::exec::prepare();
        let bypassed = exports::is_bypassed();
        exports::prepare();
        common::after_fork(forked);
        bypassed
    });
    thread.until.set(until);
    sampling::FILTER_DECIDES.store(!sampling::EXACT.load(Relaxed), Relaxed);
    if let Some(segment) = segment {
        segment.bypassing.fetch_add(bypassed.into(), Relaxed);
        lane::send(thread, segment, |_| {});
    }
}

/// Numbers a child at once, before one of its own could do so after `vfork`.
extern "C" fn forked() {
    if let Some(segment) = attached() {
        number(segment);
    }
}

/// What children need to find dwell, while it is recording this process.
pub fn link() -> Option<&'static Link> {
    attached().filter(|segment| segment.is_attended()).map(|segment| &segment.link)
}

/// Runs as the process exits, and tells dwell how long its blocks were held. A child that has sent nothing
/// has none, and may be sharing this memory after `vfork`.
pub extern "C" fn finish() {
    let thread = current();
    if link().is_some() && thread.doing.get() != Doing::Sending && thread.writer.is_open() {
        lane::event(thread, Op::Leave, 0);
    }
}

/// Runs just before `exec`.
pub fn executing() {
    finish();
}

/// `dlopen` is left alone, because it searches the paths of whoever calls it.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // SAFETY: this is the function's type, and the argument is the caller's.
    let result = unsafe { DLCLOSE.get::<extern "C" fn(*mut c_void) -> c_int>()(handle) };
    rules::forget_all();
    result
}
