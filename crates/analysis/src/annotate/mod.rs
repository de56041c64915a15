//! The cost of each instruction and each source line of one function.
//!
//! A function's code is every instruction that has the function among its frames. So it includes what
//! was inlined into it, and for an inlined function it is the copies inside other functions.

mod counts;
mod flow;
mod fold;
mod lines;
mod listing;

use std::cmp::Reverse;
use std::ops::Range;

use dwell_profile::{
    Activity, Code, Delay, FileId, Flow, Frame, FunctionId, Instruction, Location, ModuleId,
};

pub use self::counts::{Counts, EXECUTIONS, MISSES, Miss};
pub use self::flow::{Block, Loop};
pub use self::fold::Stretch;
pub use self::lines::{Section, SourceLine};
pub use self::listing::Listing;
use crate::report::Row;
use crate::{Error, Measure, Weight, focus};

/// A cost is put down to the instruction before only from this part of the function's self cost.
const NOTABLE_SKID: f64 = 0.03;
/// And only from this many observations.
const SKID_OBSERVATIONS: u64 = 3;

/// One instruction with its cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The instruction.
    pub instruction: Instruction,
    /// Its distance from the start of its part.
    pub offset: u64,
    /// Its encoding.
    pub bytes: Vec<u8>,
    /// The annotated function, then each function inlined into the one before. It is empty for an
    /// instruction of the function that the annotated one was inlined into.
    pub frames: Vec<Frame>,
    /// The samples that found it running.
    pub own: Weight,
    /// The samples on which it appears, each counted once: `own`, and the time under its call.
    pub inclusive: Weight,
    /// The entry that it jumps to.
    pub jumps_to: Option<usize>,
    /// The name of what it calls, or jumps to outside its part.
    pub callee: Option<String>,
    /// Its cost probably belongs to the instruction before, which is of this kind. An interrupt lets
    /// the instruction under way finish, and reports the next.
    pub skid: Option<Delay>,
    /// Its events, in a counted profile.
    pub counts: Counts,
}

impl Entry {
    /// The cost of what it calls.
    pub fn under_call(&self) -> u64 {
        self.inclusive.value - self.own.value
    }
}

/// One out-of-line function that holds code of the annotated function.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// That function.
    pub host: FunctionId,
    /// Its instructions in [`Annotation::entries`].
    pub entries: Range<usize>,
}

/// The answer of `dwell annotate`.
#[derive(Clone, Debug, PartialEq)]
pub struct Annotation {
    /// The function.
    pub function: FunctionId,
    /// Its name and cost. The self cost includes the code inlined into it.
    pub row: Row,
    /// The instructions, by address.
    pub entries: Vec<Entry>,
    /// The out-of-line functions that they belong to.
    pub parts: Vec<Part>,
    /// The basic blocks, which cover all entries.
    pub blocks: Vec<Block>,
    /// The loops, by their first entry.
    pub loops: Vec<Loop>,
    /// The self cost at addresses whose code is not at hand. With the entries' it makes up the function's.
    pub unplaced: Weight,
    /// The cost by source line: the function's own lines, then those of the functions inlined into it.
    pub sections: Vec<Section>,
    /// Its events with those of the code inlined into it, if the profile counts executions.
    pub counts: Option<Counts>,
    /// The profile counts jumps too.
    pub has_jumps: bool,
}

/// The function that `wanted` names, or else the out-of-line function whose code ran most.
pub fn choose(measure: &Measure, wanted: Option<&str>) -> Result<FunctionId, Error> {
    if let Some(wanted) = wanted {
        return focus::function(measure, wanted);
    }
    // A wait shows on one instruction of a system call, and there is nothing to learn from its listing.
    let profile = measure.profile;
    let mut costs = profile.locations.map(|_| [0; 2]);
    for (sample, weight) in measure.samples() {
        let waits = profile.states[sample.state].activity == Activity::Waiting;
        costs[profile.stacks[sample.stack].location][usize::from(waits)] += weight.value;
    }
    let mut ranks = profile.functions.map(|_| [0; 2]);
    for (location, cost) in profile.locations.iter().zip(costs.iter()) {
        if location.module.is_some_and(|module| !profile.modules[module].is_kernel()) {
            let rank = &mut ranks[location.frames[0].function];
            *rank = [rank[0] + cost[0], rank[1] + cost[1]];
        }
    }
    let best =
        ranks.entries().filter(|(_, rank)| **rank != [0; 2]).max_by_key(|&(id, rank)| (rank, Reverse(id)));
    best.map_or_else(|| focus::hottest(measure), |(id, _)| Ok(id))
}

/// The frames of `function` and of what is inlined into it, or none if it is not among `frames`.
fn from_function(frames: &[Frame], function: FunctionId) -> &[Frame] {
    &frames[frames.iter().position(|frame| frame.function == function).unwrap_or(frames.len())..]
}

/// The addresses at which the function was seen, in order.
pub fn addresses(measure: &Measure, function: FunctionId) -> Vec<(ModuleId, u64)> {
    let profile = measure.profile;
    let seen = measure.costly_locations();
    let holds = |(location, &seen): (&Location, &bool)| {
        let holds = seen && location.address != 0 && !from_function(&location.frames, function).is_empty();
        Some((location.module.filter(|_| holds)?, location.address))
    };
    let mut addresses: Vec<_> = profile.locations.iter().zip(seen.iter()).filter_map(holds).collect();
    addresses.sort_unstable();
    addresses
}

impl Annotation {
    /// Annotates `function`, whose instructions are in `code`. `decode` is the disassembler.
    pub fn new(
        measure: &Measure,
        function: FunctionId,
        code: &[&Code],
        decode: impl Fn(&Code) -> Vec<Instruction>,
    ) -> Self {
        let profile = measure.profile;
        let mut code = code.to_vec();
        code.sort_by_key(|code| code.start);
        code.dedup_by(|next, last| next.start < last.addresses().end);
        let (mut entries, mut parts) = (Vec::new(), Vec::new());
        for code in code {
            let (first, host) =
                (entries.len(), code.spans.first().map_or(function, |span| span.frames[0].function));
            entries.extend(describe(code, function, decode(code)));
            flow::link(&mut entries, first, code, &profile.functions[host].name);
            parts.push(Part { host, entries: first..entries.len() });
        }
        // The outer `None` is another function's place, the inner one a place without an entry.
        let place = |location: &Location| {
            let entry = entry_at(&entries, location.address)
                .filter(|_| location.module == profile.functions[function].module);
            (!from_function(&location.frames, function).is_empty()).then_some(entry)
        };
        let costs = measure.residency(|location, _| place(location));
        let counted = counts::by_location(profile);
        let placed = counted.iter().flat_map(|counted| profile.locations.iter().zip(counted.iter()));
        let placed: Vec<_> =
            placed.filter_map(|(location, &counts)| Some((place(location)?, counts))).collect();
        for &(index, counts) in &placed {
            index.inspect(|&index| entries[index].counts += counts);
        }
        let (mut own, mut unplaced) = (Weight::default(), Weight::default());
        for (place, cost) in costs {
            match place {
                Some(Some(index)) => {
                    (entries[index].own, entries[index].inclusive) = (cost.own, cost.inclusive)
                }
                Some(None) => unplaced = cost.own,
                None => continue,
            }
            own += cost.own;
        }
        let blocks = flow::blocks(&entries, &parts);
        if !measure.metric().exact && counted.is_none() {
            mark_skid(&mut entries, &blocks, own);
        }
        Self {
            function,
            row: Row { own, ..Row::of_function(measure, function) },
            counts: counted.as_ref().map(|_| placed.iter().map(|&(_, counts)| counts).sum()),
            loops: flow::loops(&entries, &blocks),
            sections: lines::sections(measure, function, counted.as_ref()),
            has_jumps: !profile.jumps.is_empty(),
            entries,
            parts,
            blocks,
            unplaced,
        }
    }

    /// The share of an entry's executions in which it jumped, for a conditional branch that was counted.
    pub fn taken_share(&self, entry: &Entry) -> Option<f64> {
        let Counts { executions, taken, .. } = entry.counts;
        let is_known = self.has_jumps && entry.instruction.flow == Flow::Branch && executions > 0;
        is_known.then(|| taken.min(executions) as f64 / executions as f64)
    }

    /// The source files that it refers to.
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        let of_entries = self.entries.iter().filter_map(|entry| entry.frames.last()?.file);
        of_entries.chain(self.sections.iter().map(|section| section.file))
    }
}

/// The entry whose bytes include `address`.
fn entry_at(entries: &[Entry], address: u64) -> Option<usize> {
    let index = entries.partition_point(|entry| entry.instruction.address <= address).checked_sub(1)?;
    let instruction = &entries[index].instruction;
    (address - instruction.address < instruction.length as u64).then_some(index)
}

fn describe(
    code: &Code,
    function: FunctionId,
    instructions: Vec<Instruction>,
) -> impl Iterator<Item = Entry> {
    let (mut spans, mut span_end) = (code.spans.iter(), 0);
    let unknown = [Frame { function, file: None, line: 0 }];
    let mut frames = None;
    instructions.into_iter().map(move |instruction| {
        let offset = instruction.address - code.start;
        while offset >= span_end {
            let span = spans.next();
            span_end = span.map_or(u64::MAX, |span| span_end + u64::from(span.length));
            frames = span.map(|span| from_function(&span.frames, function));
        }
        Entry {
            bytes: code.bytes[offset as usize..][..instruction.length].to_vec(),
            frames: frames.unwrap_or(&unknown).to_vec(),
            instruction,
            offset,
            own: Weight::default(),
            inclusive: Weight::default(),
            jumps_to: None,
            callee: None,
            skid: None,
            counts: Counts::default(),
        }
    })
}

/// Inside a block the instruction before is known to be the one that ran before.
fn mark_skid(entries: &mut [Entry], blocks: &[Block], own: Weight) {
    for index in blocks.iter().flat_map(|block| block.entries.clone().skip(1)) {
        let (before, cost) = (&entries[index - 1], entries[index].own);
        let stands_out = cost.fraction_of(own) >= NOTABLE_SKID
            && cost.observations >= SKID_OBSERVATIONS
            && (cost.value > before.own.value || before.skid.is_some());
        // A thread inside a system call is placed on the call itself.
        let is_exact = entries[index].instruction.delay == Some(Delay::SystemCall);
        entries[index].skid = before.instruction.delay.filter(|_| stands_out && !is_exact);
    }
}
