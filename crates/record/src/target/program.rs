//! The process that the user named.

use std::ffi::OsString;
use std::path::PathBuf;

use dwell_profile::Exit;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;

use super::launch::{self, Held, Invocation};
use super::signals::{self, Signals};
use super::{attach, managed, preload};
use crate::clock::SECOND;
use crate::procfs::{self, Task};
use crate::{Error, Subject};

/// A launched or joined process. It takes over dwell's signals, and adopts the orphans of a launched one.
pub struct Program {
    /// The signals that dwell receives.
    pub signals: Signals,
    /// Its process id.
    pub pid: u32,
    /// Its command line, as the user gave it.
    pub command: Vec<String>,
    /// The file that it runs, if dwell launches it.
    pub path: Option<PathBuf>,
    /// How it ended, once it is reaped.
    pub exit: Option<Exit>,
    /// The most bytes that one of the reaped processes had resident.
    pub most_resident: u64,
    /// The CPU time of children that dwell's process had before, as under `cargo dwell` or `make; exec dwell`.
    earlier_cpu: u64,
    held: Option<Held>,
}

impl Program {
    /// Joins the process, or starts one that waits for [`Self::release`]. dwell must have only one thread.
    pub fn new(subject: &Subject) -> Result<Self, Error> {
        match subject {
            Subject::Launch(words) => {
                let program = Self::launch(Invocation::of(&managed::with_options(words)))?;
                Ok(Self { command: shown(words), ..program })
            }
            Subject::Attach(id) => {
                let (signals, pid) = (Signals::new()?, attach::check(*id)?);
                signals.claim_dispositions()?;
                Ok(Self {
                    signals,
                    pid,
                    command: Task::main(pid).command_line(),
                    path: None,
                    exit: None,
                    most_resident: 0,
                    earlier_cpu: 0,
                    held: None,
                })
            }
        }
    }

    /// Starts a process that waits for [`Self::release_with_only`]. dwell must have only one thread.
    pub fn launch(invocation: Invocation) -> Result<Self, Error> {
        let (mut signals, path) = (Signals::new()?, launch::find_program(invocation.file)?);
        signals.post_witness()?;
        // Orphans stay dwell's descendants, which the right to read their stacks can depend on.
        nix::sys::prctl::set_child_subreaper(true)?;
        let held = Held::new(invocation, signals.original_mask)?;
        signals.claim_dispositions()?;
        Ok(Self {
            signals,
            pid: held.pid,
            command: shown(invocation.words),
            path: Some(path),
            exit: None,
            most_resident: 0,
            earlier_cpu: children_cpu(),
            held: Some(held),
        })
    }

    /// Whether dwell started it.
    pub fn is_launched(&self) -> bool {
        self.path.is_some()
    }

    /// Whether dwell launched it and it has not exited.
    pub fn is_awaited(&self) -> bool {
        self.is_launched() && self.exit.is_none()
    }

    /// Lets a launched program start, with what the sampler needs in its environment.
    pub fn release(&mut self, mut environment: launch::Environment) -> Result<(), Error> {
        environment.push(("DWELL_PID".into(), std::process::id().to_string().into()));
        self.path.iter().for_each(|path| managed::add_variables(&mut environment, path));
        self.release_with_only(&environment)
    }

    /// Lets a launched program start, with just these variables added to its environment.
    pub fn release_with_only(&mut self, environment: &launch::Environment) -> Result<(), Error> {
        let is_narrow = self.path.as_deref().is_some_and(preload::is_narrow);
        let fitting = environment.iter().filter(|(name, _)| !is_narrow || name != preload::VARIABLE);
        self.held.take().map_or(Ok(()), |held| held.release(&fitting.cloned().collect()))
    }

    /// The threads of the processes that have outlived their parents.
    pub fn orphans(&self) -> impl Iterator<Item = Task> + use<> {
        let children = Task::main(std::process::id()).children().into_iter();
        children.filter(|&pid| !signals::is_witness(pid)).flat_map(procfs::family)
    }

    /// Collects the children that have ended, after showing each to `last_look`.
    pub fn reap(&mut self, mut last_look: impl FnMut(u32)) {
        while let Some((pid, exit)) = launch::ended_child().filter(|_| self.is_launched()) {
            last_look(pid);
            self.most_resident = self.most_resident.max(launch::reap(pid));
            self.exit = self.exit.or((pid == self.pid).then_some(exit));
        }
    }

    /// The nanoseconds of CPU time that the reaped processes have used, with their children.
    pub fn reaped_cpu(&self) -> u64 {
        children_cpu() - self.earlier_cpu
    }

    /// Sees to it that the program gets a terminating signal exactly once.
    pub fn relay(&mut self, signal: Signal) {
        if !self.signals.reached_group(signal) {
            _ = kill(procfs::pid(self.pid), signal);
        }
    }

    /// Waits for the program to exit.
    pub fn wait(&mut self) {
        self.reap(|_| {});
        while self.exit.is_none() {
            match self.signals.wait(SECOND) {
                None | Some(Signal::SIGCHLD | Signal::SIGUSR1 | Signal::SIGUSR2) => self.reap(|_| {}),
                Some(signal) => self.relay(signal),
            }
        }
    }
}

fn children_cpu() -> u64 {
    let time = getrusage(UsageWho::RUSAGE_CHILDREN).map(|usage| usage.user_time() + usage.system_time());
    time.map_or(0, |time| time.num_nanoseconds().cast_unsigned())
}

fn shown(words: &[OsString]) -> Vec<String> {
    words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}
