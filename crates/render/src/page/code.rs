//! The instructions and the source lines that a page quotes.
//!
//! Instructions come from the profile alone, never from a binary that it names. Of a source file only the
//! neighbourhood of the sampled code is taken, since one file can be larger than all the rest of a page.

use std::collections::{BTreeMap, BTreeSet};

use dwell_analysis::annotate::{Entry, Listing};
use dwell_analysis::source::Sources;
use dwell_profile::{Code, FileId, Flow, Frame, Id, Instruction, LocationId, Profile, Table};
use serde_json::{Value, json};

use super::{facts, position};
use crate::names::{keep_start, printable};
use crate::text::annotate::arrows;

/// The lines that are kept on each side of a sampled one. No shorter hole is left either.
const CONTEXT: u32 = 5;
/// A function is kept from its first line on if the sampled line is no further from it than this.
const SHORT_FUNCTION: u32 = 120;
/// Generated files have lines that nobody reads to the end.
const LINE_COLUMNS: usize = 240;
const TAB: &str = "    ";

/// The code in a profile that has samples.
pub(super) struct Listings {
    listings: Vec<Listing>,
    /// For each location, its position among the instructions of all listings.
    pub instructions: Table<LocationId, Option<usize>>,
}

impl Listings {
    pub fn new(
        profile: &Profile,
        sampled: &Table<LocationId, bool>,
        decode: impl Fn(&Code) -> Vec<Instruction>,
    ) -> Self {
        let mut places: Vec<_> = (profile.locations.entries().filter(|&(id, _)| sampled[id]))
            .filter_map(|(id, location)| Some((location.module?, location.address, id)))
            .collect();
        places.sort_unstable();
        let (mut listings, mut instructions, mut count) = (Vec::new(), profile.locations.map(|_| None), 0);
        for code in &profile.code {
            let [start, end] = [code.start, code.addresses().end].map(|bound| {
                places.partition_point(|&(module, address, _)| (module, address) < (code.module, bound))
            });
            let inside = &places[start..end];
            let Some(&(.., first)) = inside.iter().find(|&&(.., id)| instructions[id].is_none()) else {
                continue;
            };
            let listing =
                Listing::new(profile, profile.locations[first].frames[0].function, code, decode(code));
            for &(_, address, id) in inside {
                instructions[id] = listing.position(address).map(|index| count + index);
            }
            count += listing.entries.len();
            listings.push(listing);
        }
        Self { listings, instructions }
    }

    pub fn describe(&self) -> Value {
        self.listings.iter().map(describe_listing).collect()
    }
}

/// Each key has one value an instruction, which compresses far better than an object for each.
fn describe_listing(Listing { host, entries }: &Listing) -> Value {
    let column = |value: &dyn Fn(&Entry) -> Value| entries.iter().map(value).collect::<Value>();
    let jumps = entries.iter().enumerate().filter_map(|(from, entry)| Some((from, entry.jumps_to?)));
    let frame = |frame: &Frame| json!([frame.function.index(), position(frame.file), frame.line]);
    let operands = |entry: &Entry| match (&entry.callee, entry.jumps_to) {
        (Some(callee), _) => facts::label(callee),
        (None, Some(_)) => String::new(),
        (None, None) => printable(&entry.instruction.operands),
    };
    json!({
        "host": host.index(),
        "lengths": column(&|entry| entry.instruction.length.into()),
        "mnemonics": column(&|entry| entry.instruction.mnemonic.as_str().into()),
        "operands": column(&|entry| operands(entry).into()),
        "jumps": column(&|entry| entry.jumps_to.into()),
        "branches": column(&|entry| u8::from(entry.instruction.flow == Flow::Branch).into()),
        "frames": column(&|entry| entry.frames.iter().map(frame).collect()),
        "arrows": arrows::draw(entries.len(), jumps.collect()),
    })
}

/// The numbers of the lines to quote from each file.
pub(super) struct Excerpts(BTreeMap<FileId, BTreeSet<u32>>);

impl Excerpts {
    pub fn new(profile: &Profile, sampled: &Table<LocationId, bool>, listings: &Listings) -> Self {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        let locations = profile.locations.entries().filter(|&(id, _)| sampled[id]);
        let frames: rustc_hash::FxHashSet<_> = locations.flat_map(|(_, location)| &location.frames).collect();
        for &Frame { function, file, line } in frames {
            let Some(file) = file.filter(|_| line > 0) else { continue };
            let (lines, defined) = (wanted.entry(file).or_default(), &profile.functions[function]);
            let mut first = line.saturating_sub(CONTEXT).max(1);
            if defined.file == Some(file) && (1..=line).contains(&defined.line) {
                lines.insert(defined.line);
                first = if line - defined.line <= SHORT_FUNCTION { defined.line } else { first };
            }
            lines.extend(first..=line.saturating_add(CONTEXT));
        }
        let entries = listings.listings.iter().flat_map(|listing| &listing.entries);
        for frame in entries.flat_map(|entry| &entry.frames).filter(|frame| frame.line > 0) {
            if let Some(lines) = frame.file.and_then(|file| wanted.get_mut(&file)) {
                lines.insert(frame.line);
            }
        }
        for lines in wanted.values_mut() {
            let pairs = lines.iter().zip(lines.iter().skip(1)).filter(|&(line, next)| next - line <= CONTEXT);
            let holes: Vec<_> = pairs.flat_map(|(&line, &next)| line + 1..next).collect();
            lines.extend(holes);
        }
        Self(wanted)
    }

    pub fn files(&self) -> impl Iterator<Item = FileId> {
        self.0.keys().copied()
    }

    /// For each file, runs of consecutive lines, each with the number of its first.
    pub fn describe(&self, profile: &Profile, sources: Option<&Sources>) -> Value {
        let Some(sources) = sources else {
            let text = "This page was made with --no-source.";
            return json!({"files": {}, "gaps": [facts::gap(&dwell_analysis::Gap::general(text))]});
        };
        let quote = |(&file, numbers): (&FileId, &BTreeSet<u32>)| {
            let mut runs = Vec::<(u32, Vec<String>)>::new();
            for &number in numbers {
                let Some(text) = sources.line(Some(file), number) else { break };
                let text = keep_start(&text.replace('\t', TAB), LINE_COLUMNS);
                match runs.last_mut() {
                    Some((first, lines)) if *first as usize + lines.len() == number as usize => {
                        lines.push(text)
                    }
                    _ => runs.push((number, vec![text])),
                }
            }
            (file.index().to_string(), json!(runs))
        };
        let gaps: Value = sources.gaps(profile).iter().map(facts::gap).collect();
        json!({"files": self.0.iter().map(quote).collect::<Value>(), "gaps": gaps})
    }
}
