//! Names addresses while the file is still being read.
//!
//! Loading one binary's debug data, or the kernel's symbols, takes longer than reading a short recording
//! does. So they are dealt out to threads, each with tables of its own, which are joined at the end.

use std::io;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use dwell_binary::unwind::Place;
use dwell_formats::{Address, BareAddress, Draft, NoSymbols};
use dwell_profile::merge::SharedCode;
use dwell_profile::{Location, LocationId, Module, Profile, Table, marker};
use dwell_record::Namer;
use rustc_hash::FxHashMap;

use crate::kernel::{KernelAddress, SymbolList};

/// Even on few cores, a small binary should not wait behind the C library.
const BINARY_THREADS: std::ops::RangeInclusive<usize> = 4..=8;

/// Somewhere that a frame is. Until the end, stacks are made of the numbers of spots.
pub enum Spot {
    /// What the unwinder knows.
    Place(Place),
    /// An offset in a file that is not at hand.
    Bare(Arc<Module>, u64),
    Kernel(KernelAddress),
}

/// Tables of code, and the location in them of each numbered spot.
type Named = (Profile, Vec<(LocationId, LocationId)>);

struct Worker {
    spots: Sender<(LocationId, Spot)>,
    thread: JoinHandle<Named>,
}

pub struct Naming {
    /// The first has all but binaries.
    workers: Vec<Worker>,
    /// The worker of each binary, by the address of the `Binary`.
    shares: FxHashMap<usize, usize>,
    /// Filled in at the end.
    locations: Table<LocationId, Option<LocationId>>,
}

impl Naming {
    pub fn start() -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let start = |_| {
            let (spots, received) = channel();
            let thread = std::thread::Builder::new().stack_size(Namer::STACK_BYTES);
            Ok(Worker { spots, thread: thread.spawn(move || name_all(received))? })
        };
        let workers = (0..=cores.clamp(*BINARY_THREADS.start(), *BINARY_THREADS.end())).map(start);
        Ok(Self {
            workers: workers.collect::<io::Result<_>>()?,
            shares: FxHashMap::default(),
            locations: Table::default(),
        })
    }

    /// Numbers a spot that is new. If its thread has panicked, `finish` says so.
    pub fn add(&mut self, spot: Spot) -> LocationId {
        let next = 1 + self.shares.len() % (self.workers.len() - 1);
        let worker = match &spot {
            Spot::Place(Place::Code(binary, _)) => {
                *self.shares.entry(Arc::as_ptr(binary).addr()).or_insert(next)
            }
            _ => 0,
        };
        let number = self.locations.push(None);
        _ = self.workers[worker].spots.send((number, spot));
        number
    }

    /// A draft with the tables of code, and the location in it of each spot.
    pub fn finish(mut self) -> (Draft, Table<LocationId, LocationId>) {
        let (mut draft, mut code) = (Draft::default(), SharedCode::default());
        let threads: Vec<_> = self.workers.into_iter().map(|worker| worker.thread).collect();
        for thread in threads {
            let (tables, spots) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let ids = code.add(&tables, &mut draft);
            spots
                .into_iter()
                .for_each(|(number, location)| self.locations[number] = Some(ids.locations[location]));
            draft.profile.notes.extend(tables.notes.into_iter().filter(|note| note.about.is_none()));
        }
        (draft, self.locations.map(|location| location.expect("every spot went to a thread")))
    }
}

fn name_all(spots: Receiver<(LocationId, Spot)>) -> Named {
    let (mut draft, mut namer, mut kernel) = (Draft::default(), Namer::new(None), None);
    let name = |(number, spot)| {
        let location = match spot {
            Spot::Place(place) => {
                namer.add(place, &mut draft);
                draft.profile.locations.ids().next_back().expect("a location was just added")
            }
            Spot::Bare(module, offset) => bare(&module, offset, &mut draft),
            Spot::Kernel(place) => in_kernel(
                &place,
                kernel.get_or_insert_with(|| SymbolList::of(&place.identity)).as_ref(),
                &mut draft,
            ),
        };
        (number, location)
    };
    let locations = spots.into_iter().map(name).collect();
    if matches!(kernel, Some(None)) {
        draft.note("No names for the kernel: read the file as root, on the machine that recorded it.");
    }
    (draft.finish(), locations)
}

fn bare(module: &Module, offset: u64, draft: &mut Draft) -> LocationId {
    draft
        .bare(BareAddress { module, is_program: false, address: Address::FileOffset(offset) }, &mut NoSymbols)
}

/// As in a recording, the location has the offset in the function, which hides the kernel's layout.
fn in_kernel(place: &KernelAddress, symbols: Option<&SymbolList>, draft: &mut Draft) -> LocationId {
    match (symbols.and_then(|symbols| symbols.function(place)), &place.part) {
        (Some((name, address)), _) => {
            let module = draft.module_at(place.module());
            let frames = vec![draft.named_frame(name, module)];
            draft.location(Location { module, address, frames })
        }
        (None, Some((module, offset))) => bare(module, *offset, draft),
        (None, None) => draft.named(marker::UNKNOWN.as_bytes()),
    }
}
