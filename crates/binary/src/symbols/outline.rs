//! Where a binary's functions begin and end, without its debug data.

use std::ops::Range;

use super::demangle::{demangle, stem};
use super::plt;
use crate::Binary;

/// The code of one symbol, or of one entry in the unwind tables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routine {
    /// Its addresses.
    pub range: Range<u64>,
    /// It only forwards a call to another library.
    pub is_stub: bool,
    symbol: Option<&'static [u8]>,
}

impl Routine {
    /// Its name in the source.
    pub fn name(&self) -> Option<String> {
        self.symbol.map(demangle)
    }

    /// Whether the two are the same code, or parts into which a compiler split one function.
    pub fn belongs_with(&self, other: &Self) -> bool {
        let are_parts = |(a, b): (&[u8], &[u8])| {
            a != b && stem(&String::from_utf8_lossy(a)) == stem(&String::from_utf8_lossy(b))
        };
        self.range == other.range || self.symbol.zip(other.symbol).is_some_and(are_parts)
    }
}

impl Binary {
    /// The routine around `address`.
    pub fn routine(&self, address: u64) -> Option<Routine> {
        let symbol = self.symbols().find(self, address)?;
        let is_stub = symbol.name.is_none() && plt::is_stub(self, address);
        Some(Routine { range: symbol.range, is_stub, symbol: symbol.name })
    }

    /// What to add to an address in the file, if its code is mapped at `mapped` from `offset` on.
    pub fn load_bias(&self, mapped: Range<u64>, offset: u64) -> Option<u64> {
        self.elf.load_bias(mapped, offset)
    }
}
