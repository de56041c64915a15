//! The part of the `timer` sampler that runs inside the program.
//!
//! Each thread gets a timer on its own CPU clock. The kernel raises that timer's signal only on the way
//! back to user space, so no system call is ever interrupted, and time in the kernel lands on the stack
//! that asked for it. The handler copies registers and stack into shared memory; dwell does the rest.
//!
//! Nothing here allocates, locks or keeps a descriptor. If dwell is gone, the program just carries on.

#![no_std]

mod exec;
mod process;
mod report;
mod signals;
mod sys;
mod threads;
#[path = "../src/wire.rs"]
#[allow(dead_code, reason = "the receiving half is dwell's")]
mod wire;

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
