//! System calls and the few functions of the C library that are needed.
//!
//! System calls are made directly, so that they leave `errno` alone and no other preloaded library sees them.

use core::arch::asm;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The numbers of x86-64 system calls.
#[derive(Clone, Copy)]
pub enum Call {
    Read = 0,
    Open = 2,
    Close = 3,
    Stat = 4,
    Mmap = 9,
    Mprotect = 10,
    Munmap = 11,
    Sigaction = 13,
    Sigprocmask = 14,
    Sigreturn = 15,
    Access = 21,
    Mremap = 25,
    Madvise = 28,
    Shmat = 30,
    Getpid = 39,
    Kill = 62,
    Shmdt = 67,
    Getrlimit = 97,
    Geteuid = 107,
    Getppid = 110,
    Sigaltstack = 131,
    Prctl = 157,
    Gettid = 186,
    Futex = 202,
    TimerCreate = 222,
    TimerSettime = 223,
    TimerDelete = 226,
    ClockGettime = 228,
    ExitGroup = 231,
    ProcessVmReadv = 310,
}

pub const CLOCK_MONOTONIC: isize = 1;
pub const CLOCK_THREAD_CPU: isize = 3;
/// The calling thread's user plus system time, which advances by one tick each time that a tick hits it.
pub const CLOCK_THREAD_TICKS: isize = -4;
pub const SECOND: u64 = 1_000_000_000;

/// `Dl_info`: the file's name and base, and the nearest symbol's name and address.
pub type Place = [usize; 4];

unsafe extern "C" {
    pub static environ: *const *const c_char;
    fn dlsym(handle: isize, name: *const c_char) -> usize;
    safe fn dlerror() -> usize;
    pub safe fn dladdr(address: usize, place: &mut Place) -> c_int;
    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn pthread_self() -> usize;
    pub fn pthread_attr_init(attributes: *mut c_void) -> c_int;
    pub fn pthread_attr_getstacksize(attributes: *const c_void, size: *mut usize) -> c_int;
    pub fn pthread_key_create(key: *mut u32, destructor: extern "C" fn(*mut c_void)) -> c_int;
    pub safe fn pthread_setspecific(key: u32, value: usize) -> c_int;
}

/// Makes a system call. An error is `None`.
///
/// # Safety
/// The arguments must be what the call expects.
pub unsafe fn call<const N: usize>(number: Call, given: [usize; N]) -> Option<usize> {
    // SAFETY: the caller's duties are the same.
    usize::try_from(unsafe { raw_call(number, given) }).ok()
}

/// Makes a system call. An error is its negated number.
///
/// # Safety
/// The arguments must be what the call expects.
pub unsafe fn raw_call<const N: usize>(number: Call, given: [usize; N]) -> isize {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: the caller vouches for the call, and the instruction clobbers only rcx and r11.
    unsafe {
        asm!(
            "syscall", inlateout("rax") number as isize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            out("rcx") _, out("r11") _, options(nostack),
        );
    }
    result
}

/// The result of `getpid`, `getppid`, `gettid` or `geteuid`.
pub fn id(number: Call) -> u32 {
    // SAFETY: these calls take no arguments.
    unsafe { call(number, []) }.unwrap_or(0) as u32
}

/// A clock in nanoseconds.
pub fn clock(id: isize) -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: `time` has the layout of a `timespec`.
    unsafe { call(Call::ClockGettime, [id as usize, &raw mut time as usize]) };
    time[0] * SECOND + time[1]
}

/// Fresh pages.
pub fn allocate(bytes: usize) -> Option<usize> {
    const READ_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS_NORESERVE: usize = 0x4022;
    // SAFETY: the kernel picks an unused address.
    unsafe { call(Call::Mmap, [0, bytes, READ_WRITE, PRIVATE_ANONYMOUS_NORESERVE, usize::MAX, 0]) }
}

/// Reads as much of a file as there is room for, and returns how much that was.
pub fn read_file(path: &CStr, room: &mut [u8]) -> usize {
    const NONBLOCKING_CLOSE_ON_EXEC: usize = 0x80800;
    let mut length = 0;
    // SAFETY: each read stays inside `room`, and the descriptor is this function's own.
    unsafe {
        let Some(file) = call(Call::Open, [path.as_ptr() as usize, NONBLOCKING_CLOSE_ON_EXEC]) else {
            return 0;
        };
        while let Some(count @ 1..) =
            call(Call::Read, [file, room.as_mut_ptr() as usize + length, room.len() - length])
        {
            length += count;
        }
        call(Call::Close, [file]);
    }
    length
}

/// The entries of an array that ends with a null pointer, such as an environment.
///
/// # Safety
/// `list` must be null, or such an array of C strings that outlives the result.
pub unsafe fn strings<'a>(list: *const *const c_char) -> impl Iterator<Item = &'a CStr> + Clone {
    // SAFETY: the walk stops at the null pointer.
    let entries =
        (0..).map_while(move |index| unsafe { (!list.is_null()).then(|| *list.add(index))?.as_ref() });
    // SAFETY: each entry is a C string.
    entries.map(|entry| unsafe { CStr::from_ptr(entry) })
}

/// The value in an environment entry, if it is for the variable `name`.
pub fn value_of<'a>(entry: &'a CStr, name: &CStr) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.to_bytes())?.strip_prefix(b"=")
}

/// The value of a variable of this process.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: the C library keeps `environ` valid.
    unsafe { strings(environ) }.find_map(|entry| value_of(entry, name))
}

/// The address of the first definition of a symbol in the whole process, or 0.
pub fn first_definition(name: &CStr) -> usize {
    const RTLD_DEFAULT: isize = 0;
    // SAFETY: the name is a C string.
    unsafe { dlsym(RTLD_DEFAULT, name.as_ptr()) }
}

/// Keeps the program from finding the message of a lookup that failed.
pub fn clear_lookup_error() {
    // The first call takes the message, and the second frees it.
    dlerror();
    dlerror();
}

/// A function of the C library that this library stands in front of.
///
/// Assembly can jump through it, once it is looked up.
#[repr(C)]
pub struct Next {
    pub found: AtomicUsize,
    pub name: &'static CStr,
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { found: AtomicUsize::new(0), name }
    }

    /// Its address, or 0. The first call is not safe in a signal handler or after `vfork`.
    pub fn address(&self) -> usize {
        const RTLD_NEXT: isize = -1;
        if self.found.load(Relaxed) == 0 {
            // SAFETY: the name is a C string.
            self.found.store(unsafe { dlsym(RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        self.found.load(Relaxed)
    }

    /// The function.
    ///
    /// # Safety
    /// It must exist, and `F` must be its type.
    pub unsafe fn get<F>(&self) -> F {
        // SAFETY: the caller vouches for the type.
        unsafe { core::mem::transmute_copy(&self.address()) }
    }
}

/// Gives each thread one zeroed `$type`, as `current()` and as the symbol `dwell_thread`. Stable Rust has no
/// thread-local storage without `std`.
macro_rules! per_thread {
    ($type:ty) => {
        core::arch::global_asm!(
            ".pushsection .tbss,\"awT\",@nobits", ".balign 16", ".globl dwell_thread", ".hidden dwell_thread",
            "dwell_thread: .zero {}", ".popsection", const size_of::<$type>(),
        );

        /// The calling thread's data.
        pub fn current() -> &'static $type {
            let address: *const $type;
            // SAFETY: a preloaded library's thread-local storage lies at a fixed offset from the thread pointer.
            unsafe {
                core::arch::asm!(
                    "mov {0}, fs:0", "add {0}, [rip + dwell_thread@gottpoff]",
                    out(reg) address, options(nostack, readonly, pure),
                );
                &*address
            }
        }
    };
}

pub(crate) use per_thread;
