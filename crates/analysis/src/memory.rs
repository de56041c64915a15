//! Memory over time, and allocations by size.
