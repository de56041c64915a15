//! The thread that names addresses and writes the file.
//!
//! What was live at the peak or at the end can change to the last moment, so the file is not appended to. It
//! is written afresh and renamed into place, which also keeps it small however long the program runs.

mod assemble;
mod frames;
mod history;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use dwell_profile::{
    MemorySnapshot, Process, ProcessId, Profile, Run, Samples, SizeClass, StackId, StackNode, Table, Thread,
    ThreadId,
};
use dwell_record::{Namer, Pending};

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
    /// Starts the thread. No totals may be sent before `pending` is committed.
    pub fn start(options: &Options, pending: &Pending, places: Places) -> io::Result<Self> {
        let (updates, received) = mpsc::channel();
        let (options, stream) = (options.clone(), pending.writer()?);
        let work = move || write_all(Assembler::new(&options, places), &received, &options.output, stream);
        let thread = std::thread::Builder::new()
            .name("dwell-output".into())
            .stack_size(Namer::STACK_BYTES)
            .spawn(work)?;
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
    path: &Path,
    stream: impl Write,
) -> (Profile, io::Result<()>) {
    let (mut file, mut outcome): (Option<PathBuf>, _) = (None, None);
    while let Ok(first) = updates.recv() {
        let all = [first].into_iter().chain(updates.try_iter());
        let Some(totals) = all.fold(None, |newest, update| assembler.add(update).or(newest)) else {
            continue;
        };
        let profile = assembler.complete(totals);
        file = file.or_else(|| path.canonicalize().ok().filter(|path| path.is_file()));
        outcome = file.as_ref().map(|path| replace(path, profile));
    }
    let profile = assembler.into_profile();
    // A pipe or device gets only the last.
    let outcome = outcome.unwrap_or_else(|| dwell_profile::file::write(&profile, stream));
    (profile, outcome)
}

fn replace(path: &Path, profile: &Profile) -> io::Result<()> {
    let fresh = tempfile::Builder::new()
        .prefix(".dwell-")
        .make_in(path.parent().unwrap_or(path), |path| File::create_new(path))?;
    dwell_profile::file::write(profile, BufWriter::new(fresh.as_file()))?;
    Ok(fresh.into_temp_path().persist(path)?)
}
