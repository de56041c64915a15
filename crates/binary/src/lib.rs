//! Reads programs: ELF files and their debug files, stack unwinding, and symbols.
//!
//! A [`Binary`] is shared by an [`unwind::Unwinder`], which turns stack memory into addresses and must be
//! quick, and a [`Symbolizer`], which turns addresses into names and lines and can run on another thread.

pub mod arch;
mod binary;
mod debug_files;
mod debuginfod;
mod elf;
pub mod generated;
mod go;
mod mapped;
mod symbols;
pub mod unwind;

pub use binary::Binary;
pub use debug_files::DebugSearch;
pub use debuginfod::Debuginfod;
pub use elf::OpenError;
pub use symbols::{KernelSymbols, Routine, Symbolizer};

/// DWARF data that lives as long as the process, like the files that it comes from.
type Slice = gimli::EndianSlice<'static, gimli::LittleEndian>;

fn slice(bytes: &'static [u8]) -> Slice {
    Slice::new(bytes, gimli::LittleEndian)
}
