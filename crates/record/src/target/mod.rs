//! The process being profiled: starting or joining it, and learning that it has ended.

mod attach;
pub mod launch;
mod lingering;
pub mod managed;
pub mod preload;
pub mod program;
mod signals;
