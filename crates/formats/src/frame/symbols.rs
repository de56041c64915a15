//! How a reader asks for the names of addresses, without knowing about binaries.

use dwell_profile::{Builder, Location, Module};

/// A position in an executable or library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// As the ELF file numbers its code.
    Linked(u64),
    /// From the start of the file: a process's address, less its mapping's start, plus the mapping's offset.
    FileOffset(u64),
    /// From the lowest address that the ELF file loads anything at.
    FromBase(u64),
}

/// An address that a file gives no name for.
#[derive(Clone, Copy, Debug)]
pub struct BareAddress<'a> {
    /// What the file says about the binary. The path is empty if it says nothing.
    pub module: &'a Module,
    /// Whether that is the program itself, which a binary of another name may then stand for.
    pub is_program: bool,
    /// The instruction. For a caller this is the return address less one.
    pub address: Address,
}

/// A source of names. Readers reach it through [`Draft::bare`](crate::Draft::bare).
pub trait Symbols {
    /// Describes an address, if its binary is at hand.
    fn locate(&mut self, bare: BareAddress, builder: &mut Builder) -> Option<Location>;
}

/// Leaves every address bare.
pub struct NoSymbols;

impl Symbols for NoSymbols {
    fn locate(&mut self, _: BareAddress, _: &mut Builder) -> Option<Location> {
        None
    }
}
