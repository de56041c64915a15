//! Runs the user's commands, and makes sure that nothing they start outlives dwell.
//!
//! dwell adopts orphans, so even a daemon that forks twice stays among its descendants. Signals are read
//! from a descriptor, so Ctrl-C is an ordinary error, raised wherever dwell waits.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::tools;

const ENDING_SIGNALS: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
/// How often a condition that gives no signal is looked at.
const TICK_MILLISECONDS: u8 = 20;
/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// So much of a failing command's output is shown.
const TAIL_BYTES: u64 = 4 << 10;

/// A signal asked dwell to end.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// A command of the user's, with how it is to be run.
pub struct Task {
    text: String,
    pub command: Command,
    keeps_stdout: bool,
    own_group: bool,
}

impl Task {
    pub fn new(text: &str) -> Self {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", text]);
        Self { text: text.to_owned(), command, keeps_stdout: true, own_group: true }
    }

    /// For a workload, which may write gigabytes.
    pub fn without_stdout(self) -> Self {
        Self { keeps_stdout: false, ..self }
    }

    /// Stays in dwell's process group, where `sudo` can ask for a password.
    pub fn with_terminal(self) -> Self {
        Self { own_group: false, ..self }
    }
}

/// A task that was started.
pub struct Child {
    text: String,
    pid: Pid,
    log: PathBuf,
}

impl Child {
    /// The error for a bad ending, with the end of the output.
    pub fn failure(&self, status: ExitStatus) -> anyhow::Error {
        let mut tail = Vec::new();
        _ = File::open(&self.log).and_then(|mut log| {
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            log.read_to_end(&mut tail)
        });
        let stderr = String::from_utf8_lossy(&tail).into_owned();
        dwell_bench::Error::Failed { command: self.text.clone(), status, stderr }.into()
    }
}

pub struct Runner {
    signals: SignalFd,
    logs: PathBuf,
    /// How each started task ended, once it has.
    endings: HashMap<Pid, Option<ExitStatus>>,
    /// A shell that replaced itself with dwell leaves it children that are not dwell's to end.
    inherited: Vec<Pid>,
}

impl Runner {
    /// Takes over the process's signals. Output goes to files in `logs`.
    pub fn new(logs: &Path) -> Result<Self> {
        let mut signals: SigSet = ENDING_SIGNALS.into_iter().filter(|&signal| !is_ignored(signal)).collect();
        signals.add(Signal::SIGCHLD);
        signals.thread_block()?;
        // SAFETY: the default action runs no code. Where the signal is ignored, children leave no status.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        nix::sys::prctl::set_child_subreaper(true)?;
        let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { signals, logs: logs.to_owned(), endings: HashMap::new(), inherited: descendants(&[]) })
    }

    /// Where the last task of this name wrote.
    pub fn log(&self, name: &str) -> PathBuf {
        self.logs.join(format!("{name}.log"))
    }

    pub fn start(&mut self, name: &str, task: Task) -> Result<Child> {
        let Task { text, mut command, keeps_stdout, own_group } = task;
        let log = self.log(name);
        let file = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let stdout = if keeps_stdout { file.try_clone()?.into() } else { Stdio::null() };
        command.stdin(Stdio::null()).stdout(stdout).stderr(file);
        if own_group {
            command.process_group(0);
        }
        // SAFETY: both calls are bare system calls.
        unsafe {
            command.pre_exec(|| {
                nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
                Ok(SigSet::empty().thread_set_mask()?)
            })
        };
        let pid = command.spawn().with_context(|| format!("cannot run `{text}`"))?.id();
        let pid = Pid::from_raw(pid.cast_signed());
        self.endings.insert(pid, None);
        Ok(Child { text, pid, log })
    }

    /// Runs a task that must succeed.
    pub fn run(&mut self, name: &str, task: Task) -> Result<()> {
        let child = self.start(name, task)?;
        loop {
            match self.ending(&child) {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(child.failure(status)),
                None => self.tick()?,
            }
        }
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
        if interrupted { Err(Interrupted.into()) } else { Ok(()) }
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

/// Under `nohup` or in a shell's background job, some signals are meant to do nothing.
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
