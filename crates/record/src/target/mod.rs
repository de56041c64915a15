//! The process being profiled: starting or joining it, and learning that it has ended.

pub mod attach;
pub mod launch;
pub mod managed;
pub mod signals;
