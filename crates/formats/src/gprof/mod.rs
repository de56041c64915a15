//! gprof's data: the `gmon.out` that a program built with `-pg` writes, and the text that gprof makes of it.
//!
//! Both hold the time in each function and the number of calls between two, but no stacks. A caller's
//! share of a function's time is gprof's estimate, which takes every call to cost the same.

pub mod gmon;
mod propagate;
pub mod text;

const ESTIMATE_NOTE: &str =
    "gprof has no stacks: inclusive times are estimates that take each call of a function to cost the same.";
