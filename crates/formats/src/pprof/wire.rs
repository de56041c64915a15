//! The wire format of protocol buffers, and the numbers of the fields of `profile.proto`.

use crate::{Error, Result};

macro_rules! fields {
    ($($message:ident { $($name:ident = $number:literal),* })*) => {$(
        pub mod $message { $(pub const $name: u64 = $number;)* }
    )*};
}

fields! {
    profile {
        SAMPLE_TYPE = 1, SAMPLE = 2, MAPPING = 3, LOCATION = 4, FUNCTION = 5, STRING = 6, DROP_FRAMES = 7,
        KEEP_FRAMES = 8, TIME = 9, DURATION = 10, PERIOD_TYPE = 11, PERIOD = 12, COMMENT = 13, DEFAULT_TYPE = 14,
        DOC_URL = 15
    }
    value_type { NAME = 1, UNIT = 2 }
    sample { LOCATION = 1, VALUE = 2, LABEL = 3 }
    label { KEY = 1, TEXT = 2, NUMBER = 3 }
    mapping {
        ID = 1, START = 2, LIMIT = 3, OFFSET = 4, FILE = 5, BUILD_ID = 6, HAS_FUNCTIONS = 7, HAS_FILES = 8,
        HAS_LINES = 9, HAS_INLINES = 10
    }
    location { ID = 1, MAPPING = 2, ADDRESS = 3, LINE = 4 }
    line { FUNCTION = 1, NUMBER = 2 }
    function { ID = 1, NAME = 2, SYSTEM_NAME = 3, FILE = 4, START_LINE = 5 }
}

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;
/// Most messages fit in this, and then take one allocation.
const SMALL_MESSAGE_BYTES: usize = 64;

/// Bytes of a file, and where in it they are.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub bytes: &'a [u8],
    pub offset: u64,
}

/// The content of a field.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Bytes(Span<'a>),
}

impl<'a> Span<'a> {
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at_byte(self.offset, cause)
    }

    /// Takes the next field's number and content.
    #[inline]
    pub fn field(&mut self) -> Result<Option<(u64, Value<'a>)>> {
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let (start, tag) = (*self, self.varint()?);
        let value = match (tag >> 3, tag & 7) {
            (1.., VARINT) => Value::Number(self.varint()?),
            (1.., DELIMITED) => Value::Bytes(self.varint().and_then(|length| self.take(length))?),
            (1.., FIXED_64) => Value::Bytes(self.take(8)?),
            (1.., FIXED_32) => Value::Bytes(self.take(4)?),
            _ => return Err(start.error("no field begins like this, so the file is damaged")),
        };
        Ok(Some((tag >> 3, value)))
    }

    /// The numbers in a message's fields below `N`, by field. One that is absent is 0.
    #[inline]
    pub fn numbers<const N: usize>(mut self) -> Result<Numbers<N>> {
        let mut numbers = [0; N];
        while let Some((field, value)) = self.field()? {
            if let (Some(slot), Value::Number(number)) = (numbers.get_mut(field as usize), value) {
                *slot = number;
            }
        }
        Ok(Numbers(numbers))
    }

    #[inline]
    fn varint(&mut self) -> Result<u64> {
        let mut number = 0;
        for (index, &byte) in self.bytes.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                (self.bytes, self.offset) = (&self.bytes[index + 1..], self.offset + index as u64 + 1);
                return Ok(number);
            }
        }
        Err(self.error("a number has no end, so the file is cut short or damaged"))
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<Self> {
        let Some((bytes, rest)) = self.bytes.split_at_checked(length as usize) else {
            let left = self.bytes.len();
            return Err(self.error(format!(
                "a field of {length} bytes has only {left}, so the file is cut short or damaged"
            )));
        };
        let taken = Self { bytes, offset: self.offset };
        (self.bytes, self.offset) = (rest, self.offset + length);
        Ok(taken)
    }
}

/// See [`Span::numbers`].
#[derive(Clone, Copy)]
pub struct Numbers<const N: usize>([u64; N]);

impl<const N: usize> std::ops::Index<u64> for Numbers<N> {
    type Output = u64;

    fn index(&self, field: u64) -> &u64 {
        &self.0[field as usize]
    }
}

impl Value<'_> {
    /// Visits the entries of a repeated field of numbers, packed or not.
    #[inline]
    pub fn each(self, mut visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
        match self {
            Self::Number(number) => visit(number),
            Self::Bytes(mut packed) => {
                while !packed.bytes.is_empty() {
                    visit(packed.varint()?)?;
                }
                Ok(())
            }
        }
    }
}

/// A message being written.
#[derive(Default)]
pub struct Output(pub Vec<u8>);

impl Output {
    /// A message of numbers alone.
    pub fn of(fields: &[(u64, u64)]) -> Self {
        let mut output = Self(Vec::with_capacity(SMALL_MESSAGE_BYTES));
        fields.iter().for_each(|&(field, number)| output.number(field, number));
        output
    }

    /// Writes nothing for 0, which is what an absent field means.
    pub fn number(&mut self, field: u64, number: u64) {
        if number != 0 {
            self.varint(field << 3 | VARINT);
            self.varint(number);
        }
    }

    pub fn bytes(&mut self, field: u64, bytes: &[u8]) {
        self.varint(field << 3 | DELIMITED);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    pub fn packed(&mut self, field: u64, numbers: &[u64]) {
        let mut packed = Self(Vec::with_capacity(2 * numbers.len()));
        numbers.iter().for_each(|&number| packed.varint(number));
        self.bytes(field, &packed.0);
    }

    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}
