//! Numbers the places that appear on stacks, and keeps the way out of each.

use std::cell::OnceCell;
use std::sync::Arc;

use dwell_profile::{LocationId, Table, marker};
use rustc_hash::FxHashMap;

use super::cfi::Row;
use super::rule::Rule;
use super::space::{AddressSpace, Backing, Mapping};
use crate::Binary;
use crate::arch::flow::{self, Call, FrameSize};

/// Functions of a C library that start a program or thread. musl has no unwind data that says so.
const STARTERS: [&str; 8] = [
    "_start",
    "_start_c",
    "__libc_start_main",
    "libc_start_main_stage2",
    "start",
    "start_c11",
    "__clone",
    "__clone3",
];

/// Somewhere that a frame can be. Each becomes the profile's location with the same id.
#[derive(Clone)]
pub enum Place {
    /// An address in a binary.
    Code(Arc<Binary>, u64),
    /// An address in the running kernel.
    Kernel(u64),
    /// A [marker], with the note that explains it.
    Marker(&'static str, Arc<str>),
}

/// The way from a place to its caller.
pub(super) enum Exit {
    /// A rule from an unwind table.
    Table(Rule),
    /// A rule that was worked out, whose result is to be checked.
    Inferred(Rule),
    /// There is no caller.
    Root,
    /// There is no rule.
    Unknown,
}

pub(super) struct Known {
    pub place: Place,
    pub exit: Exit,
    /// The C library's code that only calls out, if the frame below is not the library's own.
    pub may_be_root: bool,
    frame_size: OnceCell<FrameSize>,
}

impl Known {
    /// Whether a return address can lead here, and from what kind of call.
    pub fn call(&self) -> Option<Call> {
        match (&self.place, &self.exit) {
            (_, Exit::Table(rule)) if rule.interrupted => Some(Call::Indirect),
            (Place::Code(binary, address), _) => flow::call_before(&binary.elf, address + 1),
            _ => Some(Call::Indirect),
        }
    }

    pub fn frame_size(&self) -> FrameSize {
        *self.frame_size.get_or_init(|| {
            let Place::Code(binary, address) = &self.place else { return FrameSize::default() };
            binary
                .unwind_range(*address)
                .map(|range| flow::frame_size(&binary.elf, range))
                .unwrap_or_default()
        })
    }
}

/// Unwinds the stacks of any number of processes, which share what it learns about each binary.
#[derive(Default)]
pub struct Unwinder {
    pub(super) known: Table<LocationId, Known>,
    /// Keyed by the address of the `Binary`, which `known` keeps alive, or 0 for the kernel.
    by_address: FxHashMap<(usize, u64), LocationId>,
    markers: FxHashMap<(&'static str, Arc<str>), LocationId>,
    announced: usize,
    context: Box<gimli::UnwindContext<usize>>,
}

impl Unwinder {
    /// The places that were numbered since the last call, in order.
    pub fn new_places(&mut self) -> Vec<Place> {
        let start = std::mem::replace(&mut self.announced, self.known.len());
        self.known.iter().skip(start).map(|known| known.place.clone()).collect()
    }

    /// What an id stands for.
    pub fn place(&self, id: LocationId) -> &Place {
        &self.known[id].place
    }

    /// The id of a marker with this explanation.
    pub fn marker(&mut self, name: &'static str, note: &str) -> LocationId {
        self.marker_with(name, note, || Exit::Unknown)
    }

    fn marker_with(&mut self, name: &'static str, note: &str, exit: fn() -> Exit) -> LocationId {
        *self
            .markers
            .entry((name, note.into()))
            .or_insert_with_key(|(_, note)| self.known.push(known(Place::Marker(name, note.clone()), exit())))
    }

    /// The id of an address in the kernel.
    pub fn kernel(&mut self, address: u64) -> LocationId {
        *self
            .by_address
            .entry((0, address))
            .or_insert_with(|| self.known.push(known(Place::Kernel(address), Exit::Unknown)))
    }

    /// The place of a frame, or none if nothing executable is mapped there.
    ///
    /// With `returned_to`, `pc` follows a call, and the place is the call's last byte: the instruction
    /// after it can belong to another line or, after a call that never returns, to another function.
    #[inline]
    pub(super) fn locate(
        &mut self,
        space: &mut AddressSpace,
        open: &mut dyn FnMut(&Mapping) -> Backing,
        pc: u64,
        returned_to: bool,
    ) -> Option<LocationId> {
        let address = pc.wrapping_sub(returned_to.into());
        if let Some(&id) = space.places.get(&address) {
            return Some(id);
        }
        let id = match space.resolve(address, open)? {
            (Backing::Binary(binary), offset) => {
                self.code(&binary, binary.elf.code_address(offset)?, returned_to)
            }
            (Backing::Generated, _) => {
                let note = "This code was generated at run time, and the program gives no names for it.";
                self.marker_with(marker::UNKNOWN, note, || Exit::Inferred(Rule::frame_pointer()))
            }
            (Backing::Unusable(why), _) => self.marker(marker::UNKNOWN, &why),
        };
        space.places.insert(address, id);
        Some(id)
    }

    fn code(&mut self, binary: &Arc<Binary>, address: u64, returned_to: bool) -> LocationId {
        *self.by_address.entry((Arc::as_ptr(binary).addr(), address)).or_insert_with(|| {
            let (exit, may_be_root) = derive_exit(binary, address, returned_to, &mut self.context);
            self.known.push(Known { may_be_root, ..known(Place::Code(binary.clone(), address), exit) })
        })
    }
}

fn known(place: Place, exit: Exit) -> Known {
    Known { place, exit, may_be_root: false, frame_size: OnceCell::new() }
}

fn derive_exit(
    binary: &Binary,
    address: u64,
    returned_to: bool,
    context: &mut gimli::UnwindContext<usize>,
) -> (Exit, bool) {
    let pc = address + u64::from(returned_to);
    let row = binary.cfi.entry(binary, address).and_then(|entry| entry.row(address, context));
    let exit = match row {
        Some(Row::Rule(rule)) if rule.interrupted => Exit::Table(rule),
        _ if returned_to && flow::is_signal_return(&binary.elf, pc) => Exit::Table(Rule::signal_frame()),
        Some(Row::Rule(rule)) => Exit::Table(rule),
        Some(Row::Root) => Exit::Root,
        None => return infer_exit(binary, address, returned_to),
    };
    (exit, false)
}

fn infer_exit(binary: &Binary, address: u64, returned_to: bool) -> (Exit, bool) {
    let name = binary.symbols().find(binary, address).and_then(|symbol| symbol.name);
    let at_entry = (0..64).contains(&address.wrapping_sub(object::Object::entry(&binary.elf.object)));
    if name.is_some_and(|name| STARTERS.iter().any(|starter| starter.as_bytes() == name))
        || (name.is_none() && at_entry)
    {
        return (Exit::Root, false);
    }
    let inferred = flow::rule_from_epilogue(&binary.elf, address + u64::from(returned_to), returned_to);
    // A stripped musl has no names either. Its starters are the code that calls out and never returns.
    let may_be_root = binary.path.contains("musl") && inferred.as_ref().is_none_or(|&(_, doubtful)| doubtful);
    (inferred.map_or(Exit::Unknown, |(rule, _)| Exit::Inferred(rule)), may_be_root)
}
