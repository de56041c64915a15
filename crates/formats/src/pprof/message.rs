//! One pass over a profile's fields, which may come in any order.

use std::borrow::Cow;
use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::ValueType;
use super::wire::{Numbers, Span, Value, function, location, mapping, profile, value_type};
use crate::{Error, Result};

/// Many entries can name one long string. All copies together may be this many times the file's size.
const COPY_RATIO: usize = 16;
const FREE_COPY_BYTES: usize = 64 << 20;

/// The parts of a profile, not yet decoded. Samples are not listed: see [`Self::next_sample`].
pub struct Message<'a> {
    pub whole: Span<'a>,
    /// The fields that are numbers.
    pub facts: Numbers<{ profile::DOC_URL as usize }>,
    pub types: Vec<Span<'a>>,
    pub period_type: Option<Span<'a>>,
    /// By convention the program's.
    pub first_mapping: Option<u64>,
    pub mappings: FxHashMap<u64, Span<'a>>,
    pub locations: FxHashMap<u64, Span<'a>>,
    pub functions: FxHashMap<u64, Span<'a>>,
    strings: Vec<&'a [u8]>,
    copy_allowance: Cell<usize>,
}

impl<'a> Message<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let whole = Span { bytes, offset: 0 };
        let (types, period_type, first_mapping, mappings, locations, functions, strings) = Default::default();
        let mut message = Self {
            whole,
            facts: whole.numbers()?,
            types,
            period_type,
            first_mapping,
            mappings,
            locations,
            functions,
            strings,
            copy_allowance: Cell::new(FREE_COPY_BYTES + COPY_RATIO * bytes.len()),
        };
        let mut rest = whole;
        while let Some((field, value)) = rest.field()? {
            if let Value::Bytes(span) = value {
                message.add(field, span)?;
            }
        }
        if message.strings.first().is_none_or(|first| !first.is_empty()) {
            return Err(rest.error(
                "there is no table of strings that begins with the empty one; is the file cut short?",
            ));
        }
        Ok(message)
    }

    fn add(&mut self, field: u64, span: Span<'a>) -> Result<()> {
        match field {
            profile::SAMPLE_TYPE if self.types.len() == crate::limits::METRICS => {
                return Err(span.error(format!("there are more than {} sample types", self.types.len())));
            }
            profile::SAMPLE_TYPE => self.types.push(span),
            profile::PERIOD_TYPE => self.period_type = Some(span),
            profile::STRING => self.strings.push(span.bytes),
            profile::MAPPING => {
                let id = define(&mut self.mappings, span, mapping::ID, "mapping")?;
                self.first_mapping.get_or_insert(id);
            }
            profile::LOCATION => _ = define(&mut self.locations, span, location::ID, "location")?,
            profile::FUNCTION => _ = define(&mut self.functions, span, function::ID, "function")?,
            _ => {}
        }
        Ok(())
    }

    /// Takes the next sample from what is left of [`Self::whole`].
    pub fn next_sample(rest: &mut Span<'a>) -> Result<Option<Span<'a>>> {
        while let Some(field) = rest.field()? {
            if let (profile::SAMPLE, Value::Bytes(sample)) = field {
                return Ok(Some(sample));
            }
        }
        Ok(None)
    }

    /// A string that the message at `user` refers to.
    pub fn string(&self, index: u64, user: Span) -> Result<Cow<'a, str>> {
        let bytes = self.strings.get(index as usize).ok_or_else(|| missing("string", index, user))?;
        self.spend(bytes.len(), user)?;
        Ok(String::from_utf8_lossy(bytes))
    }

    /// Accounts for bytes that are copied from one place in the file for the sake of another.
    pub fn spend(&self, bytes: usize, user: Span) -> Result<()> {
        let left = self.copy_allowance.get().checked_sub(bytes);
        let cause = || format!("its names add up to more than {COPY_RATIO} times the file's size");
        left.map(|left| self.copy_allowance.set(left)).ok_or_else(|| user.error(cause()))
    }

    pub fn value_type(&self, span: Span) -> Result<ValueType> {
        let fields = span.numbers::<3>()?;
        let text = |field| self.string(fields[field], span).map(Cow::into_owned);
        Ok(ValueType { name: text(value_type::NAME)?, unit: text(value_type::UNIT)? })
    }
}

pub fn missing(kind: &str, id: u64, user: Span) -> Error {
    user.error(format!("{kind} {id} is used and not defined, so the file is cut short or damaged"))
}

fn define<'a>(
    table: &mut FxHashMap<u64, Span<'a>>,
    span: Span<'a>,
    id_field: u64,
    kind: &str,
) -> Result<u64> {
    let id = span.numbers::<2>()?[id_field];
    table.insert(id, span).map_or(Ok(id), |_| Err(span.error(format!("{kind} {id} is defined twice"))))
}
