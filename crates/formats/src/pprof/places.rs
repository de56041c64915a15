//! Turns a profile's locations into dwell's, each when a sample first uses it.

use dwell_profile::{Frame, Function, Location, LocationId, Module, ModuleId};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use super::message::{Message, missing};
use super::wire::{Span, Value, function, line, location, mapping, profile};
use crate::{Address, BareAddress, Draft, Result, Symbols};

/// Where linkers put a program that is not position-independent, which then runs at its own addresses.
const FIXED_BASE: u64 = 0x40_0000;
/// A longer pattern of frames to drop is not applied.
const MAX_PATTERN_BYTES: usize = 8 << 10;

/// A location, and what the profile's `drop_frames` leaves of it.
#[derive(Clone, Copy)]
pub struct Place {
    pub whole: LocationId,
    /// It holds a frame to drop. This is the part outside that frame, if any.
    pub pruned: Option<Option<LocationId>>,
}

#[derive(Default)]
struct Mapping {
    module: Module,
    id: Option<ModuleId>,
    /// An address less this is an offset in the file.
    base: u64,
}

pub struct Places<'a> {
    message: &'a Message<'a>,
    symbols: &'a mut dyn Symbols,
    drop_frames: Option<Regex>,
    keep_frames: Option<Regex>,
    mappings: FxHashMap<u64, Mapping>,
    /// By the ids of the function and the mapping.
    functions: FxHashMap<(u64, u64), Frame>,
    locations: FxHashMap<u64, Place>,
}

impl<'a> Places<'a> {
    pub fn new(message: &'a Message<'a>, symbols: &'a mut dyn Symbols) -> Result<Self> {
        let pattern = |field| {
            let text = message.string(message.facts[field], message.whole)?;
            let usable = (1..=MAX_PATTERN_BYTES).contains(&text.len());
            Ok::<_, crate::Error>(usable.then(|| Regex::new(&format!("^(?:{text})$")).ok()).flatten())
        };
        let (drop_frames, keep_frames) = (pattern(profile::DROP_FRAMES)?, pattern(profile::KEEP_FRAMES)?);
        let (mappings, functions, locations) = Default::default();
        Ok(Self { message, symbols, drop_frames, keep_frames, mappings, functions, locations })
    }

    #[inline]
    pub fn get(&mut self, id: u64, user: Span, draft: &mut Draft) -> Result<Place> {
        if let Some(&place) = self.locations.get(&id) {
            return Ok(place);
        }
        let span = *self.message.locations.get(&id).ok_or_else(|| missing("location", id, user))?;
        let whole = self.location(span, draft)?;
        let place = Place { whole, pruned: self.prune(whole, draft) };
        self.locations.insert(id, place);
        Ok(place)
    }

    fn location(&mut self, span: Span, draft: &mut Draft) -> Result<LocationId> {
        let fields = span.numbers::<4>()?;
        let (mapping_id, address) = (fields[location::MAPPING], fields[location::ADDRESS]);
        if !self.mappings.contains_key(&mapping_id) {
            self.mappings.insert(mapping_id, self.mapping(mapping_id, draft)?);
        }
        let (mut frames, mut rest) = (Vec::new(), span);
        while let Some(field) = rest.field()? {
            if let (location::LINE, Value::Bytes(line)) = field {
                frames.extend(self.frame(line, mapping_id, draft)?);
            }
        }
        frames.reverse();
        let Mapping { module, id, base } = &self.mappings[&mapping_id];
        let is_linked = [0, FIXED_BASE].contains(base);
        if frames.is_empty() {
            self.message.spend(module.path.len(), span)?;
            let is_program = self.message.first_mapping.is_none_or(|first| first == mapping_id);
            let address = if is_linked {
                Address::Linked(address)
            } else {
                Address::FileOffset(address.wrapping_sub(*base))
            };
            return Ok(draft.bare(BareAddress { module, is_program, address }, self.symbols));
        }
        // Only the binary could say which of its addresses an offset is.
        Ok(draft.location(Location { module: *id, address: if is_linked { address } else { 0 }, frames }))
    }

    /// Some writers refer to a mapping that they leave out, which pprof lets pass.
    fn mapping(&self, id: u64, draft: &mut Draft) -> Result<Mapping> {
        let Some(&span) = self.message.mappings.get(&id) else { return Ok(Mapping::default()) };
        let fields = span.numbers::<7>()?;
        let module = Module {
            path: self.message.string(fields[mapping::FILE], span)?.into_owned(),
            build_id: hex::decode(&*self.message.string(fields[mapping::BUILD_ID], span)?)
                .unwrap_or_default(),
        };
        let id = (!module.path.is_empty()).then(|| draft.module(module.clone()));
        Ok(Mapping { module, id, base: fields[mapping::START].wrapping_sub(fields[mapping::OFFSET]) })
    }

    /// The frame of a line, unless its function has no name.
    fn frame(&mut self, span: Span, mapping: u64, draft: &mut Draft) -> Result<Option<Frame>> {
        let fields = span.numbers::<3>()?;
        let (id, line) = (fields[line::FUNCTION], line_number(fields[line::NUMBER]));
        if let Some(&frame) = self.functions.get(&(id, mapping)) {
            return Ok(Some(Frame { line, ..frame }));
        }
        let span = match self.message.functions.get(&id) {
            Some(&span) => span,
            None if id == 0 => return Ok(None),
            None => return Err(missing("function", id, span)),
        };
        let fields = span.numbers::<6>()?;
        let text = |field| self.message.string(fields[field], span);
        let name = text(function::NAME)?;
        let name = if name.is_empty() { text(function::SYSTEM_NAME)? } else { name }.into_owned();
        if name.is_empty() {
            return Ok(None);
        }
        let (module, file) = (self.mappings[&mapping].id, draft.file_at(&text(function::FILE)?));
        let function =
            draft.function(Function { name, module, file, line: line_number(fields[function::START_LINE]) });
        self.functions.insert((id, mapping), Frame { function, file, line });
        Ok(Some(Frame { function, file, line }))
    }

    fn prune(&self, id: LocationId, draft: &mut Draft) -> Option<Option<LocationId>> {
        let (pattern, profile) = (self.drop_frames.as_ref()?, &draft.profile);
        let is_dropped = |frame: &Frame| {
            let name = without_arguments(&profile.functions[frame.function].name);
            pattern.is_match(name) && !self.keep_frames.as_ref().is_some_and(|keep| keep.is_match(name))
        };
        let location = &profile.locations[id];
        let frames = location.frames[..location.frames.iter().position(is_dropped)?].to_vec();
        let outer = Location { frames, ..*location };
        Some((!outer.frames.is_empty()).then(|| draft.location(outer)))
    }
}

/// The parenthesis of `(anonymous namespace)`, `operator()` or Go's `pkg.(*T).f` opens no arguments.
fn without_arguments(name: &str) -> &str {
    let opens_arguments = |&at: &usize| {
        let (before, after) = name.split_at(at);
        !after.starts_with("(anonymous") && !before.ends_with("operator") && !before.ends_with('.')
    };
    name.match_indices('(').map(|(at, _)| at).find(opens_arguments).map_or(name, |at| &name[..at])
}

/// Some writers give -1 for an unknown line.
fn line_number(number: u64) -> u32 {
    number.try_into().unwrap_or(0)
}
