//! Why a file cannot be read or written.

use std::{fmt, io};

use super::limits::DEPTH;

/// The result of reading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A position in a file, after decompression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A line, counted from 1.
    Line(u64),
    /// An offset, counted from 0.
    Byte(u64),
}

/// A cause, with its place and the file's format where they are known.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    format: Option<&'static str>,
    place: Option<Place>,
    cause: String,
}

impl Error {
    /// A fault of the file as a whole. The cause is a clause such as "the file has no header".
    #[cold]
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Box::new(Details { format: None, place: None, cause: cause.to_string() }))
    }

    /// A fault in a line.
    pub fn at_line(line: u64, cause: impl fmt::Display) -> Self {
        Self::new(cause).at(Place::Line(line))
    }

    /// A fault at an offset.
    pub fn at_byte(offset: u64, cause: impl fmt::Display) -> Self {
        Self::new(cause).at(Place::Byte(offset))
    }

    /// A stack has more frames than [`DEPTH`].
    pub(crate) fn too_deep() -> Self {
        Self::new(format!("the stack is deeper than the limit of {DEPTH} frames"))
    }

    /// Gives it a place, unless it has one.
    pub fn at(mut self, place: Place) -> Self {
        self.0.place.get_or_insert(place);
        self
    }

    /// Names the part of a structured file that it is in, such as `threads[2]`.
    pub fn within(mut self, part: impl fmt::Display) -> Self {
        self.0.cause = format!("{part}: {}", self.0.cause);
        self
    }

    /// Says what the file was taken for, unless that is said already.
    pub fn in_format(mut self, format: &'static str) -> Self {
        self.0.format.get_or_insert(format);
        self
    }

    /// Where the fault is.
    pub fn place(&self) -> Option<Place> {
        self.0.place
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.place {
            Some(Place::Line(line)) => write!(f, "line {line}: ")?,
            Some(Place::Byte(offset)) => write!(f, "byte {offset}: ")?,
            None => {}
        }
        f.write_str(&self.0.cause)?;
        self.0.format.iter().try_for_each(|format| write!(f, " (read as {format})"))
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}
