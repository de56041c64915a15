//! Reads binary data with every length checked.

use crate::{Error, Place, Result};

/// What is left of a part of a file.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    rest: &'a [u8],
    /// The offset in the file of the byte after `rest`.
    end: u64,
}

impl<'a> Bytes<'a> {
    /// `data` lies at `offset` in the file.
    pub fn new(data: &'a [u8], offset: u64) -> Self {
        Self { rest: data, end: offset + data.len() as u64 }
    }

    /// Whether all is read.
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The offset in the file of the next byte.
    pub fn offset(&self) -> u64 {
        self.end - self.rest.len() as u64
    }

    /// Where the next byte is.
    pub fn place(&self) -> Place {
        Place::Byte(self.offset())
    }

    /// A fault at the next byte.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(cause).at(self.place())
    }

    /// The next `length` bytes.
    #[inline]
    pub fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        let parts = usize::try_from(length).ok().and_then(|length| self.rest.split_at_checked(length));
        let (taken, rest) = parts.ok_or_else(|| self.too_short(length))?;
        self.rest = rest;
        Ok(taken)
    }

    #[cold]
    fn too_short(&self, length: u64) -> Error {
        self.error(format!(
            "the data is cut short: {length} more bytes are needed, and {} are left",
            self.rest.len()
        ))
    }

    /// The next byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A number of up to eight bytes, the highest first.
    pub fn big_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width as u64)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// A number of up to eight bytes, the lowest first.
    pub fn little_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width as u64)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}
