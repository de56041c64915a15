//! Translates guest code once, caches it, and chains the pieces.
//!
//! Guest and host have the same instruction set, so most instructions are copied as they are. The unit is a
//! *trace*: a run of blocks that goes on past conditional branches and ends at any other transfer.
//!
//! ```text
//! regions ─ bytes ─▶ decode ─ plan ─▶ emit ─ code ─▶ cache
//!                                      ├ instrument   counters and events
//!                                      └ registry     their numbers and definitions
//! ```
//!
//! - A direct jump first goes to a stub that exits to Rust, and is then patched to go straight to its target.
//! - An indirect one, returns included, looks its target up in a table (`indirect`).
//! - The guest's stack holds the original return addresses, so unwinders and `longjmp` need no help.
//! - A trace is dropped when its memory is unmapped or protected anew. One in writable memory checks its own
//!   source each time that it is entered. Cache memory is never reused, so other threads may still be in it.
//!
//! All threads share the code, and one lock guards all of this module.

mod assembler;
mod cache;
mod decode;
mod emit;
mod indirect;
mod instrument;
mod regions;
mod registry;

use std::collections::BTreeMap;
use std::ops::Range;

pub use self::assembler::Spills;
use self::cache::{Cache, Patch};
use self::decode::{Decoder, MAX_TRACE_BYTES};
use self::indirect::Lookup;
use self::regions::Regions;
use self::registry::Registry;
use crate::board::{Board, Log};
use crate::tally::{Entry, Shapes, Tally};
use crate::thread::{Exit, Reason};

/// The guest went to an address that holds no code.
pub struct NoCode(pub u64);

struct Trace {
    entry: u64,
    /// The entry for jumps that go forwards. Every loop has another, so it is enough that those poll for signals.
    after_poll: u64,
    /// The guest address after its last instruction.
    end: u64,
    /// The links that have been patched to lead here.
    incoming: Vec<u32>,
}

/// A direct jump in translated code.
struct Link {
    /// None if it is only a way to tell Rust a guest address.
    patch: Option<Patch>,
    target: u64,
    /// The target lies beyond the start of the trace that jumps.
    is_forward: bool,
}

/// A place in translated code where the guest's state can be recovered after a fault.
#[derive(Clone, Copy)]
pub struct Mark {
    host: u64,
    /// The guest instruction that has not run.
    pub guest: u64,
    /// The registers whose guest values are in their spill slots.
    pub spills: Spills,
    pub progress: Progress,
}

/// How far the counting of a block had got.
#[derive(Clone, Copy)]
pub enum Progress {
    /// No block had begun.
    Between,
    Within {
        counter: u32,
        /// How many of its instructions had run, and how many had not.
        instructions: [u8; 2],
        counted: bool,
    },
    /// A string instruction was repeating.
    Repeating,
}

pub struct Translator {
    cache: Cache,
    regions: Regions,
    registry: Registry,
    decoder: Decoder,
    lookup: Lookup,
    traces: BTreeMap<u64, Trace>,
    links: Vec<Link>,
    /// In order of host address.
    marks: Vec<Mark>,
}

impl Translator {
    pub fn new(board: &'static Board) -> Self {
        let (traces, links, marks) = Default::default();
        Self {
            cache: Cache::new(&board.settings),
            regions: Regions::new(),
            registry: Registry::new(board),
            decoder: Decoder::new(&board.settings),
            lookup: Lookup::new(),
            traces,
            links,
            marks,
        }
    }

    /// The addresses of all translated code.
    pub fn code(&self) -> Range<u64> {
        self.cache.addresses()
    }

    pub fn shapes(&self) -> Option<Shapes> {
        self.registry.shapes
    }

    pub fn log(&mut self) -> &mut Log {
        &mut self.registry.log
    }

    /// Where the guest's code at `address` runs.
    pub fn entry(&mut self, address: u64) -> Result<u64, NoCode> {
        if let Some(trace) = self.traces.get(&address) {
            return Ok(trace.entry);
        }
        let source = self.regions.fetch(address, MAX_TRACE_BYTES, &mut self.registry);
        let plan = self.decoder.plan(source)?;
        let (trace, jumps) = self.emit(&plan);
        let entry = trace.entry;
        self.traces.insert(address, trace);
        self.connect(Some(address), jumps);
        Ok(entry)
    }

    /// Translates the target of a link, and patches the link so that it need not exit again.
    pub fn follow(&mut self, link: u32) -> Result<u64, NoCode> {
        let entry = self.entry(self.target(link))?;
        self.aim(link);
        Ok(entry)
    }

    /// The guest address that a link stands for.
    pub fn target(&self, link: u32) -> u64 {
        self.links[link as usize].target
    }

    /// Drops what was translated from these addresses, whose mapping has changed.
    pub fn forget(&mut self, range: Range<u64>) {
        self.regions.forget(&range);
        self.lookup.forget(&range);
        self.retranslate(range);
    }

    /// Drops the traces that hold any of these addresses.
    pub fn retranslate(&mut self, range: Range<u64>) {
        let nearby = range.start.saturating_sub(MAX_TRACE_BYTES as u64)..range.end.max(range.start);
        let stale: Vec<_> = self.traces.extract_if(nearby, |_, trace| trace.end > range.start).collect();
        stale.into_iter().flat_map(|(_, trace)| trace.incoming).for_each(|link| self.aim(link));
    }

    /// The way into the function at `target`, which the guest did not call, from the instruction at `site`.
    pub fn arrival(&mut self, site: Option<u64>, target: u64) -> Entry {
        let site = site.map(|site| self.regions.spot(site, &mut self.registry));
        let target = self.regions.spot(target, &mut self.registry);
        self.registry.entry(site.as_ref(), &target)
    }

    /// The [arrival](Self::arrival) in a function that returns to `site` itself, and so enters nothing there.
    pub fn injection(&mut self, site: u64, target: u64) -> Entry {
        let function = self.regions.spot(target, &mut self.registry).function_start();
        self.lookup.injected.insert(function);
        self.arrival(Some(site), target)
    }

    /// The guest's state at a fault in translated code.
    pub fn mark_at(&self, host: u64) -> Mark {
        self.marks[self.marks.partition_point(|mark| mark.host <= host) - 1]
    }

    /// Corrects the count of the block that a fault has cut short.
    pub fn recover(&mut self, mark: Mark, tally: &mut Tally) {
        if let Progress::Within { counter, instructions: [run, left], counted } = mark.progress {
            let prefix = self.registry.prefix(counter, run, left);
            tally.cut_short(self.registry.in_events(counter), self.registry.in_events(prefix), left, counted);
        }
    }

    fn add_link(&mut self, link: Link) -> u32 {
        self.links.push(link);
        self.links.len() as u32 - 1
    }

    /// Completes the direct jumps of code that is in the cache and not yet reachable: a pad, or the trace at `start`.
    fn connect(&mut self, start: Option<u64>, jumps: Vec<(Patch, u64)>) {
        for (patch, target) in jumps {
            let is_forward = start.is_some_and(|start| target > start);
            let link = self.add_link(Link { patch: Some(patch), target, is_forward });
            self.aim(link);
        }
    }

    /// Points a link at its target's trace or, if there is none, at a stub that asks for it.
    fn aim(&mut self, link: u32) {
        let Link { patch: Some(patch), target, is_forward } = self.links[link as usize] else { return };
        let destination = match self.traces.get_mut(&target) {
            Some(trace) => {
                trace.incoming.push(link);
                if is_forward { trace.after_poll } else { trace.entry }
            }
            None => self.cache.add_stub(Exit { reason: Reason::Link, detail: link }),
        };
        self.cache.redirect(patch, destination);
    }
}
