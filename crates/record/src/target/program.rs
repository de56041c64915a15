//! The process that the user named.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use dwell_profile::{Exit, Profile, Run};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;

use super::launch::{self, Environment, Held, Invocation};
use super::lingering::Lingering;
use super::signals::{self, Signals};
use super::{attach, managed, preload};
use crate::clock::SECOND;
use crate::procfs::{self, Task};
use crate::{Error, Progress, Recording, Subject};

/// What a signal to dwell asks of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// A child has ended, and waits for [`Program::reap`].
    Child,
    /// Measure from now on.
    Resume,
    /// Measure nothing for now.
    Pause,
    /// End the recording.
    Stop,
}

/// A launched or joined process. It takes over dwell's signals, and adopts the orphans of a launched one.
pub struct Program {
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
    signals: Signals,
    lingering: Lingering,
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
                Self::of(pid, Task::main(pid).command_line(), signals)
            }
        }
    }

    /// Makes the changes to dwell's own process that the program must not inherit.
    fn of(pid: u32, command: Vec<String>, signals: Signals) -> Result<Self, Error> {
        signals.claim_dispositions()?;
        // Following a thread or process takes descriptors.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        let (path, exit, most_resident, held, lingering) = Default::default();
        Ok(Self {
            pid,
            command,
            path,
            exit,
            most_resident,
            earlier_cpu: children_cpu(),
            held,
            signals,
            lingering,
        })
    }

    /// Starts a process that waits for [`Self::release_with_only`]. dwell must have only one thread.
    pub fn launch(invocation: Invocation) -> Result<Self, Error> {
        let (mut signals, path) = (Signals::new()?, launch::find_program(invocation.file)?);
        signals.post_witness()?;
        // Orphans stay dwell's descendants, which the right to read their stacks can depend on.
        nix::sys::prctl::set_child_subreaper(true)?;
        let held = Held::new(invocation, signals.original_mask)?;
        let program = Self::of(held.pid, shown(invocation.words), signals)?;
        Ok(Self { path: Some(path), held: Some(held), ..program })
    }

    /// The facts about a run that starts now.
    pub fn describe(&self, sampler: &str) -> Run {
        Run {
            command: self.command.clone(),
            host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            sampler: sampler.to_owned(),
            started: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64),
            ..Run::default()
        }
    }

    /// Whether dwell started it.
    pub fn is_launched(&self) -> bool {
        self.path.is_some()
    }

    /// Whether dwell launched it and it has not exited.
    fn is_awaited(&self) -> bool {
        self.is_launched() && self.exit.is_none()
    }

    /// Lets a launched program start, with what the sampler needs in its environment.
    pub fn release(&mut self, mut environment: Environment) -> Result<(), Error> {
        environment.push(("DWELL_PID".into(), std::process::id().to_string().into()));
        self.path.iter().for_each(|path| managed::add_variables(&mut environment, path));
        self.release_with_only(&environment)
    }

    /// Lets a launched program start, with just these variables added to its environment.
    pub fn release_with_only(&mut self, environment: &Environment) -> Result<(), Error> {
        let is_narrow = self.path.as_deref().is_some_and(preload::is_narrow);
        let fitting = environment.iter().filter(|(name, _)| !is_narrow || name != preload::VARIABLE);
        self.held.take().map_or(Ok(()), |held| held.release(&fitting.cloned().collect()))
    }

    /// The threads of the processes that have outlived their parents.
    pub fn orphans(&self) -> impl Iterator<Item = Task> + use<> {
        adopted().flat_map(procfs::family)
    }

    /// Whether it has exited, and the processes that outlive it are gone or idle.
    pub fn is_over(&mut self, progress: &mut dyn FnMut(Progress)) -> bool {
        self.exit.is_some()
            && (adopted().next().is_none() || self.lingering.is_over(self.orphans(), progress))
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

    /// Sleeps until a signal comes or `timeout` nanoseconds pass. A launched program gets a terminating
    /// signal exactly once, and the recording goes on until it has exited.
    pub fn listen(&mut self, timeout: u64) -> Option<Notice> {
        match self.signals.wait(timeout)? {
            Signal::SIGCHLD => Some(Notice::Child),
            Signal::SIGUSR1 => Some(Notice::Resume),
            Signal::SIGUSR2 => Some(Notice::Pause),
            _ if !self.is_awaited() => Some(Notice::Stop),
            signal => {
                if !self.signals.reached_group(signal) {
                    _ = kill(procfs::pid(self.pid), signal);
                }
                None
            }
        }
    }

    /// Waits for a launched program to exit.
    pub fn wait(&mut self) {
        self.reap(|_| {});
        while self.is_awaited() {
            self.listen(SECOND);
            self.reap(|_| {});
        }
    }

    /// The result of a recording that is over, once a launched program has exited too.
    pub fn conclude(
        mut self,
        (mut profile, written): (Profile, io::Result<()>),
        progress: &mut dyn FnMut(Progress),
    ) -> Recording {
        if self.is_awaited() {
            progress(Progress::Stopped);
            self.wait();
            profile.run.exit = self.exit;
        }
        Recording { profile, exit: self.exit, written }
    }
}

/// dwell's children, other than its own helper.
fn adopted() -> impl Iterator<Item = u32> {
    Task::main(std::process::id()).children().into_iter().filter(|&pid| !signals::is_witness(pid))
}

fn children_cpu() -> u64 {
    let time = getrusage(UsageWho::RUSAGE_CHILDREN).map(|usage| usage.user_time() + usage.system_time());
    time.map_or(0, |time| time.num_nanoseconds().cast_unsigned())
}

fn shown(words: &[OsString]) -> Vec<String> {
    words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
}
