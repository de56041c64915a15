//! Numbers the places that appear on stacks, and keeps the way out of each.

use std::cell::OnceCell;
use std::sync::Arc;

use dwell_profile::{LocationId, Table, marker};
use rustc_hash::FxHashMap;

use super::Host;
use super::derive;
use super::rule::Exit;
use super::space::{AddressSpace, Backing};
use crate::Binary;
use crate::arch::flow::{self, Call, FrameSize};
use crate::generated::Methods;

/// The note on generated code that its host has no name for.
pub const UNNAMED_CODE: &str =
    "No perf map or jitdump names this generated code; Node needs --perf-basic-prof.";

/// Somewhere that a frame can be. Each becomes the profile's location with the same id.
#[derive(Clone)]
pub enum Place {
    /// An address in a binary.
    Code(Arc<Binary>, u64),
    /// Methods of a managed language.
    Generated(Arc<Methods>),
    /// An address in the running kernel.
    Kernel(u64),
    /// A [marker], with the note that explains it.
    Marker(&'static str, Arc<str>),
}

pub(super) struct Known {
    pub place: Place,
    pub exit: Exit,
    frame_size: OnceCell<FrameSize>,
}

impl Known {
    fn new(place: Place, exit: Exit) -> Self {
        Self { place, exit, frame_size: OnceCell::new() }
    }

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
    /// Generated code comes and goes, so it is told apart by what it is and not by where.
    by_methods: FxHashMap<(Arc<Methods>, Exit), LocationId>,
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

    /// Whether [`Self::new_places`] has any.
    pub fn has_new_places(&self) -> bool {
        self.announced < self.known.len()
    }

    /// What an id stands for.
    pub fn place(&self, id: LocationId) -> &Place {
        &self.known[id].place
    }

    /// The id of a marker with this explanation.
    pub fn marker(&mut self, name: &'static str, note: &str) -> LocationId {
        self.marker_with(name, note, Exit::Unknown)
    }

    fn marker_with(&mut self, name: &'static str, note: &str, exit: Exit) -> LocationId {
        let entry = self.markers.entry((name, note.into()));
        *entry.or_insert_with_key(|(_, note)| {
            self.known.push(Known::new(Place::Marker(name, note.clone()), exit))
        })
    }

    /// The id of an address in the kernel.
    pub fn kernel(&mut self, address: u64) -> LocationId {
        let entry = self.by_address.entry((0, address));
        *entry.or_insert_with(|| self.known.push(Known::new(Place::Kernel(address), Exit::Unknown)))
    }

    /// The place of a frame, or none if nothing executable is mapped there.
    ///
    /// With `returned_to`, `pc` follows a call, and the place is the call's last byte: the instruction
    /// after it can belong to another line or, after a call that never returns, to another function.
    #[inline]
    pub(super) fn locate(
        &mut self,
        space: &mut AddressSpace,
        host: &mut dyn Host,
        pc: u64,
        returned_to: bool,
    ) -> Option<LocationId> {
        let address = pc.wrapping_sub(returned_to.into());
        if let Some(&id) = space.places.get(&address).or_else(|| space.generated.get(&address)) {
            return Some(id);
        }
        let id = match space.resolve(address, host)? {
            (Backing::Binary(binary), offset) => {
                self.code(&binary, binary.elf.code_address(offset)?, returned_to)
            }
            (Backing::Unusable(why), _) => self.marker(marker::UNKNOWN, &why),
            (Backing::Generated, _) => {
                let Some(generated) = host.generated(address, returned_to) else {
                    return Some(self.marker_with(marker::UNKNOWN, UNNAMED_CODE, Exit::FramePointer));
                };
                let id =
                    self.methods(generated.methods.clone(), derive::generated(&generated, pc, returned_to));
                space.generated.insert(address, id);
                return Some(id);
            }
        };
        space.places.insert(address, id);
        Some(id)
    }

    /// The place of an interpreted frame, by the pointer to its method.
    pub(super) fn interpreted(
        &mut self,
        space: &mut AddressSpace,
        host: &mut dyn Host,
        method: u64,
    ) -> Option<LocationId> {
        // Methods are data, so their addresses are never those of code.
        let known =
            space.generated.get(&method).copied().filter(|&id| self.known[id].exit == Exit::Interpreter);
        let id = known.or_else(|| Some(self.methods(host.interpreted(method)?, Exit::Interpreter)))?;
        space.generated.insert(method, id);
        Some(id)
    }

    fn methods(&mut self, methods: Arc<Methods>, exit: Exit) -> LocationId {
        let entry = self.by_methods.entry((methods, exit));
        *entry.or_insert_with_key(|(methods, exit)| {
            self.known.push(Known::new(Place::Generated(methods.clone()), exit.clone()))
        })
    }

    fn code(&mut self, binary: &Arc<Binary>, address: u64, returned_to: bool) -> LocationId {
        *self.by_address.entry((Arc::as_ptr(binary).addr(), address)).or_insert_with(|| {
            let exit = derive::native(binary, address, returned_to, &mut self.context);
            self.known.push(Known::new(Place::Code(binary.clone(), address), exit))
        })
    }
}
