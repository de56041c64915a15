//! The part of the `timer` sampler that runs inside the program.
//!
//! Each thread gets a timer on its own CPU clock. The kernel raises that timer's signal only on the way
//! back to user space, so no system call is ever interrupted, and time in the kernel lands on the stack
//! that asked for it. The handler copies registers and stack into shared memory; dwell does the rest.
//!
//! Nothing here allocates, locks or keeps a descriptor. If dwell is gone, the program just carries on.

#![no_std]

#[path = "../common/mod.rs"]
mod common;
#[path = "../../src/link.rs"]
#[allow(dead_code, reason = "the receiving half is dwell's")]
mod link;
mod node;
mod process;
mod report;
mod signals;
mod threads;
#[path = "../../src/wire.rs"]
#[allow(dead_code, reason = "the receiving half is dwell's")]
mod wire;

use common::{exec, sys};
