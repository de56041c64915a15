//! What is particular to x86-64.

pub(crate) mod flow;
mod registers;

pub use registers::{Register, Registers};
