//! Encodes samples, and of a profile's tables only what they use.

use std::collections::BTreeSet;
use std::io::Write;

use dwell_profile::{FileId, Frame, FunctionId, Id, IdMap, LocationId, ModuleId, Profile, StackId, marker};
use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;

use super::ValueType;
use super::wire::{Output, function, label, line, location, mapping, profile, sample, value_type};

/// What a receiver can take.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The most locations on a stack, at least 3. A deeper one has `[truncated]` for its middle.
    pub depth: usize,
    /// The most bytes of a string. A longer one loses its end.
    pub name_bytes: usize,
}

impl Bounds {
    /// Nothing is cut.
    pub const NONE: Self = Self { depth: usize::MAX, name_bytes: usize::MAX };
    /// Fewer bytes would damage build-ids and the names of types.
    pub const SHORTEST_NAME: usize = 128;
}

/// What a profile says about itself.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// What each of a sample's values measures.
    pub types: Vec<ValueType>,
    /// The name of the type that viewers show first, or empty for the last.
    pub default_type: String,
    /// What sampling was driven by.
    pub period_type: Option<ValueType>,
    /// When it began, in nanoseconds since 1970, or 0.
    pub time: u64,
    /// How long it lasted, in nanoseconds.
    pub duration: u64,
    /// Remarks for people.
    pub comments: Vec<String>,
}

/// The value of a sample's label.
#[derive(Clone, Copy, Debug)]
pub enum Label<'a> {
    /// Left out if empty.
    Text(&'a str),
    /// Left out if 0.
    Number(u64),
}

/// The encoded labels of a sample. The default is none.
#[derive(Default)]
pub struct Labels(Output);

/// One pprof message under construction. Fields may come in any order, so each is written when first needed.
pub struct Encoder<'p> {
    profile: &'p Profile,
    bounds: Bounds,
    output: Output,
    strings: FxHashMap<String, u64>,
    modules: BTreeSet<ModuleId>,
    /// pprof has a file for a function and none for a line. None is the marker of a cut.
    functions: FxHashMap<Option<(FunctionId, Option<FileId>)>, u64>,
    locations: IdMap<LocationId, (), u64>,
    /// The location that marks a cut.
    cut: Option<u64>,
    location_count: u64,
}

impl<'p> Encoder<'p> {
    /// Starts a message with stacks from `profile`.
    pub fn new(profile: &'p Profile, bounds: Bounds) -> Self {
        let (output, strings, modules, functions, locations) = Default::default();
        let mut encoder = Self {
            profile,
            bounds,
            output,
            strings,
            modules,
            functions,
            locations,
            cut: None,
            location_count: 0,
        };
        encoder.string("");
        encoder
    }

    /// Encodes labels, for any number of samples.
    pub fn labels(&mut self, labels: &[(&str, Label)]) -> Labels {
        let mut fields = Output::default();
        for &(key, value) in labels {
            let value = match value {
                Label::Text("") | Label::Number(0) => continue,
                Label::Text(text) => (label::TEXT, self.string(text)),
                Label::Number(number) => (label::NUMBER, number),
            };
            fields.bytes(sample::LABEL, &Output::of(&[(label::KEY, self.string(key)), value]).0);
        }
        Labels(fields)
    }

    /// Adds a sample. Values must fit in 63 bits.
    pub fn sample(&mut self, stack: StackId, values: &[u64], labels: &Labels) {
        let stacks = &self.profile.stacks;
        let nodes = std::iter::successors(Some(stack), |&node| stacks[node].parent);
        let mut places: Vec<_> = nodes.map(|node| Some(stacks[node].location)).collect();
        if places.len() > self.bounds.depth {
            let inner = self.bounds.depth / 2;
            places.splice(inner..places.len() - (self.bounds.depth - inner - 1), [None]);
        }
        let ids: Vec<_> = places.into_iter().map(|place| self.location(place)).collect();
        let mut message = Output(labels.0.0.clone());
        message.packed(sample::LOCATION, &ids);
        message.packed(sample::VALUE, values);
        self.output.bytes(profile::SAMPLE, &message.0);
    }

    /// The message, not compressed.
    pub fn finish(mut self, header: &Header) -> Vec<u8> {
        // pprof takes the first mapping for the program.
        let mut modules = Vec::from_iter(std::mem::take(&mut self.modules));
        let name = |&id: &ModuleId| self.profile.modules[id].name();
        modules.sort_by_key(|id| name(id).starts_with('[') || name(id).contains(".so"));
        modules.into_iter().for_each(|module| self.mapping(module));
        header.types.iter().for_each(|it| self.value_type(profile::SAMPLE_TYPE, it));
        header.period_type.iter().for_each(|it| self.value_type(profile::PERIOD_TYPE, it));
        let comments: Vec<_> =
            header.comments.iter().map(|text| (profile::COMMENT, self.string(text))).collect();
        let facts = [
            (profile::PERIOD, header.period_type.is_some().into()),
            (profile::DEFAULT_TYPE, self.string(&header.default_type)),
            (profile::TIME, header.time),
            (profile::DURATION, header.duration),
        ];
        facts.into_iter().chain(comments).for_each(|(field, number)| self.output.number(field, number));
        self.output.0
    }

    fn string(&mut self, text: &str) -> u64 {
        let text = &text[..text.floor_char_boundary(self.bounds.name_bytes)];
        self.strings.get(text).copied().unwrap_or_else(|| {
            let index = self.strings.len() as u64;
            self.strings.insert(text.to_owned(), index);
            self.output.bytes(profile::STRING, text.as_bytes());
            index
        })
    }

    fn value_type(&mut self, field: u64, it: &ValueType) {
        let fields = [(value_type::NAME, self.string(&it.name)), (value_type::UNIT, self.string(&it.unit))];
        self.output.bytes(field, &Output::of(&fields).0);
    }

    /// The addresses are the file's own, and pprof is told not to look for names itself.
    fn mapping(&mut self, id: ModuleId) {
        let module = &self.profile.modules[id];
        let mut message = Output::of(&[
            (mapping::ID, id.index() as u64 + 1),
            (mapping::LIMIT, u64::MAX),
            (mapping::FILE, self.string(&module.path)),
            (mapping::BUILD_ID, self.string(&hex::encode(&module.build_id))),
        ]);
        let known = [mapping::HAS_FUNCTIONS, mapping::HAS_FILES, mapping::HAS_LINES, mapping::HAS_INLINES];
        known.into_iter().for_each(|field| message.number(field, 1));
        self.output.bytes(profile::MAPPING, &message.0);
    }

    fn location(&mut self, place: Option<LocationId>) -> u64 {
        let next = self.location_count + 1;
        let id = match place {
            Some(place) => self.locations.get_or_insert_with(place, (), || next),
            None => *self.cut.get_or_insert(next),
        };
        if id != next {
            return id;
        }
        self.location_count = id;
        let mut message = Output::of(&[(location::ID, id)]);
        let mut frames = vec![None];
        if let Some(place) = place.map(|place| &self.profile.locations[place]) {
            self.modules.extend(place.module);
            message.number(location::MAPPING, place.module.map_or(0, |module| module.index() as u64 + 1));
            message.number(location::ADDRESS, place.address);
            frames = place.frames.iter().rev().copied().map(Some).collect();
        }
        for frame in frames {
            let number = frame.map_or(0, |frame| frame.line.into());
            message.bytes(
                location::LINE,
                &Output::of(&[(line::FUNCTION, self.function(frame)), (line::NUMBER, number)]).0,
            );
        }
        self.output.bytes(profile::LOCATION, &message.0);
        id
    }

    fn function(&mut self, frame: Option<Frame>) -> u64 {
        let profile = self.profile;
        let key = frame.map(|frame| (frame.function, frame.file.or(profile.functions[frame.function].file)));
        if let Some(&id) = self.functions.get(&key) {
            return id;
        }
        let id = self.functions.len() as u64 + 1;
        self.functions.insert(key, id);
        let (name, file, start) = key.map_or((marker::TRUNCATED, "", 0), |(function, file)| {
            let function = &profile.functions[function];
            let start = if file == function.file { function.line } else { 0 };
            (&function.name, file.map_or("", |file| &profile.files[file].path), start)
        });
        let fields = [
            (function::ID, id),
            (function::NAME, self.string(name)),
            (function::FILE, self.string(file)),
            (function::START_LINE, start.into()),
        ];
        self.output.bytes(profile::FUNCTION, &Output::of(&fields).0);
        id
    }
}

/// Gzips a message, as pprof's files are.
pub fn compress(message: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(message).and_then(|()| encoder.finish()).expect("a vector takes any bytes")
}
