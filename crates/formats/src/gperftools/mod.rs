//! The profiles of gperftools, and pprof's other formats from before protocol buffers.
//!
//! All list stacks of bare addresses and then, in text, what was mapped where. So the stacks are kept as a
//! tree of addresses until the end of the file says what they mean.

mod cpu;
mod maps;
mod text;

use dwell_profile::{
    Frame, Function, Id, Location, LocationId, Metric, Profile, StackId, StackNode, StackTree, Table,
};
use rustc_hash::FxHashMap;

use self::maps::Maps;
use crate::{Draft, Input, Place, Result, Symbols};

/// Whether a file that begins with these bytes is a gperftools profile.
pub fn recognise(head: &[u8]) -> bool {
    cpu::Words::of(head).is_some() || text::recognise(head)
}

/// Reads a gperftools profile.
pub fn read(input: &mut Input, symbols: &mut dyn Symbols) -> Result<Profile> {
    let listing = match cpu::Words::of(input.head()) {
        Some(words) => cpu::read(input, words)?,
        None => text::read(input)?,
    };
    listing.into_profile(symbols)
}

/// A frame as the file gives it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Spot {
    /// The instruction that ran.
    Running(u64),
    /// The instruction after a call.
    Return(u64),
    Named(Source),
}

/// A function that the file names itself, as those of Java and Go do.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Source {
    name: String,
    file: String,
    line: u32,
}

struct Row {
    stack: Option<StackId>,
    observations: u64,
    values: [u64; 4],
    place: Place,
}

/// All that a file says.
#[derive(Default)]
struct Listing {
    /// Each metric with its index in a row's values. The first is the default.
    metrics: Vec<(Metric, usize)>,
    duration: u64,
    /// The innermost frames may be the allocator's own.
    is_heap: bool,
    spots: FxHashMap<Spot, LocationId>,
    tree: StackTree,
    nodes: Table<StackId, StackNode>,
    rows: Vec<Row>,
    maps: Maps,
}

impl Listing {
    /// The stack of these frames, given from the root.
    fn stack(&mut self, frames: impl Iterator<Item = Spot>) -> Option<StackId> {
        frames.fold(None, |parent, spot| {
            let next = LocationId::new(self.spots.len());
            let location = *self.spots.entry(spot).or_insert(next);
            Some(self.tree.child(parent, location, |node| _ = self.nodes.push(node)))
        })
    }

    fn into_profile(mut self, symbols: &mut dyn Symbols) -> Result<Profile> {
        let mut draft = Draft::new(self.metrics.iter().map(|(metric, _)| metric.clone()))?;
        draft.profile.run.duration = self.duration;
        let mut spots = Vec::from_iter(std::mem::take(&mut self.spots));
        spots.sort_unstable_by_key(|&(_, id)| id);
        let locations: Table<LocationId, _> =
            spots.iter().map(|(spot, _)| self.locate(spot, &mut draft, symbols)).collect();
        // Each stack, and the same without the allocator's frames at its end.
        let mut stacks = Table::<StackId, (StackId, StackId)>::default();
        for node in self.nodes.iter() {
            let (parent, location) = (node.parent.map(|parent| stacks[parent]), locations[node.location]);
            let whole = draft.stack(parent.map(|(whole, _)| whole), location);
            let caller = parent.filter(|_| self.is_heap && is_allocator(&draft.profile, location));
            stacks.push((whole, caller.map_or(whole, |(_, trimmed)| trimmed)));
        }
        for row in &self.rows {
            let stack = row.stack.map_or_else(|| draft.stack_of([]), |stack| stacks[stack].1);
            let values: Vec<_> = self.metrics.iter().map(|&(_, index)| row.values[index]).collect();
            let sample = draft.plain_sample(stack, row.observations);
            draft.push(sample, &values).map_err(|error| error.at(row.place))?;
        }
        Ok(draft.finish())
    }

    fn locate(&self, spot: &Spot, draft: &mut Draft, symbols: &mut dyn Symbols) -> LocationId {
        let Source { name, file, line } = match spot {
            Spot::Named(source) => source,
            Spot::Running(id) | Spot::Return(id) if let Some(source) = self.maps.names.get(id) => source,
            Spot::Running(address) => return draft.bare(self.maps.bare(*address), symbols),
            Spot::Return(address) => return draft.bare(self.maps.bare(address.saturating_sub(1)), symbols),
        };
        let file = draft.file_at(file);
        let function = draft.function(Function { name: name.clone(), file, ..Function::default() });
        draft.location(Location {
            module: None,
            address: 0,
            frames: vec![Frame { function, file, line: *line }],
        })
    }
}

/// An allocation belongs to the function that asked tcmalloc for it.
fn is_allocator(profile: &Profile, location: LocationId) -> bool {
    const PREFIXES: [&str; 5] = ["tcmalloc::", "tc_malloc", "tc_new", "tc_calloc", "tc_realloc"];
    let function = profile.locations[location].frames[0].function;
    profile.module_name(function).starts_with("libtcmalloc")
        || PREFIXES.iter().any(|prefix| profile.functions[function].name.starts_with(prefix))
}

/// A number in hexadecimal, with or without `0x`.
fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x").unwrap_or(word), 16).ok()
}
