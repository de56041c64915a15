//! `profile.proto` through prost, which shares no code with dwell's reader and writer.

use std::collections::HashMap;

use prost::Message;

use crate::Stacks;

#[derive(Clone, Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    pub function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    pub string_table: Vec<String>,
    #[prost(int64, tag = "7")]
    pub drop_frames: i64,
    #[prost(int64, tag = "9")]
    pub time_nanos: i64,
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
}

#[derive(Clone, Copy, Message)]
pub struct ValueType {
    #[prost(int64, tag = "1")]
    pub kind: i64,
    #[prost(int64, tag = "2")]
    pub unit: i64,
}

/// It is written unpacked, as old writers do, and read either way.
#[derive(Clone, Message)]
pub struct Sample {
    #[prost(uint64, repeated, packed = "false", tag = "1")]
    pub location_id: Vec<u64>,
    #[prost(int64, repeated, packed = "false", tag = "2")]
    pub value: Vec<i64>,
    #[prost(bytes, repeated, tag = "3")]
    pub label: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
}

#[derive(Clone, Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    pub line: Vec<Line>,
}

#[derive(Clone, Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
}

#[derive(Clone, Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(int64, tag = "2")]
    pub name: i64,
}

impl Profile {
    pub fn text(&self, index: i64) -> &str {
        &self.string_table[index as usize]
    }

    /// The stacks of the first sample type. It panics on an id that is 0 or undefined.
    pub fn stacks(&self) -> Stacks {
        let functions: HashMap<_, _> = self.function.iter().map(|it| (it.id, self.text(it.name))).collect();
        let locations: HashMap<_, _> = self.location.iter().map(|it| (it.id, it)).collect();
        assert!(self.text(0).is_empty() && !functions.contains_key(&0) && !locations.contains_key(&0));
        let is_mapped = |it: &Location| {
            it.mapping_id == 0 || self.mapping.iter().any(|mapping| mapping.id == it.mapping_id)
        };
        assert!(self.location.iter().all(is_mapped));
        let mut stacks = Stacks::new();
        for sample in &self.sample {
            let lines = sample.location_id.iter().flat_map(|id| &locations[id].line);
            let names: Vec<_> = lines.rev().map(|line| functions[&line.function_id]).collect();
            *stacks.entry(names.join(";")).or_default() += sample.value[0] as u64;
        }
        stacks
    }
}
