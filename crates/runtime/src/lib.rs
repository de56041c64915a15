//! The libraries that dwell preloads into programs, and the memory through which it talks to them.
//!
//! Their source is in `preload/`. They share nothing with dwell but the modules here.

pub mod heap;
pub mod link;
pub mod wire;

/// The compiled library of the `timer` sampler, which speaks [`wire`].
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/timer.so"));

/// The compiled library of the heap profiler, which speaks [`heap`].
pub static HEAP_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/heap.so"));
