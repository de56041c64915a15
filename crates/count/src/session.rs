//! One counted run from start to end.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use dwell_binary::{DebugSearch, Debuginfod};
use dwell_profile::{Exit, Note, Profile, Run, file};
use dwell_record::clock::{self, MILLISECOND, SECOND};
use dwell_record::{Invocation, Namer, Pending, Program, find_program};
use dwell_translate::board::{Board, Geometry, Settings};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::sys::signal::Signal;

use crate::harvest::Harvest;
use crate::metrics::Metrics;
use crate::places::Places;

const POLL_GAP: u64 = 20 * MILLISECOND;
/// The file is rewritten while the program runs, in case dwell is killed, but for only this part of the time.
const SAVING_SHARE: u64 = 10;
const SHORTEST_SAVE_GAP: u64 = SECOND;
/// Processes that outlive the program are counted until they want under 2% of a core for this long.
const QUIET_FOR: u64 = 250 * MILLISECOND;

/// The settings of one run. Times are in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The file to write.
    pub output: PathBuf,
    /// Simulate branch prediction and these caches: instruction, data, and last level.
    pub caches: Option<[Geometry; 3]>,
    /// Count only during calls of the functions with this name.
    pub within: Option<String>,
    /// How long to wait before counting.
    pub delay: Option<u64>,
    /// How long to count, after any delay.
    pub duration: Option<u64>,
    /// Wait for SIGUSR1 before counting.
    pub paused: bool,
    /// Where to look for debug files.
    pub debug: DebugSearch,
    /// Where to download those that are not found.
    pub debuginfod: Option<Debuginfod>,
    /// Keys and values to give every process.
    pub labels: Vec<(String, String)>,
}

/// The result of a run.
pub struct Counted {
    /// The counts.
    pub profile: Profile,
    /// How the program ended.
    pub exit: Exit,
    /// Why the translator had to stop a process, if it did.
    pub failure: Option<String>,
    /// Whether the file has the final counts.
    pub written: io::Result<()>,
}

/// What the user may want to know during a run.
pub enum Progress {
    /// The program has exited, and processes that it started are still busy.
    Lingering,
    /// A signal asked for a pause in a run that was not prepared for one.
    CannotPause,
}

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program could not be started, or the file not be made.
    #[error(transparent)]
    Launch(#[from] dwell_record::Error),
    /// The memory that the counts lie in is a large, sparse file.
    #[error("cannot count under a limit on file sizes; lift it with `ulimit -f unlimited`")]
    FileSizeLimit,
    /// That memory could not be made or read.
    #[error("cannot use the memory that holds the counts: {0}")]
    Board(#[from] io::Error),
}

/// Counts a program. This takes over the process's signals, and must be called before it has threads.
///
/// The calling executable must have [`dwell_translate::take_over`] in its `.init_array`.
pub fn count(options: &Options, progress: &mut (dyn FnMut(Progress) + Send)) -> Result<Counted, Error> {
    if getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(soft, _)| soft != RLIM_INFINITY) {
        return Err(Error::FileSizeLimit);
    }
    let path = find_program(&options.command[0])?;
    let starts_paused = options.paused || options.delay.is_some();
    let paused_by = (starts_paused || options.duration.is_some()).then(std::process::id);
    let board = Board::new(&Settings { caches: options.caches, within: options.within.clone(), paused_by })?;
    board.set_paused(starts_paused);

    let (file, inherited) = ("/proc/self/exe".as_ref(), Some(board.as_fd()));
    let mut program = Program::launch(Invocation { file, words: &options.command, inherited })?;
    let unwritable = |error| dwell_record::Error::Output(options.output.clone(), error);
    let pending = Pending::create(&options.output).map_err(unwritable)?;
    let controller = paused_by.map(|pid| ("DWELL_PID".into(), pid.to_string().into()));
    program.release_with_only(
        &controller.into_iter().chain([dwell_translate::first_handoff(&board, &path)]).collect(),
    )?;

    let (output, origin, board) = (Output { options, pending: Some(pending) }, clock::now(), &board);
    let run = || {
        let metrics = Metrics::new(options.caches.is_some());
        let harvest = Harvest::new(
            board,
            metrics,
            Places::new(metrics, options.debug.clone(), options.debuginfod.clone()),
        );
        Session { options, board, program, harvest, output, origin }.run(progress)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(Namer::STACK_BYTES).spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Session<'a> {
    options: &'a Options,
    board: &'a Board,
    program: Program,
    harvest: Harvest<'a>,
    output: Output<'a>,
    origin: u64,
}

impl Session<'_> {
    fn run(mut self, progress: &mut dyn FnMut(Progress)) -> Result<Counted, Error> {
        self.describe();
        let followed = self.follow(progress);
        self.program.wait();
        followed?;
        let (failure, exit) = (self.board.failure(), self.program.exit.expect("the program was waited for"));
        let outlived =
            self.program.orphans().next().map(|task| {
                format!("Process {} outlived the program; its later work is not counted.", task.pid)
            });
        let duration = clock::now() - self.origin;
        let mut profile = self.harvest.finish()?;
        // The status of a program that the translator had to stop is not the program's own.
        (profile.run.exit, profile.run.duration) = (failure.is_none().then_some(exit), duration);
        profile.processes.iter_mut().for_each(|process| process.set_labels(&self.options.labels));
        let incomplete = failure.iter().map(|why| format!("The counts are incomplete: {why}."));
        profile.notes.extend(incomplete.chain(outlived).map(|text| Note { about: None, text }));
        // A program that could not even be loaded must not displace an earlier profile.
        let written =
            if failure.is_some() && profile.samples.is_empty() { Ok(()) } else { self.output.save(&profile) };
        Ok(Counted { profile, exit, failure, written })
    }

    fn describe(&mut self) {
        let profile = self.harvest.profile();
        profile.run = Run {
            command: self.program.command.clone(),
            host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            sampler: "count".into(),
            started: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64),
            ..Run::default()
        };
        let caches = self.options.caches.map(|[i1, d1, ll]| {
            format!("Simulated caches (bytes,ways,line): I1 {i1}, D1 {d1}, last level {ll}.")
        });
        let within = self.options.within.iter().map(|name| format!("Only the calls of {name} were counted."));
        profile.notes.extend(caches.into_iter().chain(within).map(|text| Note { about: None, text }));
    }

    /// Returns once the program has ended and its orphans are quiet.
    fn follow(&mut self, progress: &mut dyn FnMut(Progress)) -> io::Result<()> {
        let start = self.origin.saturating_add(self.options.delay.unwrap_or(0));
        let stop = self.options.duration.map(|duration| (start.saturating_add(duration), true));
        let mut switches: Vec<_> =
            stop.into_iter().chain(self.options.delay.map(|_| (start, false))).collect();
        let (mut save_due, mut lingering) = (self.origin + SHORTEST_SAVE_GAP, Lingering::default());
        loop {
            let until_switch = switches.last().map_or(u64::MAX, |(due, _)| due.saturating_sub(clock::now()));
            match self.program.signals.wait(POLL_GAP.min(until_switch)) {
                Some(Signal::SIGUSR1 | Signal::SIGUSR2) if self.board.settings.paused_by.is_none() => {
                    progress(Progress::CannotPause)
                }
                Some(signal @ (Signal::SIGUSR1 | Signal::SIGUSR2)) => {
                    self.board.set_paused(signal == Signal::SIGUSR2)
                }
                Some(Signal::SIGCHLD) | None => self.program.reap(|_| {}),
                Some(signal) if self.program.is_awaited() => self.program.relay(signal),
                Some(_) => return Ok(()),
            }
            if let Some((_, paused)) = switches.pop_if(|(due, _)| *due <= clock::now()) {
                self.board.set_paused(paused);
            }
            if self.program.exit.is_some() && lingering.is_over(&self.program, progress) {
                return Ok(());
            }
            self.harvest.poll()?;
            let now = clock::now();
            if now >= save_due && self.output.can_be_rewritten() {
                self.checkpoint()?;
                save_due = now + SHORTEST_SAVE_GAP.max(SAVING_SHARE * (clock::now() - now));
            }
        }
    }

    fn checkpoint(&mut self) -> io::Result<()> {
        self.harvest.checkpoint()?;
        let profile = self.harvest.profile();
        profile.run.duration = clock::now() - self.origin;
        profile.processes.iter_mut().for_each(|process| process.set_labels(&self.options.labels));
        profile.notes.push(Note {
            about: None,
            text: "The program was still running when these counts were saved.".into(),
        });
        // The final save may yet succeed, and reports its own error.
        _ = self.output.save(profile);
        profile.notes.pop();
        Ok(())
    }
}

/// The file, which is written whole each time.
struct Output<'a> {
    options: &'a Options,
    /// Until the first save, an earlier profile is still in place.
    pending: Option<Pending>,
}

impl Output<'_> {
    fn can_be_rewritten(&self) -> bool {
        !self.options.output.metadata().is_ok_and(|existing| !existing.is_file())
    }

    fn save(&mut self, profile: &Profile) -> io::Result<()> {
        let first = self.pending.take();
        let is_first = first.is_some();
        let pending = first.map_or_else(|| Pending::create(&self.options.output), Ok)?;
        file::write(profile, pending.writer()?)?;
        if is_first { pending.commit() } else { pending.replace() }
    }
}

/// Decides how long to go on after the program itself has exited.
#[derive(Default)]
struct Lingering {
    /// The time and the orphans' demand for a CPU at the last check.
    checked: Option<(u64, u64)>,
    announced: bool,
}

impl Lingering {
    fn is_over(&mut self, program: &Program, progress: &mut dyn FnMut(Progress)) -> bool {
        let clocks: Vec<_> = program
            .orphans()
            .map(|task| std::fs::read_to_string(task.path("schedstat")).unwrap_or_default())
            .collect();
        // The first two numbers are the time spent running, and waiting to run.
        let demand = clocks
            .iter()
            .flat_map(|text| text.split(' ').take(2))
            .filter_map(|it| it.parse::<u64>().ok())
            .sum();
        let (time, before) = *self.checked.get_or_insert((clock::now(), demand));
        if clocks.is_empty() || clock::now() < time + QUIET_FOR {
            return clocks.is_empty();
        }
        self.checked = None;
        let is_quiet = demand.abs_diff(before) < QUIET_FOR / 50;
        if !is_quiet && !std::mem::replace(&mut self.announced, true) {
            progress(Progress::Lingering);
        }
        is_quiet
    }
}
