//! Heap profiling of unmodified programs.
