//! The lines of a call chain: `ADDRESS SYMBOL+0xOFFSET (LIBRARY)`, each perhaps followed by `FILE:LINE`.
//!
//! A function is one location wherever in it the address lies, since perf does not say whether it has
//! printed a process's address or a file's.

use dwell_profile::{Frame, Function, Location, LocationId, StackId, marker};
use rustc_hash::FxHashMap;

use super::heading::first_word;
use crate::Draft;
use crate::frame::digits::{decimal, hex};

/// The lines that are remembered, with what it costs to remember one.
const CACHE_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 64;
/// What perf prints in place of a library.
const INLINED: &[u8] = b"inlined";
/// Frames beyond this many at one address are not taken for inlined ones.
const MAX_INLINED: usize = 256;

/// One line of a call chain.
#[derive(Clone, Copy, PartialEq)]
pub struct Entry {
    address: u64,
    location: LocationId,
    /// It is inlined into the next line's function, if that has the same address.
    inlined: bool,
    /// The line ends with parentheses, as all do unless `-F` leaves out the library.
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Frames {
    /// Most lines were seen before, and then cost one lookup and no parsing.
    lines: FxHashMap<Box<[u8]>, Entry>,
    cached_bytes: usize,
    /// The same by what follows the address, which differs between processes.
    names: FxHashMap<[Box<[u8]>; 2], LocationId>,
    /// A location with another inlined into it.
    nests: FxHashMap<(LocationId, LocationId), LocationId>,
    locations: Vec<LocationId>,
}

impl Frames {
    /// The frame of a line, unless it does not begin with an address.
    #[inline]
    pub fn entry(&mut self, line: &[u8], draft: &mut Draft) -> Option<Entry> {
        self.lines.get(line).copied().or_else(|| self.parse(line, draft))
    }

    #[cold]
    fn parse(&mut self, line: &[u8], draft: &mut Draft) -> Option<Entry> {
        let (address, rest) = first_word(line);
        let (address, (symbol, library)) = (hex(address)?, split_library(rest));
        let (inlined, is_closed) = (library == Some(INLINED), library.is_some());
        let library =
            library.filter(|&name| !inlined && name != marker::UNKNOWN.as_bytes()).unwrap_or_default();
        let key = [symbol, library].map(|name| without_offset(name).into());
        let location =
            *self.names.entry(key).or_insert_with_key(|[symbol, library]| locate(symbol, library, draft));
        self.cached_bytes += line.len() + ENTRY_BYTES;
        if self.cached_bytes > CACHE_BYTES {
            (self.lines, self.cached_bytes) = Default::default();
        }
        let entry = Entry { address, location, inlined, is_closed };
        self.lines.insert(line.into(), entry);
        Some(entry)
    }

    /// The stack of a chain, which has the innermost frame first.
    pub fn stack(&mut self, chain: &[Entry], draft: &mut Draft) -> StackId {
        self.locations.clear();
        let (mut outer_address, mut nested) = (None, 0);
        for entry in chain.iter().rev() {
            let joins = entry.inlined && outer_address == Some(entry.address) && nested < MAX_INLINED;
            match self.locations.last_mut().filter(|_| joins) {
                Some(outer) => {
                    let known = self.nests.entry((*outer, entry.location));
                    *outer = *known.or_insert_with(|| nest(*outer, entry.location, draft));
                }
                None => self.locations.push(entry.location),
            }
            (outer_address, nested) = (Some(entry.address), if joins { nested + 1 } else { 0 });
        }
        draft.stack_of(self.locations.iter().copied())
    }
}

impl Entry {
    /// Takes in the line that `-F +srcline` prints under a frame, which says nothing if it has no number.
    pub fn add_source(&mut self, line: &[u8], draft: &mut Draft) {
        let (place, remark) = split_library(line);
        self.inlined |= remark == Some(INLINED);
        let Some(colon) = memchr::memrchr(b':', place) else { return };
        let Some(line @ 1..) = decimal(&place[colon + 1..]).and_then(|line| line.try_into().ok()) else {
            return;
        };
        let file = draft.file_at(&String::from_utf8_lossy(&place[..colon]));
        let mut location = draft.profile.locations[self.location].clone();
        location.frames[0] = Frame { file, line, ..location.frames[0] };
        self.location = draft.location(location);
    }
}

/// Unnamed code is one function whatever its library, as perf prints it.
fn locate(symbol: &[u8], library: &[u8], draft: &mut Draft) -> LocationId {
    let module = draft.module_at(String::from_utf8_lossy(library).trim_end_matches(" (deleted)"));
    let frame = match &*String::from_utf8_lossy(symbol) {
        "" | marker::UNKNOWN => draft.named_frame(marker::UNKNOWN, None),
        name => draft.named_frame(name, module),
    };
    draft.location(Location { module, address: 0, frames: vec![frame] })
}

fn nest(outer: LocationId, inner: LocationId, draft: &mut Draft) -> LocationId {
    let (mut location, frame) =
        (draft.profile.locations[outer].clone(), draft.profile.locations[inner].innermost());
    let function = Function { module: location.module, ..draft.profile.functions[frame.function].clone() };
    location.frames.push(Frame { function: draft.function(function), ..frame });
    draft.location(location)
}

/// Takes off the last parentheses if a space precedes them. Both names and paths can hold more of them.
fn split_library(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut depth = 0isize;
    let opening = text.iter().rposition(|&byte| {
        depth += isize::from(byte == b')') - isize::from(byte == b'(');
        depth == 0
    });
    match opening.map(|at| text.split_at(at)) {
        Some(([symbol @ .., b' ' | b'\t'], [b'(', library @ .., b')'])) => {
            (symbol.trim_ascii(), Some(library))
        }
        _ => (text.trim_ascii(), None),
    }
}

fn without_offset(name: &[u8]) -> &[u8] {
    match memchr::memrchr(b'+', name).map(|plus| name.split_at(plus)) {
        Some((bare, [b'+', b'0', b'x', digits @ ..])) if hex(digits).is_some() => bare,
        _ => name,
    }
}
