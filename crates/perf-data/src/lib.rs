//! Reads perf.data through dwell's unwinder.
