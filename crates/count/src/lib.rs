//! Exact counts of instructions, calls and cache misses.
