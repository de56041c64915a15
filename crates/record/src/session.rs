//! One recording from start to end.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use dwell_profile::file::Writer;
use dwell_profile::{Exit, Metric, Profile, Run, Unit};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;

use crate::clock::{self, MILLISECOND, SECOND};
use crate::output::{Batch, Output, Pending};
use crate::procfs::{self, Task};
use crate::samplers::{Event, Samplers};
use crate::target::managed::{self, Litter};
use crate::target::program::Program;
use crate::tracker::{Binaries, Tracker, Watcher};
use crate::{Error, Options};

/// New addresses go to be named this often, so that little is left to do when the program exits.
const BATCH_GAP: u64 = 15 * MILLISECOND;
/// The books are settled and written this often. The first times come sooner, for the same reason.
const FLUSH_GAP: u64 = 500 * MILLISECOND;
const FIRST_FLUSH: u64 = 100 * MILLISECOND;
/// Waiting threads are looked at this often, even where running ones are sampled less.
const WAIT_FREQUENCY: u32 = 997;
/// Processes that outlive the program are recorded until they use under 2% of a core for this long.
const QUIET_FOR: u64 = 250 * MILLISECOND;

/// The result of a recording.
pub struct Recording {
    /// The profile, with one untimed sample for each stack, thread and state. The file has them all.
    pub profile: Profile,
    /// How a launched program ended.
    pub exit: Option<Exit>,
    /// Whether the file is complete. If not, it holds what came before the error.
    pub written: io::Result<()>,
}

/// What the user may want to know while a recording runs.
pub enum Progress {
    /// The totals so far, twice a second.
    Status {
        /// Nanoseconds recorded.
        duration: u64,
        /// Samples of running threads.
        samples: u64,
        /// Threads alive.
        threads: usize,
        /// Sampling is off.
        paused: bool,
    },
    /// The program has exited, and processes that it started are still busy.
    Lingering,
    /// The recording is over, and dwell waits for the program to exit.
    Stopped,
}

/// Records a program. This takes over the process's signals, and must be called before it has threads.
pub fn record(options: &Options, progress: &mut dyn FnMut(Progress)) -> Result<Recording, Error> {
    let mut program = Program::new(&options.subject)?;
    let mut session = Session::start(options, &mut program)?;
    session.run(&mut program, options, progress);
    let (mut profile, written) = session.finish(&program);
    if program.is_awaited() {
        progress(Progress::Stopped);
        program.wait();
        profile.run.exit = program.exit;
    }
    Ok(Recording { profile, exit: program.exit, written })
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
    /// Events that are too recent for all their causes to have arrived from the other CPUs.
    events: Vec<Event>,
    /// A JVM has been found, and the user told how it could give better stacks.
    advised: bool,
}

impl Session {
    fn start(options: &Options, program: &mut Program) -> Result<Self, Error> {
        let unwritable = |error| Error::Output(options.output.clone(), error);
        // The program has its own copies of these by now.
        nix::sys::prctl::set_timerslack(1)?;
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);

        let pending = Pending::create(&options.output).map_err(unwritable)?;
        let writer = pending.writer().and_then(Writer::new).map_err(unwritable)?;
        let mut samplers = Samplers::start(options, program.pid, program.path.as_deref())?;
        let (source, frequency) = (samplers.main().source(), samplers.main().frequency());
        let paused = options.paused || options.delay.is_some();
        let period = SECOND / u64::from(options.frequency.unwrap_or(frequency.max(WAIT_FREQUENCY)));
        let mut tracker = Tracker::new(
            Binaries::new(options.debug.clone(), program.is_launched()),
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
        pending.commit().map_err(unwritable)?;
        let run = Run {
            command: program.command.clone(),
            host: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
            sampler: source.name().to_owned(),
            frequency,
            started: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64),
            timed: true,
            ..Run::default()
        };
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
            events: Vec::new(),
            advised: false,
        };
        session.flush();
        Ok(session)
    }

    fn run(&mut self, program: &mut Program, options: &Options, progress: &mut dyn FnMut(Progress)) {
        let start = self.origin.saturating_add(options.delay.unwrap_or(0));
        let mut resume_at = options.delay.filter(|_| !options.paused).map_or(u64::MAX, |_| start);
        let stop_at = options.duration.map_or(u64::MAX, |duration| start.saturating_add(duration));
        let (mut batch_due, mut flush_due) = (0, self.origin + FIRST_FLUSH);
        let mut lingering = Lingering::default();
        loop {
            let due = self.watcher.due.min(resume_at).min(stop_at);
            let signal = program.signals.wait(due.saturating_sub(clock::now()));
            self.drain();
            match signal {
                Some(Signal::SIGUSR1) => self.set_paused(false),
                Some(Signal::SIGUSR2) => self.set_paused(true),
                Some(Signal::SIGCHLD) | None => {}
                Some(signal) if program.is_awaited() => program.relay(signal),
                Some(_) => return,
            }
            let now = clock::now();
            if signal == Some(Signal::SIGCHLD) || now >= batch_due {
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
            let over = match program.is_launched() {
                true => program.exit.is_some() && lingering.is_over(self, program, now, progress),
                false => self.tracker.live_threads().next().is_none(),
            };
            if over || now >= stop_at || self.output.has_failed() {
                return;
            }
        }
    }

    /// Hands the tracker all that happened before now.
    fn drain(&mut self) {
        let horizon = clock::now();
        self.run.lost += self.samplers.each().map(|sampler| sampler.drain(&mut self.events)).sum::<u64>();
        self.events.sort_by_key(|event| event.time);
        let ripe = self.events.partition_point(|event| event.time <= horizon);
        self.events.drain(..ripe).for_each(|event| self.tracker.apply(event));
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

/// Decides how long to go on after the program itself has exited.
#[derive(Default)]
struct Lingering {
    /// The time and the CPU clocks at the last check.
    checked: Option<(u64, u64)>,
    announced: bool,
}

impl Lingering {
    fn is_over(
        &mut self,
        session: &mut Session,
        program: &Program,
        now: u64,
        progress: &mut dyn FnMut(Progress),
    ) -> bool {
        let none_alive = |session: &Session| session.tracker.live_threads().next().is_none();
        if self.checked.is_none() || none_alive(session) {
            program.orphans().for_each(|task| session.tracker.discover(task, now, true));
            session.watcher.sweep(&mut session.tracker, &mut session.samplers);
        }
        // In a double fork the last child may not have announced itself yet, but its parent is still there.
        if none_alive(session) && program.orphans().next().is_none() {
            return true;
        }
        let cpu = session.tracker.live_cpu();
        let (time, before) = *self.checked.get_or_insert((now, cpu));
        if now < time + QUIET_FOR {
            return false;
        }
        self.checked = Some((now, cpu));
        let quiet = cpu.abs_diff(before) < QUIET_FOR / 50;
        if !quiet && !std::mem::replace(&mut self.announced, true) {
            progress(Progress::Lingering);
        }
        quiet
    }
}

fn metrics(options: &Options) -> Vec<Metric> {
    let clocks = [Metric::WALL, Metric::CPU].map(|name| Metric::sampled(name, Unit::Nanoseconds));
    clocks
        .into_iter()
        .chain(options.counters.iter().map(|counter| Metric::sampled(&counter.name, Unit::Count)))
        .collect()
}
