//! A command of the user's, before and after it is started.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, setpgid};

const SHELL: &str = "/bin/sh";
/// So much of a failing command's output is shown.
const TAIL_BYTES: u64 = 4 << 10;
/// `dwell count` ends with its command, which a daemon that puts itself in the background must not do.
/// It does not heed SIGUSR1 before it has started the command, which therefore says so with a file.
const AROUND_DAEMON: &str = r#": > "$1" && /bin/sh -c "$0" && exec sleep 2147483647"#;

/// A command, with how it is to be run.
pub struct Task {
    text: String,
    pub command: Command,
    keeps_stdout: bool,
    has_terminal: bool,
}

impl Task {
    pub fn new(text: &str) -> Self {
        Self::run_by(Command::new(SHELL), &["-c"], text)
    }

    /// Runs under `dwell count`, which writes `profile`.
    pub fn counted(text: &str, profile: &Path) -> Self {
        Self::run_by(counter(profile), &["--", SHELL, "-c"], text)
    }

    /// Runs under a `dwell count` that takes SIGUSR1 to begin once `started` exists, and SIGTERM to end.
    pub fn counted_daemon(text: &str, profile: &Path, started: &Path) -> Self {
        let mut task = Self::run_by(counter(profile), &["--paused", "--", SHELL, "-c", AROUND_DAEMON], text);
        task.command.arg(started);
        task
    }

    fn run_by(mut command: Command, arguments: &[&str], text: &str) -> Self {
        command.args(arguments).arg(text);
        Self { text: text.to_owned(), command, keeps_stdout: true, has_terminal: false }
    }

    /// For a workload, which may write gigabytes.
    pub fn without_stdout(self) -> Self {
        Self { keeps_stdout: false, ..self }
    }

    /// Joins the process group that dwell was started in, where `sudo` can ask for a password.
    pub fn with_terminal(self) -> Self {
        Self { has_terminal: true, ..self }
    }

    pub(super) fn start(self, log: PathBuf, terminal_group: Pid) -> Result<Child> {
        let Self { text, mut command, keeps_stdout, has_terminal } = self;
        let file = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
        let stdout = if keeps_stdout { file.try_clone()?.into() } else { Stdio::null() };
        command.stdin(Stdio::null()).stdout(stdout).stderr(file).process_group(0);
        // SAFETY: these are bare system calls.
        unsafe {
            command.pre_exec(move || {
                if has_terminal {
                    // That group is gone if it was killed.
                    _ = setpgid(Pid::this(), terminal_group);
                }
                nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
                Ok(SigSet::empty().thread_set_mask()?)
            })
        };
        let pid = command.spawn().with_context(|| format!("cannot run `{text}`"))?.id();
        Ok(Child { text, pid: Pid::from_raw(pid.cast_signed()), log, has_terminal })
    }
}

fn counter(profile: &Path) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("dwell").args(["count", "--quiet", "--output"]).arg(profile);
    command
}

/// A task that was started.
#[derive(Clone)]
pub struct Child {
    text: String,
    pub(super) pid: Pid,
    log: PathBuf,
    pub(super) has_terminal: bool,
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

    pub(super) fn send(&self, signal: Signal) {
        _ = kill(self.pid, signal);
    }

    /// Whether a signal has been sent that the process has not taken yet.
    pub(super) fn has_unread_signal(&self) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        pending.is_some_and(|mask| !mask.trim().trim_start_matches('0').is_empty())
    }
}
