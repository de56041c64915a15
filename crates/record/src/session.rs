//! One recording from start to end.

use std::io;

use dwell_profile::file::Writer;
use dwell_profile::{Metric, Profile, Run, Unit};

use crate::clock::{self, MILLISECOND, SECOND};
use crate::output::{Batch, Output, Pending};
use crate::procfs::{self, Task};
use crate::samplers::Samplers;
use crate::target::managed::{self, Litter};
use crate::tracker::{Binaries, Tracker, Watcher};
use crate::{Error, Notice, Options, Program, Progress, Recording, Window};

/// New addresses go to be named this often, so that little is left to do when the program exits.
const BATCH_GAP: u64 = 15 * MILLISECOND;
/// The books are settled and written this often. The first times come sooner, for the same reason.
const FLUSH_GAP: u64 = 500 * MILLISECOND;
const FIRST_FLUSH: u64 = 100 * MILLISECOND;
/// Waiting threads are looked at this often, even where running ones are sampled less.
const WAIT_FREQUENCY: u32 = 997;

/// With more threads than this, dwell goes before them.
const CROWD: usize = 32;

/// Records a program. This takes over the process's signals, and must be called before it has threads.
pub fn record(options: &Options, progress: &mut dyn FnMut(Progress)) -> Result<Recording, Error> {
    let mut program = Program::new(&options.subject)?;
    let mut session = Session::start(options, &mut program)?;
    session.run(&mut program, options.window, progress);
    let outcome = session.finish(&program);
    Ok(program.conclude(outcome, progress))
}

/// Has this thread alone go first, where that is allowed. Among thousands of busy threads, its fair share of
/// the CPUs would not empty the samplers' buffers. Among a few, it would push aside those that it looks at.
fn outrank_program() {
    const HIGHEST: i32 = -20;
    // SAFETY: it takes no pointers.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, HIGHEST) };
}

struct Session {
    samplers: Samplers,
    tracker: Tracker,
    watcher: Watcher,
    output: Output,
    run: Run,
    origin: u64,
    /// When sampling last began, unless it is paused. Earlier stretches are in `run.duration`.
    sampling_since: Option<u64>,
    /// Sampling was never paused.
    unbroken: bool,
    /// A JVM has been found, and the user told how it could give better stacks.
    advised: bool,
    /// There has been a crowd of threads.
    crowded: bool,
}

impl Session {
    fn start(options: &Options, program: &mut Program) -> Result<Self, Error> {
        let (setup, paused) = (&options.setup, options.window.starts_paused());
        let unwritable = |error| setup.unwritable(error);
        // The program has its own copy of this by now.
        nix::sys::prctl::set_timerslack(1)?;
        procfs::make_room_for_probes();
        let pending = Pending::create(&setup.output).map_err(unwritable)?;
        let writer = pending.writer().and_then(Writer::new).map_err(unwritable)?;
        let mut samplers = Samplers::start(options, program.pid, program.path.as_deref())?;
        let (source, frequency) = (samplers.main().source(), samplers.main().frequency());
        let period = SECOND / u64::from(options.frequency.unwrap_or(frequency.max(WAIT_FREQUENCY)));
        let mut tracker = Tracker::new(
            Binaries::new(setup.debug.clone(), program.is_launched()),
            Litter::new(program.is_launched()),
            source,
            period,
            paused,
        );
        let (tasks, origin) = (procfs::family(program.pid), clock::now());
        tasks.into_iter().for_each(|task| tracker.discover(task, origin, false));
        let output = Output::start(writer, metrics(options), options, origin).map_err(unwritable)?;
        program.release(samplers.main().environment())?;
        tracker.rename_process(program.pid);
        samplers.set_paused(paused);
        output.send(Batch { pending: Some(pending), ..Batch::default() });
        let run = Run { frequency, timed: true, ..program.describe(source.name()) };
        let (sampling_since, watcher) = ((!paused).then_some(origin), Watcher::default());
        let mut session = Self {
            samplers,
            tracker,
            watcher,
            output,
            run,
            origin,
            sampling_since,
            unbroken: !paused,

            advised: false,
            crowded: false,
        };
        session.flush();
        Ok(session)
    }

    fn run(&mut self, program: &mut Program, window: Window, progress: &mut dyn FnMut(Progress)) {
        let (opening, closing) = window.times(self.origin);
        let (mut resume_at, stop_at) = (opening.unwrap_or(u64::MAX), closing.unwrap_or(u64::MAX));
        let (mut batch_due, mut flush_due, mut has_exited) = (0, self.origin + FIRST_FLUSH, false);
        loop {
            let due = self.watcher.due.min(resume_at).min(stop_at);
            let notice = program.listen(due.saturating_sub(clock::now()).min(self.samplers.patience()));
            self.drain();
            match notice {
                Some(Notice::Resume) => self.set_paused(false),
                Some(Notice::Pause) => self.set_paused(true),
                Some(Notice::Stop) => return,
                Some(Notice::Child) | None => {}
            }
            let now = clock::now();
            if notice == Some(Notice::Child) || now >= batch_due {
                program.reap(|pid| {
                    self.drain();
                    self.tracker.look(pid, &mut self.samplers);
                });
                if self.tracker.has_new_places() {
                    self.output.send(self.tracker.take_batch());
                }
                batch_due = now + BATCH_GAP;
            }
            if now >= self.watcher.due {
                self.watcher.tick(&mut self.tracker, &mut self.samplers);
            }
            if now >= resume_at {
                self.set_paused(false);
                resume_at = u64::MAX;
            }
            if now >= flush_due {
                // The samples must be in for all the CPU time that the last looks have shown.
                self.drain();
                self.tracker.settle(false);
                self.flush();
                flush_due = now + FLUSH_GAP.min(now - self.origin);
                let (duration, samples, threads) =
                    (self.duration(), self.tracker.samples, self.tracker.live_threads().count());
                progress(Progress::Status {
                    duration,
                    samples,
                    threads,
                    paused: self.sampling_since.is_none(),
                });
            }
            let none_alive = self.tracker.live_threads().next().is_none();
            // Not every sampler has announced the processes that outlive the program.
            if program.exit.is_some() && (!std::mem::replace(&mut has_exited, true) || none_alive) {
                program.orphans().for_each(|task| self.tracker.discover(task, now, true));
            }
            let over = if program.is_launched() { program.is_over(progress) } else { none_alive };
            if over || now >= stop_at || self.output.has_failed() {
                return;
            }
        }
    }

    /// Hands the tracker all that happened before now.
    fn drain(&mut self) {
        let (events, lost) = self.samplers.take();
        for event in events {
            self.tracker.apply(event);
            self.samplers.keep_up();
        }
        if !self.crowded && self.tracker.live_threads().nth(CROWD).is_some() {
            self.crowded = true;
            outrank_program();
        }
        if lost > 0 {
            self.run.lost += lost;
            self.tracker.missed_events();
        }
    }

    fn duration(&self) -> u64 {
        self.run.duration + self.sampling_since.map_or(0, |since| clock::now() - since)
    }

    fn set_paused(&mut self, paused: bool) {
        if paused == self.sampling_since.is_none() {
            return;
        }
        self.samplers.set_paused(paused);
        self.watcher.sweep(&mut self.tracker, &mut self.samplers);
        (self.run.duration, self.sampling_since) = (self.duration(), (!paused).then(clock::now));
        self.tracker.set_paused(paused);
        (self.unbroken, self.watcher.due) = (false, 0);
    }

    fn flush(&mut self) {
        let mut batch = self.tracker.take_batch();
        if let Some(pid) = self.tracker.jvm().filter(|_| !self.advised) {
            self.advised = true;
            batch.notes.extend(managed::java_advice(pid));
        }
        batch.run = Some(Run { duration: self.duration(), ..self.run.clone() });
        self.output.send(batch);
    }

    fn finish(mut self, program: &Program) -> (Profile, io::Result<()>) {
        self.drain();
        self.watcher.sweep(&mut self.tracker, &mut self.samplers);
        self.tracker.settle(true);
        if self.unbroken && program.exit.is_some() {
            self.tracker.reconcile(program.reaped_cpu(), clock::now());
        }
        let outlived = self.tracker.live_threads().next().filter(|_| program.exit.is_some());
        let outlived = outlived.map(|Task { pid, .. }| {
            format!("Process {pid} outlived the program; `dwell record -p {pid}` records the rest.")
        });
        let notes = outlived.into_iter().chain(self.samplers.main().note()).collect();
        self.output.send(Batch { notes, ..Batch::default() });
        self.run.exit = program.exit;
        self.flush();
        drop(self.samplers);
        self.output.finish()
    }
}

fn metrics(options: &Options) -> Vec<Metric> {
    let clocks = [Metric::WALL, Metric::CPU].map(|name| Metric::sampled(name, Unit::Nanoseconds));
    clocks
        .into_iter()
        .chain(options.counters.iter().map(|counter| Metric::sampled(&counter.name, Unit::Count)))
        .collect()
}
