//! What is particular to x86-64.

mod disassemble;
pub(crate) mod flow;
mod registers;

pub use disassemble::{Syntax, disassemble};
pub use registers::{Register, Registers};
