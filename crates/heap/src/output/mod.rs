//! The thread that names addresses and writes the file.
//!
//! What was live at the peak or at the end can change to the last moment, so the file is not appended to. It
//! is written afresh and renamed into place, which also keeps it small however long the program runs.

mod assemble;
mod frames;
mod history;

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use dwell_profile::{
    MemorySnapshot, Process, ProcessId, Profile, Run, Samples, SizeClass, StackId, StackNode, Table, Thread,
    ThreadId,
};
use dwell_record::{Namer, Rewriter};

use self::assemble::Assembler;
use crate::Options;
use crate::oracle::Places;

/// News from the ledger. Its stacks are numbered in the order of `nodes`, and still have allocator frames.
pub struct Update {
    pub nodes: Vec<StackNode>,
    pub snapshot: Option<MemorySnapshot>,
    /// With these, the file is written.
    pub totals: Option<Totals>,
}

/// The whole recording so far.
pub struct Totals {
    pub run: Run,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub samples: Samples,
    pub sizes: Vec<SizeClass>,
    /// When the heap was largest, and who held it.
    pub peak: (u64, Vec<(StackId, u64)>),
    pub notes: Vec<String>,
}

pub struct Output {
    updates: Sender<Update>,
    thread: JoinHandle<(Profile, io::Result<()>)>,
}

impl Output {
    /// Starts the thread. The first totals move an earlier recording aside.
    pub fn start(options: &Options, file: Rewriter, places: Places) -> io::Result<Self> {
        let ((updates, received), options) = (mpsc::channel(), options.clone());
        let thread =
            Namer::thread().spawn(move || write_all(Assembler::new(&options, places), &received, file))?;
        Ok(Self { updates, thread })
    }

    pub fn send(&self, update: Update) {
        self.updates.send(update).expect("the output thread runs until `finish`");
    }

    /// Waits until the last totals are written.
    pub fn finish(self) -> (Profile, io::Result<()>) {
        drop(self.updates);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn write_all(
    mut assembler: Assembler,
    updates: &Receiver<Update>,
    mut file: Rewriter,
) -> (Profile, io::Result<()>) {
    let mut outcome = None;
    while let Ok(first) = updates.recv() {
        let all = [first].into_iter().chain(updates.try_iter());
        if let Some(totals) = all.fold(None, |newest, update| assembler.add(update).or(newest)) {
            let profile = assembler.complete(totals);
            outcome = file.can_be_rewritten().then(|| file.save(profile));
        }
    }
    let profile = assembler.into_profile();
    // A pipe or device gets only the last version, and nothing is written for a program that never started.
    let is_due = outcome.is_none() && !profile.metrics.is_empty();
    let outcome = if is_due || matches!(outcome, Some(Err(_))) { file.finish(&profile) } else { Ok(()) };
    (profile, outcome)
}
