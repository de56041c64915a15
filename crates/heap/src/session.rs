//! One recording from start to end.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;

use dwell_profile::{MemorySnapshot, Run, last_component};
use dwell_record::clock::{self, MICROSECOND, MILLISECOND, SECOND};
use dwell_record::{Binaries, Error, Invocation, Notice, Program, Progress, Recording, Rewriter};
use dwell_runtime::heap::{LANES, Segment};

use crate::census::{Census, Sizes};
use crate::ledger::{Ledger, Row};
use crate::oracle::{Oracle, Places};
use crate::output::{Output, Totals, Update};
use crate::{Options, system};

/// A round starts this long after one that found events, and up to the second time after one that did not.
/// The pool has room for what a thread can send in between.
const ROUND_GAPS: (u64, u64) = (MILLISECOND, 4 * MILLISECOND);
/// Samples at least this many bytes apart come so seldom that rounds can be this many times as far apart.
const SPARSE_INTERVAL: u64 = 16 << 10;
const SPARSE_STRETCH: u64 = 8;
/// Snapshots are this far apart, or this part of the time so far, or this many times what the last one took.
const SNAPSHOT_GAP: u64 = 2 * MILLISECOND;
const SNAPSHOTS_PER_RUN: u64 = 100;
const SNAPSHOT_THRIFT: u64 = 20;
/// The file is first written after this time, and then every second, unless it has so many rows to write.
const FIRST_WRITE: u64 = 250 * MILLISECOND;
const GAP_PER_ROW: u64 = 5 * MICROSECOND;
/// Resident memory that `malloc` does not explain is pointed out from this size, if it is most of it.
const NOTABLE_BYTES: u64 = 32 << 20;

/// Records a program. This takes over the process's signals, and must be called before it has threads.
pub fn record(options: &Options, progress: &mut dyn FnMut(Progress)) -> Result<Recording, Error> {
    let mut program = Program::launch(Invocation::of(&options.command))?;
    let mut session = Session::start(options, &mut program)?;
    session.run(&mut program, progress);
    let outcome = session.finish(&program);
    Ok(program.conclude(outcome, progress))
}

struct Session {
    segment: &'static Segment,
    ledger: Ledger,
    census: Census,
    output: Output,
    run: Run,
    origin: u64,
    /// The most anonymous memory that was seen resident.
    most_anonymous: Option<u64>,
}

impl Session {
    fn start(options: &Options, program: &mut Program) -> Result<Self, Error> {
        let setup = &options.setup;
        let file = Rewriter::create(&setup.output).map_err(|error| setup.unwritable(error))?;
        let unusable = |error: std::io::Error| Error::Sampler("heap", error.to_string());
        let (segment, environment) = system::segment(options.sample.unwrap_or(0)).map_err(unusable)?;
        let (places, (obituaries, ended)) = (Places::default(), mpsc::channel());
        let oracle = Oracle::new(segment, Binaries::new(setup.debug.clone(), true), places.clone(), ended);
        std::thread::Builder::new().name("dwell-oracle".into()).spawn(|| oracle.serve()).map_err(unusable)?;
        let output = Output::start(options, file, places).map_err(unusable)?;
        let (run, origin) = (Run { timed: true, ..program.describe("heap") }, clock::now());
        program.release_with_only(&environment)?;
        let (ledger, census) = (Ledger::new(segment, obituaries), Census::default());
        let mut session = Self { segment, ledger, census, output, run, origin, most_anonymous: None };
        session.write(false);
        Ok(session)
    }

    fn now(&self) -> u64 {
        clock::now() - self.origin
    }

    fn run(&mut self, program: &mut Program, progress: &mut dyn FnMut(Progress)) {
        let (mut gap, mut round_due, mut snapshot_due, mut write_due) = (ROUND_GAPS.0, 0u64, 0, FIRST_WRITE);
        let stretch = if self.segment.interval >= SPARSE_INTERVAL { SPARSE_STRETCH } else { 1 };
        while !self.segment.finished.load(Relaxed) && !self.ledger.overwritten && !program.is_over(progress) {
            match program.listen(round_due.saturating_sub(self.now())) {
                Some(Notice::Child) => program.reap(|_| {}),
                Some(Notice::Pause) => progress(Progress::CannotPause),
                Some(Notice::Stop) => return,
                Some(Notice::Resume) | None => {}
            }
            let now = self.now();
            gap = if self.ledger.round(now) { ROUND_GAPS.0 } else { ROUND_GAPS.1.min(2 * gap) };
            round_due = now + gap * stretch;
            if now >= snapshot_due {
                let began = self.now();
                self.snapshot(program);
                let gap =
                    SNAPSHOT_GAP.max(now / SNAPSHOTS_PER_RUN).max(SNAPSHOT_THRIFT * (self.now() - began));
                snapshot_due = now + gap.min(SECOND.max(2 * (self.now() - began)));
            }
            if now >= write_due {
                self.ledger.rename();
                self.write(false);
                write_due = now + SECOND.min(now).max(self.ledger.accounts.rows() as u64 * GAP_PER_ROW);
            }
        }
    }

    fn snapshot(&mut self, program: &Program) {
        let Some(Sizes { resident, anonymous, .. }) = self.census.take(program, &mut self.ledger) else {
            return;
        };
        self.most_anonymous = self.most_anonymous.max(Some(anonymous));
        let accounts = &mut self.ledger.accounts;
        let (time, mapped, live) =
            (accounts.heap.now, accounts.mapped.total, accounts.heap.holders(Row::held));
        let snapshot = Some(MemorySnapshot { time, resident, mapped, live });
        self.output.send(Update { nodes: std::mem::take(&mut accounts.new_nodes), snapshot, totals: None });
    }

    fn write(&mut self, last: bool) {
        let (run, notes) = (Run { duration: self.now(), ..self.run.clone() }, self.notes(last));
        let Ledger { accounts, processes, threads, .. } = &mut self.ledger;
        let heap = &accounts.heap;
        let totals = Totals {
            run,
            processes: processes.clone(),
            threads: threads.clone(),
            samples: accounts.samples(),
            sizes: accounts.sizes(),
            peak: (heap.peak_time, heap.holders(|row| heap.at_peak(row))),
            notes,
        };
        self.output.send(Update {
            nodes: std::mem::take(&mut accounts.new_nodes),
            snapshot: None,
            totals: Some(totals),
        });
    }

    /// What the figures leave out.
    fn notes(&self, last: bool) -> Vec<String> {
        let Self { segment, ledger, .. } = self;
        let mut unseen: Vec<_> = self.census.unseen.iter().map(String::as_str).collect();
        if last && unseen.is_empty() && segment.processes.load(Relaxed) == 0 {
            unseen.push(last_component(&self.run.command[0]));
        }
        let (bypassed, anonymous) = (segment.bypassing.load(Relaxed) > 0, self.most_anonymous.unwrap_or(0));
        let unexplained = anonymous.saturating_sub(ledger.accounts.heap.peak);
        let mostly_unexplained = unexplained > NOTABLE_BYTES.max(anonymous / 3 * 2);
        let running = ledger.followed().next().map_or(0, |it| it.pid);
        let notes = [
            (!unseen.is_empty(), format!(
                "The allocator of {} was not seen, as happens with a static, Go or setuid program. Only its mapped and resident sizes are known; link it dynamically for more.",
                unseen.join(", "),
            )),
            (bypassed, "An allocator that is linked into the program was not seen. `--metric mapped-bytes` shows where it got its memory; link it as a shared library for more.".to_owned()),
            (mostly_unexplained && unseen.is_empty() && !bypassed,
             "Most resident memory is not in malloc's blocks. If the program has an allocator of its own, that was not seen: try `--metric mapped-bytes`.".to_owned()),
            (segment.strays.load(Relaxed), format!("Some threads were not followed: they ran in another pid namespace, or more than {LANES} ran at once.")),
            (ledger.overwritten, "The recording ended early, because the program overwrote dwell's memory.".to_owned()),
            (segment.finished.load(Relaxed), "The recording ended early, because the program had to wait too long for dwell.".to_owned()),
            (running != 0, format!("Process {running} was still running, so leaked-bytes includes all that it held.")),
        ];
        notes.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }

    fn finish(mut self, program: &Program) -> (dwell_profile::Profile, std::io::Result<()>) {
        if !self.ledger.overwritten {
            self.ledger.round(self.now());
        }
        if self.most_anonymous.is_none() {
            let resident = program.most_resident;
            let snapshot = Some(MemorySnapshot { time: self.now(), resident, mapped: 0, live: Vec::new() });
            self.output.send(Update { nodes: Vec::new(), snapshot, totals: None });
        }
        self.run.exit = program.exit;
        self.write(true);
        self.segment.finished.store(true, Relaxed);
        self.output.finish()
    }
}
