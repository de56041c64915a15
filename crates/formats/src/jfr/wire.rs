//! How numbers, strings and events are encoded.

use std::borrow::Cow;

use crate::Result;
use crate::frame::bytes::Bytes;

/// Seven bits a byte from the lowest, and all eight of the ninth.
#[inline]
pub(super) fn number(bytes: &mut Bytes) -> Result<u64> {
    let mut value = 0;
    for shift in (0..56).step_by(7) {
        let byte = bytes.byte()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Ok(value | u64::from(bytes.byte()?) << 56)
}

/// A string, not yet decoded.
#[derive(Clone, Copy)]
pub(super) enum Text<'a> {
    Pooled(u64),
    Utf8(&'a [u8]),
    Latin1(&'a [u8]),
    /// So many numbers, each a UTF-16 code unit.
    Utf16(u64, Bytes<'a>),
}

impl<'a> Text<'a> {
    pub fn read(bytes: &mut Bytes<'a>) -> Result<Self> {
        const NULL: u8 = 0;
        const EMPTY: u8 = 1;
        const POOLED: u8 = 2;
        const UTF8: u8 = 3;
        const UTF16: u8 = 4;
        const LATIN1: u8 = 5;
        let counted = |bytes: &mut Bytes<'a>| number(bytes).and_then(|length| bytes.take(length));
        match bytes.byte()? {
            NULL | EMPTY => Ok(Self::Utf8(&[])),
            POOLED => number(bytes).map(Self::Pooled),
            UTF8 => counted(bytes).map(Self::Utf8),
            LATIN1 => counted(bytes).map(Self::Latin1),
            UTF16 => {
                let (length, start) = (number(bytes)?, *bytes);
                (0..length).try_for_each(|_| number(bytes).map(drop))?;
                Ok(Self::Utf16(length, start))
            }
            other => Err(bytes.error(format!("a string has the unknown encoding {other}"))),
        }
    }

    /// A pooled string is empty here.
    pub fn decode(self) -> Cow<'a, str> {
        match self {
            Self::Pooled(_) => Cow::Borrowed(""),
            Self::Utf8(bytes) => String::from_utf8_lossy(bytes),
            Self::Latin1(bytes) => bytes.iter().map(|&byte| char::from(byte)).collect(),
            Self::Utf16(length, mut bytes) => {
                let units = (0..length).map_while(|_| number(&mut bytes).ok()).map(|unit| unit as u16);
                String::from_utf16_lossy(&units.collect::<Vec<_>>()).into()
            }
        }
    }
}

/// The type and the fields of the next event.
pub(super) fn event<'a>(bytes: &mut Bytes<'a>) -> Result<(u64, Bytes<'a>)> {
    let (start, mut ahead) = (bytes.offset(), *bytes);
    let mut event = Bytes::new(bytes.take(number(&mut ahead)?)?, start);
    number(&mut event)?;
    Ok((number(&mut event)?, event))
}
