//! Reads text a line at a time, in bounded memory and without copying.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Read};

use super::limits::LINE_BYTES;
use crate::{Error, Place, Result};

const BLOCK_BYTES: usize = 128 << 10;
pub(crate) const LONE_RETURN: &str = "a carriage return stands inside the line; end lines with LF or CRLF";

/// The lines of a stream.
pub struct Lines<'a> {
    stream: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// The part of the buffer that is read and not yet handed out.
    start: usize,
    end: usize,
    number: u64,
}

/// One line, without its ending and the white space before that.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Its content. A blank line is empty.
    pub bytes: &'a [u8],
    /// Its number, counted from 1.
    pub number: u64,
}

impl<'a> Line<'a> {
    /// The lines of a file's first bytes that are not blank. The last may be cut.
    pub fn all_in(head: &'a [u8]) -> impl Iterator<Item = Self> {
        let lines = head.split(|&byte| byte == b'\n').zip(1..);
        let lines = lines.map(|(bytes, number)| Self { bytes: bytes.trim_ascii_end(), number });
        lines.filter(|line| !line.bytes.is_empty())
    }

    /// Its content as text.
    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes)
    }

    /// Where it is.
    pub fn place(&self) -> Place {
        Place::Line(self.number)
    }

    /// A fault in this line.
    pub fn error(&self, cause: impl Display) -> Error {
        Error::at_line(self.number, cause)
    }
}

impl<'a> Lines<'a> {
    /// Starts at line 1.
    pub fn new(stream: &'a mut dyn Read) -> Self {
        Self { stream, buffer: vec![0; BLOCK_BYTES], start: 0, end: 0, number: 0 }
    }

    /// The number of the last line that was read.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The next line, which may be blank.
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        Ok(self.advance()?.map(|range| self.line(range)))
    }

    /// The next line that is not blank.
    pub fn next_filled(&mut self) -> Result<Option<Line<'_>>> {
        while let Some(range) = self.advance()? {
            if !self.line(range.clone()).bytes.is_empty() {
                return Ok(Some(self.line(range)));
            }
        }
        Ok(None)
    }

    #[inline]
    fn line(&self, range: std::ops::Range<usize>) -> Line<'_> {
        Line { bytes: self.buffer[range].trim_ascii_end(), number: self.number }
    }

    /// Moves past a line, and returns where in the buffer it is.
    #[inline]
    fn advance(&mut self) -> Result<Option<std::ops::Range<usize>>> {
        let mut searched = 0;
        let length = loop {
            if let Some(found) = memchr::memchr(b'\n', &self.buffer[self.start + searched..self.end]) {
                break searched + found + 1;
            }
            searched = self.end - self.start;
            if !self.refill().map_err(|error| error.at(Place::Line(self.number + 1)))? {
                break searched;
            }
        };
        // With such line ends, the first line would pass for the whole file.
        if self.number == 0 && self.buffer[self.start..][..length].trim_ascii().contains(&b'\r') {
            return Err(Error::at_line(1, LONE_RETURN));
        }
        self.start += length;
        self.number += u64::from(length > 0);
        Ok((length > 0).then_some(self.start - length..self.start))
    }

    /// Reads more of the current line. Returns false at the end of the stream.
    fn refill(&mut self) -> Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end >= LINE_BYTES {
            return Err(Error::new(format!("the line is longer than the limit of {} MiB", LINE_BYTES >> 20)));
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(self.end * 2, 0);
        }
        loop {
            match self.stream.read(&mut self.buffer[self.end..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => {
                    let length = outcome?;
                    self.end += length;
                    return Ok(length > 0);
                }
            }
        }
    }
}
