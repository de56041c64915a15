//! The library that dwell preloads into programs, and the memory through which the two talk.
//!
//! The library's source is in `preload/`. It shares nothing with dwell but [`wire`].

pub mod wire;

/// The compiled shared library.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
