//! Follows the slots of the board, and reads and frees each once its owner is done with it.

use std::collections::BTreeMap;
use std::io;

use dwell_profile::{Note, Process, ProcessId, Profile, Thread, ThreadId};
use dwell_record::Setup;
use dwell_translate::board::{Board, Label, Slot};
use dwell_translate::tally::Snapshot;
use rustc_hash::FxHashMap;

use crate::metrics::Metrics;
use crate::places::Places;
use crate::program::Program;
use crate::reader::Reader;
use crate::sums::Sums;

/// Every thread has a row for each instruction that it ran. Past this many, threads of one name share theirs.
const SEPARATE_ROWS: usize = 1_000_000;

pub struct Harvest<'b> {
    board: &'b Board,
    setup: &'b Setup,
    metrics: Metrics,
    places: Places,
    /// The sums of the threads that have ended.
    sums: Sums,
    last_slot: Option<Slot>,
    /// The slots that have been claimed and not announced.
    unready: Vec<Slot>,
    programs: BTreeMap<Slot, Program>,
    /// The threads that have not been read for good, with their entries in the profile once they have any.
    threads: BTreeMap<Slot, (Label, Option<ThreadId>)>,
    /// By their definitions and pid or, for those that share rows, by name.
    processes: FxHashMap<(Option<Slot>, u32, String), ProcessId>,
    shared_threads: FxHashMap<(ProcessId, String), ThreadId>,
}

impl<'b> Harvest<'b> {
    pub fn new(board: &'b Board, metrics: Metrics, setup: &'b Setup) -> Self {
        let places = Places::new(metrics, setup.debug.clone(), setup.debuginfod.clone());
        let (sums, last_slot, unready, programs, threads, processes, shared_threads) = Default::default();
        Self {
            board,
            setup,
            metrics,
            places,
            sums,
            last_slot,
            unready,
            programs,
            threads,
            processes,
            shared_threads,
        }
    }

    pub fn profile(&mut self) -> &mut Profile {
        &mut self.places.builder.profile
    }

    /// Takes in what is new, and what has ended.
    pub fn poll(&mut self) -> io::Result<()> {
        // A program that has ended by now has announced all of its threads, so they are found below.
        let ended_programs = self.ended(self.programs.keys())?;
        self.discover()?;
        let ended_threads = self.ended(self.threads.keys())?;
        let mut sums = std::mem::take(&mut self.sums);
        for slot in ended_threads {
            self.read(slot, &mut sums)?;
            let (label, _) = self.threads.remove(&slot).expect("it has just been read");
            self.board.discard(slot);
            // Thousands of processes can have ended since the last poll, and each has its own definitions.
            if !self.has_threads(label.definitions) {
                self.programs.entry(label.definitions).and_modify(Program::unload);
            }
        }
        self.sums = sums;
        for (label, _) in self.threads.values() {
            if let Some(program) = self.programs.get_mut(&label.definitions) {
                program.update(self.board, &mut self.places)?;
            }
        }
        for slot in ended_programs {
            if !self.has_threads(slot) {
                self.programs.remove(&slot);
                self.board.discard(slot);
            }
        }
        Ok(())
    }

    /// Brings the profile up to date, with the threads that still run as they are now.
    pub fn checkpoint(&mut self) -> io::Result<()> {
        let sums = self.with_running_threads(self.sums.clone())?;
        sums.put_into(&mut self.places, self.metrics);
        Ok(())
    }

    /// Completes the profile.
    pub fn finish(mut self) -> io::Result<Profile> {
        self.poll()?;
        let ended = std::mem::take(&mut self.sums);
        let sums = self.with_running_threads(ended)?;
        sums.put_into(&mut self.places, self.metrics);
        sums.store_hot_code(&mut self.places);
        if !self.shared_threads.is_empty() {
            let text =
                "There were so many threads that the later ones are merged by name, under the id 0.".into();
            self.profile().notes.push(Note { about: None, text });
        }
        let profile = std::mem::take(self.profile());
        // Freeing the tables and the debug data piece by piece would only delay the summary.
        std::mem::forget((self, sums));
        Ok(profile)
    }

    fn has_threads(&self, program: Slot) -> bool {
        self.threads.values().any(|(label, _)| label.definitions == program)
    }

    fn ended<'s>(&self, slots: impl Iterator<Item = &'s Slot>) -> io::Result<Vec<Slot>> {
        slots
            .filter_map(|&slot| {
                self.board.is_in_use(slot).map(|in_use| (!in_use).then_some(slot)).transpose()
            })
            .collect()
    }

    fn discover(&mut self) -> io::Result<()> {
        for slot in self.board.slots_after(self.last_slot) {
            self.unready.push(slot);
            self.last_slot = Some(slot);
        }
        // Newest first: a thread is announced after its program, so that is then seen too.
        for slot in std::mem::take(&mut self.unready).into_iter().rev() {
            match self.board.label(slot)? {
                Some(label) if label.definitions == slot => {
                    _ = self.programs.insert(slot, Program::new(slot, label))
                }
                Some(label) => _ = self.threads.insert(slot, (label, None)),
                None => self.unready.insert(0, slot),
            }
        }
        Ok(())
    }

    fn with_running_threads(&mut self, mut sums: Sums) -> io::Result<Sums> {
        self.threads
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|slot| self.read(slot, &mut sums))?;
        Ok(sums)
    }

    fn read(&mut self, slot: Slot, sums: &mut Sums) -> io::Result<()> {
        let (first_label, known) = self.threads[&slot];
        let label = self.board.label(slot)?.unwrap_or(first_label);
        let overwritten = || io::Error::other("the program has overwritten them");
        let owner = self.programs.get(&label.definitions).ok_or_else(overwritten)?.label;
        let thread = known.unwrap_or_else(|| self.add_thread(&owner, &label, sums.rows() < SEPARATE_ROWS));
        self.threads.insert(slot, (label, Some(thread)));
        let entry = &mut self.profile().threads[thread];
        if entry.tid != 0 {
            entry.name = label.name().into_owned();
        }
        let program = self.programs.get_mut(&label.definitions).ok_or_else(overwritten)?;
        program.update(self.board, &mut self.places)?;
        let books = Snapshot::new(self.board, slot, program.lengths())?;
        Reader { books: &books, program, thread, places: &mut self.places, sums }.read();
        Ok(())
    }

    fn add_thread(&mut self, program: &Label, thread: &Label, is_separate: bool) -> ThreadId {
        let (profile, name) = (&mut self.places.builder.profile, thread.name().into_owned());
        let (slot, pid) = if is_separate { (Some(program.definitions), thread.pid) } else { (None, 0) };
        let process = *self.processes.entry((slot, pid, program.name().into_owned())).or_insert_with_key(
            |(.., name)| {
                let mut process = Process { pid, name: name.clone(), labels: Vec::new() };
                process.set_labels(&self.setup.labels);
                profile.processes.push(process)
            },
        );
        if is_separate {
            return profile.threads.push(Thread { process, tid: thread.tid, name });
        }
        let add =
            |(_, name): &(_, String)| profile.threads.push(Thread { process, tid: 0, name: name.clone() });
        *self.shared_threads.entry((process, name)).or_insert_with_key(add)
    }
}
