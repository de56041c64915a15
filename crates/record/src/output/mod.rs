//! The thread that names addresses and writes the file, so that neither ever holds up sampling.

mod assemble;
mod file;
mod names;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use dwell_binary::unwind::Place;
use dwell_profile::file::Writer;
use dwell_profile::{Metric, Process, ProcessId, Profile, Run, StackId, StackNode, Thread, ThreadId};

use self::assemble::Assembler;
pub use self::file::{Pending, Rewriter};
pub use self::names::{Extent, Namer};
use crate::tracker::ledger::Row;
use crate::{Listener, Options, Setup};

/// What is new since the last batch. Places and nodes get the next ids of their tables.
#[derive(Default)]
pub struct Batch {
    pub places: Vec<Place>,
    pub nodes: Vec<StackNode>,
    pub processes: Vec<(ProcessId, Process)>,
    pub threads: Vec<(ThreadId, Thread)>,
    pub rows: Vec<(StackId, Row)>,
    /// Sentences about the recording as a whole.
    pub notes: Vec<String>,
    /// The facts so far. With them, the batch is written out.
    pub run: Option<Run>,
    /// The file, once it is to get its name. Renaming can wait for the disk.
    pub pending: Option<Pending>,
}

pub struct Output {
    batches: Sender<Batch>,
    thread: JoinHandle<(Profile, io::Result<()>)>,
    failed: Arc<AtomicBool>,
}

impl Output {
    /// Starts the thread. `origin` is the time that the profile calls 0.
    pub fn start(
        writer: Writer<impl Write + Send + 'static>,
        metrics: Vec<Metric>,
        options: &Options,
        origin: u64,
    ) -> io::Result<Self> {
        let ((batches, received), failed) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let alarm = failed.clone();
        let Options { setup: Setup { debuginfod, labels, .. }, listener, .. } = options.clone();
        let assembler = move || Assembler::new(metrics, debuginfod, labels, origin);
        let work = move || write_all(writer, assembler(), listener, &received, &alarm);
        let thread = Namer::thread().spawn(work)?;
        Ok(Self { batches, thread, failed })
    }

    pub fn send(&self, batch: Batch) {
        self.batches.send(batch).expect("the output thread runs until `finish`");
    }

    /// Whether the file can take no more.
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Completes the file. The profile has one sample for each stack, thread and state, without times.
    pub fn finish(self) -> (Profile, io::Result<()>) {
        drop(self.batches);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn write_all(
    mut writer: Writer<impl Write>,
    mut assembler: Assembler,
    listener: Option<Listener>,
    batches: &Receiver<Batch>,
    failed: &AtomicBool,
) -> (Profile, io::Result<()>) {
    let mut outcome = Ok(());
    for mut batch in batches {
        outcome = outcome.and_then(|()| batch.pending.take().map_or(Ok(()), Pending::commit));
        if let Some(samples) = assembler.add(batch) {
            outcome = outcome.and_then(|()| writer.append(assembler.profile(), &samples));
            failed.store(outcome.is_err(), Ordering::Relaxed);
            listener.iter().for_each(|listen| listen(assembler.profile(), &samples));
        }
    }
    let profile = assembler.into_profile();
    let outcome = outcome.and_then(|()| writer.finish(&profile, &dwell_profile::Samples::default()));
    (profile, outcome)
}
