//! Runs the user's commands, and makes sure that nothing they start outlives dwell.
//!
//! dwell adopts orphans, so even a daemon that forks twice stays among its descendants. Signals are read
//! from a descriptor, so Ctrl-C is an ordinary error, raised wherever dwell waits.

mod guard;
mod task;

use std::collections::HashMap;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

pub use self::guard::Role;
pub use self::task::{Child, Task};
use crate::tools;

/// How often a condition that gives no signal is looked at.
const TICK_MILLISECONDS: u8 = 20;
/// The time between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(5);
/// One request to end can arrive twice, as from `timeout`. The second must not cut the tidying short.
const ECHO: Duration = Duration::from_secs(1);
/// A shell exits with this plus the number of the signal that ended its command.
const SIGNALLED: i32 = 128;

/// A signal asked dwell to end.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub struct Runner {
    signals: SignalFd,
    logs: PathBuf,
    /// How each started task ended, once it has.
    endings: HashMap<Pid, Option<ExitStatus>>,
    /// A shell that replaced itself with dwell leaves it children that are not dwell's to end.
    inherited: Vec<Pid>,
    terminal_group: Pid,
    interrupted: Option<Instant>,
}

impl Runner {
    /// Takes over the process's signals. Output goes to files in `logs`.
    pub fn new(logs: &Path) -> Result<Self> {
        let signals = heeded_signals();
        signals.thread_block()?;
        // SAFETY: the default action runs no code. Where the signal is ignored, children leave no status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        nix::sys::prctl::set_child_subreaper(true)?;
        let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self {
            signals,
            logs: logs.to_owned(),
            endings: HashMap::new(),
            inherited: descendants(&[]),
            terminal_group: nix::unistd::getpgrp(),
            interrupted: None,
        })
    }

    /// Where the last task of this name wrote.
    pub fn log(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }

    pub fn start(&mut self, name: &str, task: Task) -> Result<Child> {
        let child = task.start(self.log(name), self.terminal_group)?;
        self.endings.insert(child.pid, None);
        Ok(child)
    }

    /// Runs a task that must succeed.
    pub fn run(&mut self, name: &str, task: Task) -> Result<()> {
        let child = self.start(name, task)?;
        self.finish(&child)
    }

    /// Waits for a task that must succeed.
    pub fn finish(&mut self, child: &Child) -> Result<()> {
        loop {
            match self.ending(child) {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    // Ctrl-C reaches such a task sooner than the guard can pass it on.
                    if child.has_terminal && fatal_signal(status) == Some(Signal::SIGINT) {
                        self.interrupt()?;
                    }
                    return Err(child.failure(status));
                }
                None => self.tick()?,
            }
        }
    }

    /// Sends a signal to a task that still runs, and waits until it has taken it.
    pub fn signal(&mut self, child: &Child, signal: Signal) -> Result<()> {
        if self.ending(child).is_none() {
            child.send(signal);
        }
        self.wait(Duration::MAX, |runner| Ok(runner.ending(child).is_some() || !child.has_unread_signal()))
            .map(drop)
    }

    pub fn ending(&self, child: &Child) -> Option<ExitStatus> {
        self.endings.get(&child.pid).copied().flatten()
    }

    /// Waits a moment, or less if a child ends.
    pub fn tick(&mut self) -> Result<()> {
        _ = poll(&mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)], TICK_MILLISECONDS);
        let mut interrupted = false;
        while let Ok(Some(signal)) = self.signals.read_signal() {
            interrupted |= signal.ssi_signo != Signal::SIGCHLD as u32;
        }
        let mut status = 0;
        // SAFETY: the call writes only to `status`.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            self.endings.entry(Pid::from_raw(pid)).and_modify(|it| *it = Some(ExitStatus::from_raw(status)));
        }
        if interrupted { self.interrupt() } else { Ok(()) }
    }

    fn interrupt(&mut self) -> Result<()> {
        if self.interrupted.is_some_and(|before| before.elapsed() < ECHO) {
            return Ok(());
        }
        self.interrupted = Some(Instant::now());
        Err(Interrupted.into())
    }

    /// Waits until `done` says so, and tells whether that was in time.
    pub fn wait(&mut self, limit: Duration, mut done: impl FnMut(&mut Self) -> Result<bool>) -> Result<bool> {
        let began = Instant::now();
        while !done(self)? {
            if began.elapsed() > limit {
                return Ok(false);
            }
            self.tick()?;
        }
        Ok(true)
    }

    /// Ends every process that the tasks left. Ctrl-C cuts their time short, and is reported afterwards.
    pub fn end_all(&mut self) -> Result<()> {
        let mut end = |signal, again: bool| {
            let mut first = true;
            self.wait(GRACE, |runner| {
                let left = descendants(&runner.inherited);
                if std::mem::take(&mut first) || again {
                    left.iter().for_each(|&pid| _ = kill(pid, signal));
                }
                Ok(left.is_empty())
            })
        };
        let asked = end(Signal::SIGTERM, false);
        end(Signal::SIGKILL, true).and(asked).map(drop)
    }
}

/// The signal that ended a task, or the command that its shell ran.
pub fn fatal_signal(status: ExitStatus) -> Option<Signal> {
    status.signal().or(status.code().map(|code| code - SIGNALLED))?.try_into().ok()
}

/// Under `nohup` or in a shell's background job, some of the terminal's signals are meant to do nothing.
fn heeded_signals() -> SigSet {
    let of_terminal = [Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT].into_iter();
    of_terminal.filter(|&signal| !is_ignored(signal)).chain([Signal::SIGTERM, Signal::SIGCHLD]).collect()
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeros are a valid action, and with no new one the call only writes the present one there.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The processes below dwell, but for `spared` and those below them.
fn descendants(spared: &[Pid]) -> Vec<Pid> {
    let with_parent = |folder: PathBuf| {
        let pid = Pid::from_raw(tools::name(&folder).parse().ok()?);
        let stat = fs::read(folder.join("stat")).ok()?;
        // The name before the last parenthesis may hold anything.
        let fields = std::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        Some((pid, Pid::from_raw(fields.split_whitespace().nth(1)?.parse().ok()?)))
    };
    let mut others: Vec<_> = tools::entries("/proc".as_ref()).into_iter().filter_map(with_parent).collect();
    others.retain(|(pid, _)| !spared.contains(pid));
    let (mut found, mut next) = (vec![Pid::this()], 0);
    while let Some(&parent) = found.get(next) {
        found.extend(others.extract_if(.., |(_, above)| *above == parent).map(|(pid, _)| pid));
        next += 1;
    }
    found.split_off(1)
}
