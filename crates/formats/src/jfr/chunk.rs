//! One chunk: its header, its pools of constants, and its events.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::MAGIC;
use super::schema::{Schema, Value};
use super::wire::{self, Text, number};
use crate::frame::bytes::Bytes;
use crate::{Error, Result};

const METADATA_EVENT: u64 = 0;
const CHECKPOINT_EVENT: u64 = 1;
const NANOSECONDS_A_SECOND: u128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub size: u64,
    metadata_offset: u64,
    /// Nanoseconds since 1970.
    pub started: u64,
    pub duration: u64,
    start_ticks: u64,
    ticks_a_second: u64,
}

impl Header {
    pub const BYTES: u64 = 68;

    pub fn parse(data: &[u8], offset: u64) -> Result<Self> {
        let mut bytes = Bytes::new(data, offset);
        if bytes.take(MAGIC.len() as u64)? != MAGIC {
            return Err(Error::at_byte(offset, "no chunk begins here"));
        }
        let (major, minor) = (bytes.big_endian(2)?, bytes.big_endian(2)?);
        if !(1..=2).contains(&major) {
            return Err(Error::at_byte(
                offset,
                format!("it has version {major}.{minor}; dwell reads 1 and 2"),
            ));
        }
        let mut fields = [0; 7];
        fields
            .iter_mut()
            .try_for_each(|field| bytes.big_endian(size_of::<u64>()).map(|value| *field = value))?;
        let [size, _last_checkpoint, metadata_offset, started, duration, start_ticks, ticks_a_second] =
            fields;
        Ok(Self { size, metadata_offset, started, duration, start_ticks, ticks_a_second })
    }

    /// A length of time in nanoseconds.
    pub fn length(&self, ticks: u64) -> u64 {
        let nanoseconds = (u128::from(ticks) * NANOSECONDS_A_SECOND).checked_div(self.ticks_a_second.into());
        nanoseconds.unwrap_or(0).try_into().unwrap_or(u64::MAX)
    }

    /// A moment in nanoseconds since 1970.
    pub fn moment(&self, ticks: u64) -> u64 {
        self.started.saturating_add(self.length(ticks.saturating_sub(self.start_ticks)))
    }
}

pub(super) struct Chunk<'a> {
    pub header: Header,
    pub schema: Schema<'a>,
    events: Bytes<'a>,
    /// By type and key.
    constants: FxHashMap<(u64, u64), Value<'a>>,
    string_type: Option<u64>,
}

impl<'a> Chunk<'a> {
    pub fn parse(data: &'a [u8], offset: u64, header: Header) -> Result<Self> {
        let from = |start: u64| {
            let mut bytes = Bytes::new(data, offset);
            bytes.take(start).map(|_| bytes)
        };
        let (kind, metadata) = wire::event(&mut from(header.metadata_offset)?)?;
        if kind != METADATA_EVENT || header.metadata_offset < Header::BYTES {
            return Err(Error::new("the chunk has no metadata; it may still be being written"));
        }
        let schema = Schema::parse(metadata)?;
        let string_type = schema.types().find(|(_, it)| it.name == "java.lang.String").map(|(id, _)| id);
        let mut chunk = Self {
            header,
            schema,
            events: from(Header::BYTES)?,
            constants: FxHashMap::default(),
            string_type,
        };
        for event in chunk.events() {
            if let (CHECKPOINT_EVENT, bytes) = event? {
                chunk.add_constants(bytes)?;
            }
        }
        Ok(chunk)
    }

    fn add_constants(&mut self, mut bytes: Bytes<'a>) -> Result<()> {
        let [_time, _duration, _previous] = [number(&mut bytes)?, number(&mut bytes)?, number(&mut bytes)?];
        let _purpose = bytes.byte()?;
        for _ in 0..number(&mut bytes)? {
            let kind = number(&mut bytes)?;
            for _ in 0..number(&mut bytes)? {
                self.constants.insert((kind, number(&mut bytes)?), self.schema.value(kind, &mut bytes)?);
            }
        }
        Ok(())
    }

    /// The type and the fields of each event. Stop at the first error.
    pub fn events(&self) -> impl Iterator<Item = Result<(u64, Bytes<'a>)>> + use<'a> {
        let mut bytes = self.events;
        std::iter::from_fn(move || (!bytes.is_empty()).then(|| wire::event(&mut bytes)))
    }

    /// A key that its pool lacks stands for null.
    fn resolve(&self, value: Value<'a>) -> Value<'a> {
        let key = match (value, self.string_type) {
            (Value::Pooled(kind, key), _) | (Value::Text(Text::Pooled(key)), Some(kind)) => (kind, key),
            _ => return value,
        };
        self.constants.get(&key).copied().unwrap_or(Value::Absent)
    }

    /// The fields with these names, of an object or a reference to one.
    pub fn fields<const N: usize>(&self, value: Value<'a>, names: [&str; N]) -> Result<[Value<'a>; N]> {
        match self.resolve(value) {
            Value::Object(kind, mut bytes) => self.schema.fields(kind, &mut bytes, names),
            _ => Ok([Value::Absent; N]),
        }
    }

    /// A string, or the one in a symbol or a thread state. Null is empty.
    pub fn text(&self, value: Value<'a>) -> Result<Cow<'a, str>> {
        let wrapped = self.fields(value, ["string", "name"])?;
        let text = [value].into_iter().chain(wrapped).find_map(|value| match self.resolve(value) {
            Value::Text(text) => Some(text.decode()),
            _ => None,
        });
        Ok(text.unwrap_or_default())
    }
}
