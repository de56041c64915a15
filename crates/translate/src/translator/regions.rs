//! Which memory holds guest code, and which function an address belongs to.
//!
//! The kernel's list of mappings is read when the guest first goes to an address outside the known ones.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use dwell_binary::unwind::Backing;
use dwell_binary::{Binary, DebugSearch, Routine};
use dwell_record::{Binaries, Task, parse_maps};

use super::registry::Registry;
use crate::board::Place;
use crate::guest;
use crate::process::{OrStop, stop};
use crate::sys::{self, PAGE};

const MAX_INSTRUCTION_BYTES: usize = 15;

struct Region {
    end: u64,
    /// Its code can change without a system call.
    mutable: bool,
    module: Option<Module>,
}

struct Module {
    number: u32,
    binary: Arc<Binary>,
    bias: u64,
}

/// A copy of the guest's code. It is cut short where that ends.
pub struct Source {
    pub start: u64,
    pub bytes: Vec<u8>,
    pub mutable: bool,
}

/// A guest address, as the profile will know it.
#[derive(Clone)]
pub struct Spot {
    pub place: Place,
    pub routine: Option<Routine>,
}

impl Spot {
    /// The first instruction of its function, or itself if that is not known.
    pub fn function_start(&self) -> Place {
        Place { address: self.routine.as_ref().map_or(self.place.address, |it| it.range.start), ..self.place }
    }

    pub fn is_stub(&self) -> bool {
        self.routine.as_ref().is_some_and(|routine| routine.is_stub)
    }

    pub fn shares_function_with(&self, other: &Self) -> bool {
        let routines = self.routine.as_ref().zip(other.routine.as_ref());
        self.place.module == other.place.module && routines.is_some_and(|(a, b)| a.belongs_with(b))
    }

    /// Whether a jump here from `site` enters another function.
    pub fn is_entered_from(&self, site: Option<&Self>) -> bool {
        let is_start = self.routine.is_some() && self.function_start() == self.place;
        is_start && !site.is_some_and(|site| site.shares_function_with(self))
    }
}

pub struct Regions {
    known: BTreeMap<u64, Region>,
    binaries: Binaries,
    /// The last spot that was found, whose routine the next is likely to be in too.
    last: Option<Spot>,
}

impl Regions {
    pub fn new() -> Self {
        Self { known: BTreeMap::new(), binaries: Binaries::new(DebugSearch::default(), true), last: None }
    }

    /// Copies up to `most` bytes of code. It takes from a second region only to complete an instruction.
    pub fn fetch(&mut self, start: u64, most: usize, registry: &mut Registry) -> Source {
        let mut source = Source { start, bytes: Vec::with_capacity(most), mutable: false };
        let mut limit = most;
        while source.bytes.len() < limit {
            let (done, next) = (source.bytes.len(), start + source.bytes.len() as u64);
            let Some(region) = self.find(next, registry) else { break };
            limit = limit.min((done + (region.end - next) as usize).max(MAX_INSTRUCTION_BYTES));
            source.mutable |= region.mutable;
            source.bytes.resize(limit.min(done + (PAGE - next % PAGE) as usize), 0);
            match guest::read_into(next, &mut source.bytes[done..]) {
                Ok(()) => {}
                Err(_) if done == 0 => stop(format_args!("it runs code at {start:#x} that cannot be read")),
                Err(_) => {
                    source.bytes.truncate(done);
                    break;
                }
            }
        }
        source
    }

    /// All generated code is one place, since it has no names and its addresses mean nothing later.
    pub fn place(&mut self, address: u64, registry: &mut Registry) -> Place {
        match self.find(address, registry).and_then(|region| region.module.as_ref()) {
            Some(module) => Place { module: Some(module.number), address: address.wrapping_sub(module.bias) },
            None => Place { module: None, address: 0 },
        }
    }

    pub fn spot(&mut self, address: u64, registry: &mut Registry) -> Spot {
        let place = self.place(address, registry);
        let last =
            self.last.take().filter(|last| last.place.module == place.module).and_then(|last| last.routine);
        let routine = last.filter(|routine| routine.range.contains(&place.address)).or_else(|| {
            place.module?;
            self.find(address, registry)?.module.as_ref()?.binary.routine(place.address)
        });
        self.last.insert(Spot { place, routine }).clone()
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        while let Some((&start, _)) =
            self.known.range(..range.end).next_back().filter(|it| it.1.end > range.start)
        {
            self.known.remove(&start);
        }
    }

    fn find(&mut self, address: u64, registry: &mut Registry) -> Option<&Region> {
        if self.known.range(..=address).next_back().is_none_or(|(_, region)| region.end <= address) {
            let (start, region) = self.discover(address, registry)?;
            self.forget(&(start..region.end));
            self.known.insert(start, region);
        }
        self.known.range(..=address).next_back().map(|(_, region)| region)
    }

    fn discover(&mut self, address: u64, registry: &mut Registry) -> Option<(u64, Region)> {
        let maps = std::fs::read("/proc/thread-self/maps").or_stop("read /proc/thread-self/maps");
        let maps = String::from_utf8_lossy(&maps);
        let (line, mapping) = maps.lines().find_map(|line| {
            Some((
                line,
                parse_maps(line).pop().filter(|mapping| (mapping.start..mapping.end).contains(&address))?,
            ))
        })?;
        let mutable = line.split(' ').nth(1).is_some_and(|permissions| permissions.contains(['w', 's']));
        let module =
            match self.binaries.open(Task { pid: sys::process_id(), tid: sys::thread_id() }, &mapping) {
                Backing::Binary(binary) => binary
                    .load_bias(mapping.start..mapping.end, mapping.offset)
                    .map(|bias| Module { number: registry.module(&binary, &mapping), binary, bias }),
                Backing::Generated | Backing::Unusable(_) => None,
            };
        Some((mapping.start, Region { end: mapping.end, mutable, module }))
    }
}
