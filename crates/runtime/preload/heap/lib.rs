//! The part of `dwell heap` that runs inside the program.
//!
//! It stands in front of the allocator, unwinds the caller's stack and sends dwell what changed. All
//! bookkeeping is dwell's, so the program's heap stays as it would be, and nothing is lost if it is killed.
//!
//! Nothing here uses the heap, takes a lock or keeps a descriptor. A thread only ever waits for dwell, and
//! if dwell is gone or stays silent, the program carries on without it.

#![no_std]

#[path = "../common/mod.rs"]
mod common;
mod entries;
mod events;
mod exports;
mod lane;
#[path = "../../src/link.rs"]
#[allow(dead_code, reason = "the receiving half is dwell's")]
mod link;
mod pages;
mod process;
mod rules;
mod sampling;
mod symbols;
mod walk;
#[path = "../../src/heap.rs"]
#[allow(dead_code, reason = "the receiving half is dwell's")]
mod wire;

use common::sys;
