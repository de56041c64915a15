//! The types that a chunk declares in its metadata event, and values of those types.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::wire::{Text, number};
use crate::Result;
use crate::frame::bytes::Bytes;

/// The JDK nests elements 5 deep and values 3 deep.
const DEEPEST_NESTING: usize = 16;

pub(super) struct Schema<'a>(FxHashMap<u64, Type<'a>>);

pub(super) struct Type<'a> {
    pub name: Cow<'a, str>,
    encoding: Encoding,
    fields: Vec<Field<'a>>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Number,
    Fixed(usize),
    Text,
    Fields,
}

struct Field<'a> {
    name: Cow<'a, str>,
    kind: u64,
    pooled: bool,
    array: bool,
}

/// A value, read no further than to find its end.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Absent,
    Number(u64),
    Text(Text<'a>),
    /// A type, and a key into its pool.
    Pooled(u64, u64),
    /// A type, and the start of its fields.
    Object(u64, Bytes<'a>),
    /// The elements' type, their number, and the start of the first.
    Array(u64, u64, Bytes<'a>),
}

impl Value<'_> {
    /// The number, or 0.
    pub fn number(self) -> u64 {
        if let Self::Number(number) = self { number } else { 0 }
    }
}

impl<'a> Schema<'a> {
    /// Reads the metadata event: a table of strings, and a tree of elements as in XML.
    pub fn parse(mut bytes: Bytes<'a>) -> Result<Self> {
        let [_time, _duration, _id] = [number(&mut bytes)?, number(&mut bytes)?, number(&mut bytes)?];
        let strings = (0..number(&mut bytes)?).map(|_| Text::read(&mut bytes).map(Text::decode));
        let strings = strings.collect::<Result<Vec<_>>>()?;
        let mut schema = Self(FxHashMap::default());
        schema.add_element(&mut bytes, &strings, None, 0)?;
        Ok(schema)
    }

    fn add_element(
        &mut self,
        bytes: &mut Bytes,
        strings: &[Cow<'a, str>],
        owner: Option<u64>,
        depth: usize,
    ) -> Result<()> {
        /// No name of a type or field comes near this, and each use of one copies it.
        const LONGEST_NAME: usize = 1 << 10;
        let string = |bytes: &mut Bytes| {
            let found = strings.get(number(bytes)? as usize);
            found.ok_or_else(|| bytes.error("the metadata refers to a string that it lacks"))
        };
        check_depth(depth, bytes)?;
        let tag = string(bytes)?;
        let (mut name, mut id, mut kind, mut pooled, mut array) = (Cow::default(), None, None, false, false);
        for _ in 0..number(bytes)? {
            let (key, value) = (string(bytes)?, string(bytes)?);
            match &**key {
                _ if value.len() > LONGEST_NAME => {}
                "name" => name = value.clone(),
                "id" => id = value.parse().ok(),
                "class" => kind = value.parse().ok(),
                "constantPool" => pooled = value == "true",
                "dimension" => array = value != "0",
                _ => {}
            }
        }
        let id = id.filter(|_| tag == "class");
        if let Some(id) = id {
            self.0.insert(id, Type { encoding: encoding(&name), name, fields: Vec::new() });
        } else if let Some(owner) = owner.filter(|_| tag == "field").and_then(|owner| self.0.get_mut(&owner))
        {
            let kind = kind.ok_or_else(|| bytes.error(format!("the field `{name}` has no type")))?;
            owner.fields.push(Field { name, kind, pooled, array });
        }
        (0..number(bytes)?).try_for_each(|_| self.add_element(bytes, strings, id, depth + 1))
    }

    pub fn types(&self) -> impl Iterator<Item = (u64, &Type<'a>)> {
        self.0.iter().map(|(&id, found)| (id, found))
    }

    fn get(&self, kind: u64, bytes: &Bytes) -> Result<&Type<'a>> {
        self.0.get(&kind).ok_or_else(|| bytes.error(format!("the type {kind} is not declared")))
    }

    /// Reads a value of a type.
    pub fn value(&self, kind: u64, bytes: &mut Bytes<'a>) -> Result<Value<'a>> {
        self.nested(kind, bytes, 0)
    }

    /// Reads an object, and returns the fields with these names.
    pub fn fields<const N: usize>(
        &self,
        kind: u64,
        bytes: &mut Bytes<'a>,
        names: [&str; N],
    ) -> Result<[Value<'a>; N]> {
        let mut found = [Value::Absent; N];
        for field in &self.get(kind, bytes)?.fields {
            let value = self.field(field, bytes, 1)?;
            if let Some(position) = names.iter().position(|&name| name == field.name) {
                found[position] = value;
            }
        }
        Ok(found)
    }

    /// Every value that it reads takes a byte at least, so no count can make it loop for long.
    fn nested(&self, kind: u64, bytes: &mut Bytes<'a>, depth: usize) -> Result<Value<'a>> {
        let (found, start) = (self.get(kind, bytes)?, *bytes);
        check_depth(depth, bytes)?;
        Ok(match found.encoding {
            Encoding::Number => Value::Number(number(bytes)?),
            Encoding::Fixed(width) => Value::Number(bytes.big_endian(width)?),
            Encoding::Text => Value::Text(Text::read(bytes)?),
            Encoding::Fields if found.fields.is_empty() && depth > 0 => {
                return Err(bytes.error(format!("the type `{}` has no fields", found.name)));
            }
            Encoding::Fields => {
                found.fields.iter().try_for_each(|field| self.field(field, bytes, depth + 1).map(drop))?;
                Value::Object(kind, start)
            }
        })
    }

    fn field(&self, field: &Field, bytes: &mut Bytes<'a>, depth: usize) -> Result<Value<'a>> {
        let element = |bytes: &mut Bytes<'a>| match field.pooled {
            true => Ok(Value::Pooled(field.kind, number(bytes)?)),
            false => self.nested(field.kind, bytes, depth),
        };
        if !field.array {
            return element(bytes);
        }
        let (length, start) = (number(bytes)?, *bytes);
        (0..length).try_for_each(|_| element(bytes).map(drop))?;
        // No array of references is of use here, and one must not be taken for an array of objects.
        Ok(if field.pooled { Value::Absent } else { Value::Array(field.kind, length, start) })
    }
}

fn check_depth(depth: usize, bytes: &Bytes) -> Result<()> {
    match depth > DEEPEST_NESTING {
        true => Err(bytes.error(format!("types are nested deeper than the limit of {DEEPEST_NESTING}"))),
        false => Ok(()),
    }
}

fn encoding(name: &str) -> Encoding {
    match name {
        "char" | "short" | "int" | "long" => Encoding::Number,
        "boolean" | "byte" => Encoding::Fixed(1),
        "float" => Encoding::Fixed(size_of::<f32>()),
        "double" => Encoding::Fixed(size_of::<f64>()),
        "java.lang.String" => Encoding::Text,
        _ => Encoding::Fields,
    }
}
