//! Runs an x86-64 program from a cache of translated code, and counts what it does.
//!
//! The translator lives in the program's own process. dwell runs its own executable there, [`take_over`]
//! claims the process before `main`, and the program (the *guest*) is loaded beside it.
//!
//! | Module | Job |
//! |---|---|
//! | `loader` | Does the kernel's part of `exec`: maps the program and builds its first stack. |
//! | `translator` | Copies guest code into the cache, adds the counting, and links the pieces. |
//! | `thread` | Switches between translated code and Rust, and dispatches each exit. |
//! | `syscall` | Passes system calls on, and stands in for those that would reveal or harm the translator. |
//! | `signal` | Catches signals, and delivers them where the guest's state is whole. |
//! | `tally` | Turns a thread's events into calls, inclusive costs and cache misses. |
//! | `board` | The memory shared with dwell. All counts live there, so they survive a killed program. |
//!
//! The translator takes `gs`, which points at the current thread's area, and shares `r11` with the guest.
//! Threads are made with a bare `clone`, so the C library under the translator does not know of them and they
//! share its thread-local storage. Hence the [`Allocator`] lock, and system calls that do not go through `errno`.

mod allocator;
pub mod board;
mod cpuid;
mod guest;
mod loader;
mod process;
mod signal;
mod sys;
mod syscall;
pub mod tally;
mod thread;
mod translator;

pub use allocator::Allocator;
pub use loader::{Initializer, first_handoff, take_over};
