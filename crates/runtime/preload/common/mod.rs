//! What both preloaded libraries need: a life without `std`, the way to dwell, and following `exec`.
//!
//! Each library supplies the modules `process` and `wire`.

pub mod exec;
#[allow(dead_code, reason = "each library uses a part")]
pub mod sys;

use core::ffi::c_int;

use self::sys::{Call, Next};
use crate::link::Link;
use crate::{process, wire};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = process::start;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = process::finish;

/// Attaches the shared memory that the environment names, which has this size, and returns its address.
pub fn attach(bytes: usize) -> Option<usize> {
    const MADV_DONTDUMP: usize = 16;
    let (id, token) = core::str::from_utf8(sys::variable(wire::VARIABLE)?).ok()?.split_once(':')?;
    let (id, token): (usize, u64) = (id.parse().ok()?, token.parse().ok()?);
    let namespace = pid_namespace()?;
    // SAFETY: any segment is at least a page long, which covers the two fields that are read before it is
    // known to be dwell's.
    unsafe {
        let base = sys::call(Call::Shmat, [id])?;
        let link = base as *const Link;
        if (*link).token != token || (*link).pid_namespace != namespace {
            sys::call(Call::Shmdt, [base]);
            return None;
        }
        sys::call(Call::Madvise, [base, bytes, MADV_DONTDUMP]);
        Some(base)
    }
}

/// Has `forked` run in the child after each `fork`.
pub fn after_fork(forked: extern "C" fn()) {
    // glibc exports only the first of these, and musl only the second.
    static REGISTER: [Next; 2] = [Next::new(c"__register_atfork"), Next::new(c"pthread_atfork")];
    if let Some(register) = REGISTER.iter().find(|function| function.address() != 0) {
        // SAFETY: both take the three handlers; the fourth argument is glibc's library handle.
        unsafe {
            register.get::<extern "C" fn(usize, usize, extern "C" fn(), usize) -> c_int>()(0, 0, forked, 0)
        };
    }
}

/// The inode of this process's pid namespace, if `/proc` is there.
pub fn pid_namespace() -> Option<u64> {
    let mut status = [0u64; 18];
    // SAFETY: `status` has the size of a `struct stat`, whose second word is the inode.
    unsafe { sys::call(Call::Stat, [c"/proc/self/ns/pid".as_ptr() as usize, &raw mut status as usize]) }?;
    Some(status[1])
}

/// Shells and forked workers leave this way, without running destructors.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    process::finish();
    loop {
        // SAFETY: the call takes a plain number.
        unsafe { sys::call(Call::ExitGroup, [status as usize]) };
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: the instruction only traps.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

// The precompiled `core` refers to this, although nothing here unwinds.
core::arch::global_asm!(
    ".weak rust_eh_personality",
    ".hidden rust_eh_personality",
    "rust_eh_personality:",
    "ud2"
);
