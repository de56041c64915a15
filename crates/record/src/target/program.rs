//! The process that the user named.

use std::path::PathBuf;

use dwell_profile::Exit;
use nix::sys::signal::{Signal, kill};

use super::launch::{self, Held};
use super::signals::{self, Signals};
use super::{attach, managed};
use crate::clock::SECOND;
use crate::procfs::{self, Task};
use crate::{Error, Subject};

pub struct Program {
    pub signals: Signals,
    pub pid: u32,
    pub command: Vec<String>,
    /// The file that it runs, if dwell launches it.
    pub path: Option<PathBuf>,
    pub exit: Option<Exit>,
    held: Option<Held>,
}

impl Program {
    /// Joins the process, or starts one that waits for [`Self::release`]. dwell must have only one thread.
    pub fn new(subject: &Subject) -> Result<Self, Error> {
        let mut signals = Signals::new()?;
        let (pid, command, path, held) = match subject {
            Subject::Attach(id) => {
                let pid = attach::check(*id)?;
                (pid, Task::main(pid).command_line(), None, None)
            }
            Subject::Launch(words) => {
                let path = launch::find_program(&words[0])?;
                signals.post_witness()?;
                // Orphans stay dwell's descendants, which the right to read their stacks can depend on.
                nix::sys::prctl::set_child_subreaper(true)?;
                let held = Held::new(&managed::with_options(words), signals.original_mask)?;
                let command = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
                (held.pid, command, Some(path), Some(held))
            }
        };
        signals.claim_dispositions()?;
        Ok(Self { signals, pid, command, path, exit: None, held })
    }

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
        environment.extend(managed::environment());
        self.held.take().map_or(Ok(()), |held| held.release(&environment))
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
            launch::reap(pid);
            self.exit = self.exit.or((pid == self.pid).then_some(exit));
        }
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
