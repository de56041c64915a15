//! Bracketed names that stand on a stack where real frames are missing.
//!
//! Each keeps its time in the totals, and a [`Note`](crate::Note) gives the cause.

/// The root of a stack whose outer frames could not be found.
pub const TRUNCATED: &str = "[truncated]";
/// The callers of this marker were read a moment after the sample, and may have changed by then.
pub const STITCHED: &str = "[stitched]";
/// The callers of this marker were found by searching the stack.
pub const GUESSED: &str = "[guessed]";
/// CPU time that a clock measured and no sample explains.
pub const UNSAMPLED: &str = "[unsampled]";
/// CPU time in the kernel, when only user space may be sampled.
pub const KERNEL_TIME: &str = "[kernel time]";
/// CPU time spent loading a program, before it could be sampled.
pub const LOADING: &str = "[loading]";
/// Time off the CPU in pieces too short to be seen.
pub const SHORT_WAITS: &str = "[short waits]";
/// A thread whose stack dwell may not read.
pub const UNREADABLE: &str = "[unreadable]";
/// Code that belongs to no known file or function.
pub const UNKNOWN: &str = "[unknown]";
/// A stack from which `--hide` removed every frame.
pub const HIDDEN: &str = "[hidden]";
/// The code of a module that has no line data, in a table of source files.
pub const NO_SOURCE: &str = "[no source]";
/// The memory of a program whose allocations could not be watched.
pub const UNSEEN: &str = "[unseen]";
/// The callers of a site, where a memory snapshot sums up its many small stacks.
pub const SMALL_STACKS: &str = "[small stacks]";
