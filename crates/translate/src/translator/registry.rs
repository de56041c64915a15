//! Numbers the counters, arcs and functions of a process, and logs what each stands for.

use std::sync::Arc;

use dwell_analysis::names::without_parameters;
use dwell_binary::Binary;
use dwell_binary::unwind::Mapping;
use rustc_hash::FxHashMap;

use super::regions::Spot;
use crate::board::{Block, Board, Counter, Definition, Geometry, Log, Place};
use crate::process::stop;
use crate::tally::{Draft, Entry, MAX_ARCS, MAX_COUNTERS, MAX_FUNCTIONS, MAX_INSTRUCTIONS, Shapes};

pub struct Registry {
    pub log: Log,
    /// There are none unless paths are logged.
    pub shapes: Option<Shapes>,
    within: Option<&'static str>,
    /// What shapes are made for.
    caches: [Geometry; 3],
    /// The number of each counter's shape.
    shape_numbers: FxHashMap<u32, u32>,
    modules: Vec<Arc<Binary>>,
    counters: usize,
    instructions: usize,
    prefixes: FxHashMap<(u32, u8), u32>,
    edges: FxHashMap<(Place, Place), u32>,
    functions: FxHashMap<Place, u32>,
    arcs: FxHashMap<(Option<Place>, Place), u32>,
}

impl Registry {
    pub fn new(board: &'static Board) -> Self {
        let (shape_numbers, modules, counters, instructions, prefixes, edges, functions, arcs) =
            Default::default();
        let mut log = Log::new(board);
        log.announce(board);
        log.add(&Definition::Function(None));
        let (shapes, within) =
            (board.settings.is_traced().then(Shapes::new), board.settings.within.as_deref());
        let caches = board.settings.caches.unwrap_or(Geometry::DEFAULTS);
        Self {
            log,
            shapes,
            within,
            caches,
            shape_numbers,
            modules,
            counters,
            instructions,
            prefixes,
            edges,
            functions,
            arcs,
        }
    }

    pub fn module(&mut self, binary: &Arc<Binary>, mapping: &Mapping) -> u32 {
        let known = self.modules.iter().position(|known| Arc::ptr_eq(known, binary));
        known.unwrap_or_else(|| {
            let (path, mapped) = (mapping.path.to_string(), (mapping.start, mapping.end));
            self.log.add(&Definition::Module { path, inode: mapping.inode, mapped });
            self.modules.push(binary.clone());
            self.modules.len() - 1
        }) as u32
    }

    /// The counter of a block at the guest's `address`. `kind` is `Block` or `Iterations`.
    pub fn block(&mut self, kind: fn(Block) -> Counter, block: Block, address: u64) -> u32 {
        let first_instruction =
            numbered(self.instructions, MAX_INSTRUCTIONS - usize::from(u8::MAX), "instructions");
        self.instructions += block.lengths.len();
        let shape = self.shapes.map(|shapes| {
            let before = block.follows.map(|counter| Draft::from(shapes.get(self.in_events(counter))));
            before.unwrap_or_else(|| Draft::at(address, first_instruction)).then(&block, address, self.caches)
        });
        self.counter(kind(block), shape)
    }

    /// The counter of a block that stopped after some `instructions`, with some `left`.
    pub fn prefix(&mut self, block: u32, instructions: u8, left: u8) -> u32 {
        let counter = self.prefixes.get(&(block, instructions)).copied().unwrap_or_else(|| {
            let shape = self.shapes.map(|shapes| Draft::from(shapes.get(self.in_events(block))).less(left));
            self.counter(Counter::Prefix { block, instructions }, shape)
        });
        *self.prefixes.entry((block, instructions)).or_insert(counter)
    }

    /// The number by which events know the counter of a block.
    pub fn in_events(&self, counter: u32) -> u32 {
        self.shape_numbers.get(&counter).copied().unwrap_or(counter)
    }

    pub fn edge(&mut self, from: Place, to: Place) -> u32 {
        let counter = self.edges.get(&(from, to)).copied();
        let counter = counter.unwrap_or_else(|| self.counter(Counter::Edge(from, to), None));
        *self.edges.entry((from, to)).or_insert(counter)
    }

    /// The way from the last byte of a call or jump into the function around `target`.
    pub fn entry(&mut self, site: Option<&Spot>, target: &Spot) -> Entry {
        // A part that the compiler split off must not add to its function's inclusive cost a second time.
        let function = self.function(site.filter(|site| site.shares_function_with(target)).unwrap_or(target));
        let (site, target, next) = (site.map(|site| site.place), target.function_start(), self.arcs.len());
        let arc = *self.arcs.entry((site, target)).or_insert_with(|| {
            self.log.add(&Definition::Arc { site, target });
            numbered(next, MAX_ARCS, "call arcs")
        });
        Entry { arc, function }
    }

    fn function(&mut self, spot: &Spot) -> u32 {
        if spot.is_stub() {
            return Entry::STUB;
        }
        let (start, next) = (spot.function_start(), self.functions.len() + 1);
        *self.functions.entry(start).or_insert_with(|| {
            self.log.add(&Definition::Function(Some(start)));
            let is_wanted = |wanted| spot.routine.as_ref()?.name().filter(|name| is_called(name, wanted));
            numbered(next, MAX_FUNCTIONS, "functions")
                | self.within.and_then(is_wanted).map_or(0, |_| Entry::WANTED)
        })
    }

    fn counter(&mut self, counter: Counter, shape: Option<Draft>) -> u32 {
        let number = numbered(self.counters, MAX_COUNTERS, "blocks");
        self.counters += 1;
        self.log.add(&Definition::Counter(counter));
        if let Some((shapes, shape)) = self.shapes.as_mut().zip(shape) {
            self.shape_numbers.insert(number, shapes.add(number, shape));
        }
        number
    }
}

/// Whether `wanted` is the whole name, with or without its parameters and its scope.
fn is_called(name: &str, wanted: &str) -> bool {
    let scope = without_parameters(name).strip_suffix(wanted);
    name == wanted || scope.is_some_and(|scope| scope.is_empty() || scope.ends_with([':', '.']))
}

fn numbered(number: usize, limit: usize, things: &str) -> u32 {
    if number >= limit {
        stop(format_args!(
            "it has run more than {limit} different {things}; does it keep rewriting its code?"
        ));
    }
    number as u32
}
