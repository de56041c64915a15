//! Other tools' files, one module a format.

#![forbid(unsafe_code)]

pub mod folded;
