//! Names the places that were counted, each once for all processes.

use std::sync::Arc;

use dwell_binary::unwind::{self, Backing, Mapping};
use dwell_binary::{Binary, DebugSearch, Debuginfod};
use dwell_profile::{Builder, FunctionId, Id, LocationId, Table, marker};
use dwell_record::{Binaries, Extent, Namer, Task};
use rustc_hash::FxHashMap;

use crate::metrics::Metrics;

const GENERATED: &str = "[generated]";

/// A binary, or a stand-in for code that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin(u32);

impl Origin {
    pub const GENERATED: Self = Self(0);
    /// The root of a stack whose frames are not known.
    pub const NO_STACK: Self = Self(1);
}

enum Source {
    Binary(Arc<Binary>),
    Marker(&'static str, Arc<str>),
}

pub struct Places {
    pub builder: Builder,
    namer: Namer,
    binaries: Binaries,
    sources: Vec<Source>,
    known: FxHashMap<(Origin, u64), LocationId>,
    pub extents: Table<LocationId, Option<Extent>>,
}

impl Places {
    pub fn new(metrics: Metrics, search: DebugSearch, debuginfod: Option<Debuginfod>) -> Self {
        let sources = vec![
            Source::Marker(GENERATED, "Code that the program generated is counted as one function.".into()),
            Source::Marker(
                marker::TRUNCATED,
                "The program moved or switched its stack in a way that hid the callers.".into(),
            ),
        ];
        Self {
            builder: Builder::new(metrics.definitions()),
            namer: Namer::new(debuginfod),
            binaries: Binaries::new(search, true),
            sources,
            known: FxHashMap::default(),
            extents: Table::default(),
        }
    }

    /// Opens what a process has mapped.
    pub fn open(&mut self, pid: u32, mapping: &Mapping) -> Origin {
        let source = match self.binaries.open(Task::main(pid), mapping) {
            Backing::Binary(binary) => Source::Binary(binary),
            Backing::Unusable(why) => Source::Marker(marker::UNKNOWN, why),
            Backing::Generated => return Origin::GENERATED,
        };
        let known = self.sources.iter().position(|known| match (known, &source) {
            (Source::Binary(a), Source::Binary(b)) => Arc::ptr_eq(a, b),
            (Source::Marker(_, a), Source::Marker(_, b)) => a == b,
            _ => false,
        });
        Origin(known.unwrap_or_else(|| {
            self.sources.push(source);
            self.sources.len() - 1
        }) as u32)
    }

    pub fn location(&mut self, origin: Origin, address: u64) -> LocationId {
        let source = &self.sources[origin.0 as usize];
        let address = if matches!(source, Source::Binary(_)) { address } else { 0 };
        *self.known.entry((origin, address)).or_insert_with(|| {
            let place = match source {
                Source::Binary(binary) => unwind::Place::Code(binary.clone(), address),
                Source::Marker(name, why) => unwind::Place::Marker(name, why.clone()),
            };
            let id = LocationId::new(self.extents.len());
            self.extents.push(self.namer.add(place, &mut self.builder));
            id
        })
    }

    /// The out-of-line function of a location.
    pub fn function(&self, location: LocationId) -> FunctionId {
        self.builder.profile.locations[location].frames[0].function
    }

    /// Puts a function's machine code into the profile.
    pub fn store_code(&mut self, extent: Extent) {
        let code = self.namer.code(extent, &mut self.builder);
        self.builder.profile.code.extend(code);
    }
}
