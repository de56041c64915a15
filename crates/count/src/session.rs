//! One counted run from start to end.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;

use dwell_profile::{Exit, Note, Profile};
use dwell_record::clock::{self, MILLISECOND, SECOND};
use dwell_record::{Invocation, Namer, Notice, Program, Progress, Rewriter, Setup, Window, find_program};
use dwell_translate::board::{Board, Geometry, Settings};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::harvest::Harvest;
use crate::metrics::Metrics;

const POLL_GAP: u64 = 20 * MILLISECOND;
/// The file is rewritten while the program runs, in case dwell is killed, but for only this part of the time.
const SAVING_SHARE: u64 = 10;
const SHORTEST_SAVE_GAP: u64 = SECOND;

/// The settings of one run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The file and its names.
    pub setup: Setup,
    /// When to count.
    pub window: Window,
    /// Simulate branch prediction and these caches: instruction, data, and last level.
    pub caches: Option<[Geometry; 3]>,
    /// Count only during calls of the functions with this name.
    pub within: Option<String>,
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
    let (setup, starts_paused) = (&options.setup, options.window.starts_paused());
    let paused_by = (starts_paused || options.window.duration.is_some()).then(std::process::id);
    let board = Board::new(&Settings { caches: options.caches, within: options.within.clone(), paused_by })?;
    board.set_paused(starts_paused);

    let (file, inherited) = ("/proc/self/exe".as_ref(), Some(board.as_fd()));
    let mut program = Program::launch(Invocation { file, words: &options.command, inherited })?;
    let output = Rewriter::create(&setup.output).map_err(|error| setup.unwritable(error))?;
    let controller = paused_by.map(|pid| ("DWELL_PID".into(), pid.to_string().into()));
    program.release_with_only(
        &controller.into_iter().chain([dwell_translate::first_handoff(&board, &path)]).collect(),
    )?;

    let (origin, board) = (clock::now(), &board);
    let run = || {
        let metrics = Metrics::new(options.caches.is_some());
        let harvest = Harvest::new(board, metrics, setup);
        Session { options, board, program, harvest, output, origin }.run(progress)
    };
    std::thread::scope(|scope| {
        let thread = Namer::thread().spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Session<'a> {
    options: &'a Options,
    board: &'a Board,
    program: Program,
    harvest: Harvest<'a>,
    output: Rewriter,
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
        let incomplete = failure.iter().map(|why| format!("The counts are incomplete: {why}."));
        profile.notes.extend(incomplete.chain(outlived).map(|text| Note { about: None, text }));
        // A program that could not even be loaded must not displace an earlier profile.
        let written = if failure.is_some() && profile.samples.is_empty() {
            Ok(())
        } else {
            self.output.finish(&profile)
        };
        Ok(Counted { profile, exit, failure, written })
    }

    fn describe(&mut self) {
        let profile = self.harvest.profile();
        profile.run = self.program.describe("count");
        let caches = self.options.caches.map(|[i1, d1, ll]| {
            format!("Simulated caches (bytes,ways,line): I1 {i1}, D1 {d1}, last level {ll}.")
        });
        let within = self.options.within.iter().map(|name| format!("Only the calls of {name} were counted."));
        profile.notes.extend(caches.into_iter().chain(within).map(|text| Note { about: None, text }));
    }

    /// Returns once the program has ended and its orphans are quiet.
    fn follow(&mut self, progress: &mut dyn FnMut(Progress)) -> io::Result<()> {
        let (opening, closing) = self.options.window.times(self.origin);
        let mut switches: Vec<_> =
            [closing.zip(Some(true)), opening.zip(Some(false))].into_iter().flatten().collect();
        let mut save_due = self.origin + SHORTEST_SAVE_GAP;
        loop {
            let until_switch = switches.last().map_or(u64::MAX, |(due, _)| due.saturating_sub(clock::now()));
            match self.program.listen(POLL_GAP.min(until_switch)) {
                Some(Notice::Resume | Notice::Pause) if self.board.settings.paused_by.is_none() => {
                    progress(Progress::CannotPause)
                }
                Some(notice @ (Notice::Resume | Notice::Pause)) => {
                    self.board.set_paused(notice == Notice::Pause)
                }
                Some(Notice::Child) | None => self.program.reap(|_| {}),
                Some(Notice::Stop) => return Ok(()),
            }
            if let Some((_, paused)) = switches.pop_if(|(due, _)| *due <= clock::now()) {
                self.board.set_paused(paused);
            }
            if self.program.is_over(progress) {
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
