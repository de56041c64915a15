//! Makes SIGKILL as harmless as Ctrl-C, by running dwell as two processes.
//!
//! The one that the user started becomes the guard, and only passes signals on. Its child does the work, in a
//! process group of its own. If the guard or its whole group is killed, the worker is told and tidies up. If the
//! worker is killed, as for want of memory, the guard inherits its processes and tidies up in its place.

use anyhow::Result;
use nix::sys::prctl::{set_child_subreaper, set_pdeathsig};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getppid, setpgid};

use super::{Runner, heeded_signals};

/// Which of the two processes goes on.
pub enum Role {
    Worker,
    /// The guard, after this signal has killed the worker.
    Heir(Signal),
}

impl Runner {
    /// Forks, and so must be called before there are threads. If the worker exits, so does the guard.
    pub fn split(&self) -> Result<Role> {
        let guard = Pid::this();
        // SAFETY: the process has one thread.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            return stand_guard(child);
        }
        setpgid(Pid::this(), Pid::this())?;
        set_child_subreaper(true)?;
        set_pdeathsig(Signal::SIGTERM)?;
        if getppid() != guard {
            raise(Signal::SIGTERM)?;
        }
        // A terminal may be set to stop other groups than its own when they write to it.
        SigSet::from(Signal::SIGTTOU).thread_block()?;
        Ok(Role::Worker)
    }
}

fn stand_guard(worker: Pid) -> Result<Role> {
    let signals = heeded_signals() | Signal::SIGTSTP;
    signals.thread_block()?;
    loop {
        match signals.wait()? {
            Signal::SIGCHLD => match waitpid(worker, Some(WaitPidFlag::WNOHANG))? {
                WaitStatus::Exited(_, status) => std::process::exit(status),
                WaitStatus::Signaled(_, signal, _) => return Ok(Role::Heir(signal)),
                _ => {}
            },
            Signal::SIGTSTP => {
                kill(worker, Signal::SIGSTOP)?;
                raise(Signal::SIGSTOP)?;
                kill(worker, Signal::SIGCONT)?;
            }
            _ => kill(worker, Signal::SIGTERM)?,
        }
    }
}
