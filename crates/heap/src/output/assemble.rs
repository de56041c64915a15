//! Builds the profile from the ledger's news, naming addresses and hiding the allocator's frames.

use dwell_binary::unwind::{Place, UNNAMED_CODE};
use dwell_profile::{
    Builder, Id, LocationId, MemorySnapshot, Metric, Note, Profile, Samples, StackId, State, Table, marker,
};
use dwell_record::{Extent, Namer, preload};
use rustc_hash::{FxHashMap, FxHashSet};

use super::history::History;
use super::{Totals, Update, frames};
use crate::oracle::Places;
use crate::{Options, ledger};

/// A function's code is stored once it has one part in this many of any metric.
const HOT_SHARE: u64 = 100;
/// How the names of functions start in allocators that a program can carry under names of their own.
const ALLOCATORS: [&str; 8] =
    ["_rjem_", "je_", "mi_", "_mi_", "tcmalloc::", "snmalloc::", "runtime.sysMap", "runtime.sysAlloc"];

pub struct Assembler {
    builder: Builder,
    namer: Namer,
    places: Places,
    exact: bool,
    allocator_frames: bool,
    labels: Vec<(String, String)>,
    /// What each of the oracle's places and each of the ledger's stacks has become, unless it is hidden.
    locations: Table<LocationId, Option<LocationId>>,
    stacks: Table<StackId, Option<StackId>>,
    extents: FxHashMap<LocationId, Extent>,
    stored: FxHashSet<Extent>,
    history: History,
    /// The notes of the last totals, which the next ones replace.
    passing_notes: Vec<Note>,
}

impl Assembler {
    pub fn new(options: &Options, places: Places) -> Self {
        let (locations, stacks, extents, stored, history, passing_notes) = Default::default();
        let (mut builder, namer) = (Builder::default(), Namer::new(options.setup.debuginfod.clone()));
        builder.state(State::default());
        let (exact, allocator_frames) = (options.sample.is_none(), options.allocator_frames);
        Self {
            builder,
            namer,
            places,
            exact,
            allocator_frames,
            labels: options.setup.labels.clone(),
            locations,
            stacks,
            extents,
            stored,
            history,
            passing_notes,
        }
    }

    /// Takes in an update, and hands back its totals.
    pub fn add(&mut self, update: Update) -> Option<Totals> {
        let places =
            std::mem::take(&mut *self.places.lock().expect("nothing panics while it holds the places"));
        places.into_iter().for_each(|place| self.add_place(place));
        for node in update.nodes {
            let parent = node.parent.and_then(|parent| self.stacks[parent]);
            let location = self.locations.get(node.location.index()).copied().flatten();
            self.stacks.push(location.map(|location| self.builder.stack(parent, location)).or(parent));
        }
        if let Some(snapshot) = update.snapshot {
            let live = self.holders(snapshot.live);
            self.history.add(MemorySnapshot { live, ..snapshot }, &mut self.builder);
        }
        update.totals
    }

    fn add_place(&mut self, mut place: Place) {
        if let Place::Marker(_, note) = &mut place
            && **note == *UNNAMED_CODE
        {
            *note = "Heap profiles do not name generated code, such as that of Java or JavaScript.".into();
        }
        if matches!(&place, Place::Code(binary, _) if preload::is_library(binary.name())) {
            self.locations.push(None);
            return;
        }
        let id = LocationId::new(self.builder.profile.locations.len());
        self.extents.extend(self.namer.add(place, &mut self.builder).map(|extent| (id, extent)));
        let Profile { locations, functions, .. } = &mut self.builder.profile;
        let frames = &mut locations[id].frames;
        let shown = frames.iter().rposition(|frame| {
            self.allocator_frames || !frames::is_allocator(&functions[frame.function].name)
        });
        self.locations.push(shown.map(|last| frames.truncate(last + 1)).map(|()| id));
    }

    fn stack(&mut self, stack: StackId) -> StackId {
        self.stacks[stack].unwrap_or_else(|| {
            let location = self.builder.named_location(marker::HIDDEN);
            self.builder.stack(None, location)
        })
    }

    fn holders(&mut self, live: Vec<(StackId, u64)>) -> Vec<(StackId, u64)> {
        live.into_iter().map(|(stack, bytes)| (self.stack(stack), bytes)).collect()
    }

    /// The profile with these totals.
    pub fn complete(&mut self, totals: Totals) -> &Profile {
        let Totals { run, processes, threads, mut samples, sizes, peak: (time, live), mut notes } = totals;
        samples.stacks_mut().iter_mut().for_each(|stack| *stack = self.stack(*stack));
        let live = self.holders(live);
        let memory = self.history.with_peak(time, live, &mut self.builder);
        let profile = &mut self.builder.profile;
        (profile.run, profile.processes, profile.threads) = (run, processes, threads);
        profile.processes.iter_mut().for_each(|process| process.set_labels(&self.labels));
        (profile.samples, profile.sizes, profile.memory) = (samples, sizes, memory);
        profile.metrics = ledger::metrics(self.exact).into_iter().collect();
        if profile.sizes.is_empty() {
            put_last_metric_first(profile);
        }
        notes.extend(
            private_allocator(profile).filter(|_| !notes.iter().any(|note| note.contains("not seen"))),
        );
        profile.notes.retain(|note| !self.passing_notes.contains(note));
        self.passing_notes = notes.into_iter().map(|text| Note { about: None, text }).collect();
        profile.notes.extend_from_slice(&self.passing_notes);
        self.store_hot_code();
        &self.builder.profile
    }

    fn store_hot_code(&mut self) {
        for metric in self.builder.profile.metrics.ids() {
            let profile = &self.builder.profile;
            let (values, mut sums) = (profile.samples.values(metric), FxHashMap::<Extent, u64>::default());
            for (sample, value) in profile.samples.iter().zip(values).filter(|(_, value)| **value > 0) {
                if let Some(&extent) = self.extents.get(&profile.stacks[sample.stack].location) {
                    *sums.entry(extent).or_default() += value;
                }
            }
            let least = sums.values().sum::<u64>() / HOT_SHARE;
            for (extent, _) in
                sums.into_iter().filter(|&(extent, sum)| sum >= least && self.stored.insert(extent))
            {
                let code = self.namer.code(extent, &mut self.builder);
                self.builder.profile.code.extend(code);
            }
        }
    }

    pub fn into_profile(self) -> Profile {
        // Freeing the debug data piece by piece would only delay the summary.
        std::mem::forget(self.namer);
        self.builder.profile
    }
}

/// The first metric is the one that views show, and without any allocation only the mappings have something.
fn put_last_metric_first(profile: &mut Profile) {
    let (old, last) = (&profile.samples, profile.metrics.len() - 1);
    let mut samples = Samples::new(last + 1);
    old.iter()
        .enumerate()
        .for_each(|(index, sample)| samples.push(sample, old.row(index).skip(last).chain(old.row(index))));
    profile.samples = samples;
    profile.metrics.rotate_right(1);
}

/// A note, if memory was mapped by an allocator that does not go by the name of `malloc`.
fn private_allocator(profile: &Profile) -> Option<String> {
    let mapped = profile.samples.iter().zip(profile.samples.values(profile.metric(Metric::MAPPED_BYTES)?));
    let frames =
        mapped.filter(|(_, bytes)| **bytes > 0).flat_map(|(sample, _)| profile.frames_of(sample.stack));
    let mut names = frames.map(|frame| &profile.functions[frame.function].name);
    let name = names.find(|name| ALLOCATORS.iter().any(|start| name.starts_with(start)))?;
    Some(format!(
        "The allocator around {name} was not seen. `--metric mapped-bytes` shows where it got its memory."
    ))
}
