//! Runs workloads, with the daemon that they need started before and gone after.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::Signal;

use crate::process::{Child, GRACE, Runner, Task, fatal_signal};
use crate::{Interrupted, Settings};

const LOG: &str = "workload";
/// A shell's status for a command that does not exist.
const NOT_FOUND: i32 = 127;

pub struct Workloads<'a> {
    pub runner: Runner,
    settings: &'a Settings,
    artifact: PathBuf,
    /// What `--serve` started.
    server: Option<Child>,
    /// Whether a copy of some build has been installed outside the tree.
    pub has_deployed: bool,
}

impl<'a> Workloads<'a> {
    pub fn new(runner: Runner, settings: &'a Settings, artifact: PathBuf) -> Self {
        Self { runner, settings, artifact, server: None, has_deployed: false }
    }

    fn task(&self, text: &str) -> Task {
        self.with_artifact(Task::new(text))
    }

    fn with_artifact(&self, mut task: Task) -> Task {
        task.command.env("DWELL_ARTIFACT", &self.artifact);
        task
    }

    /// Calls `work` with the daemon ready, if there is one. However that ends, no process is left.
    pub fn serving<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.serving_by(self.settings.serve.as_deref().map(Task::new), work)
    }

    fn serving_by<T>(&mut self, serve: Option<Task>, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = self.start(serve).and_then(|()| work(self));
        // A daemon's end explains its client's failure. A crash also spoils a success, which was another daemon's.
        let result = match (result, self.server.take().and_then(|it| Some((self.runner.ending(&it)?, it)))) {
            (Err(error), _) if error.is::<Interrupted>() => Err(error),
            (Err(_), Some((status, server))) if !status.success() => Err(server.failure(status)),
            (Ok(_), Some((status, server))) if is_crash(status) => Err(server.failure(status)),
            (result, _) => result,
        };
        let stopped = self.stop();
        self.runner.end_all()?;
        match stopped {
            Err(error) if result.is_ok() || error.is::<Interrupted>() => Err(error),
            _ => result,
        }
    }

    /// Runs `--stop`, if that is given.
    pub fn stop(&mut self) -> Result<()> {
        let stop = self.settings.stop.as_ref().map(|stop| self.task(stop).with_terminal());
        stop.map_or(Ok(()), |stop| self.runner.run("stop", stop))
    }

    fn start(&mut self, serve: Option<Task>) -> Result<()> {
        if let Some(deploy) = &self.settings.deploy {
            self.has_deployed = true;
            self.runner.run("deploy", self.task(deploy).with_terminal())?;
        }
        if let Some(serve) = serve {
            self.server = Some(self.runner.start("serve", self.with_artifact(serve))?);
        }
        self.settings.ready.as_ref().map_or(Ok(()), |ready| self.await_readiness(ready))
    }

    fn await_readiness(&mut self, ready: &str) -> Result<()> {
        let (limit, began) = (self.settings.ready_within()?, Instant::now());
        let late = format!(
            "`{ready}` did not succeed within {}; see --ready-timeout",
            humantime::format_duration(limit)
        );
        let mut refusal = None;
        while began.elapsed() < limit {
            let (probe, server) = (self.runner.start("ready", self.task(ready))?, self.server.as_ref());
            let left = limit.saturating_sub(began.elapsed());
            self.runner.wait(left, |it| Ok(it.ending(&probe).is_some() || has_died(server, it)))?;
            ensure!(!has_died(server, &self.runner), "the daemon has died");
            match self.runner.ending(&probe) {
                Some(status) if status.success() => return Ok(()),
                Some(status) if status.code() == Some(NOT_FOUND) => return Err(probe.failure(status)),
                Some(status) => refusal = Some(probe.failure(status)),
                None => {}
            }
            self.runner.tick()?;
        }
        Err(refusal.map_or_else(|| anyhow!("{late}"), |refusal| refusal.context(late.clone())))
    }

    pub fn warm_up(&mut self) -> Result<()> {
        self.settings.warmup.as_ref().map_or(Ok(()), |warmup| self.run(warmup))
    }

    pub fn run(&mut self, command: &str) -> Result<()> {
        self.attend(self.task(command).without_stdout())
    }

    /// Runs a command whose output is worth showing if it fails.
    pub fn check(&mut self, command: &str) -> Result<()> {
        self.attend(self.task(command))
    }

    /// Runs a workload that must succeed, but does not wait for ever on the client of a dead daemon.
    fn attend(&mut self, task: Task) -> Result<()> {
        let (client, server) = (self.runner.start(LOG, task)?, self.server.as_ref());
        self.runner.wait(Duration::MAX, |it| Ok(it.ending(&client).is_some() || has_died(server, it)))?;
        ensure!(self.runner.wait(GRACE, |it| Ok(it.ending(&client).is_some()))?, "the daemon has died");
        self.runner.finish(&client)
    }

    /// Trains under `dwell count`, which writes `profile`. With a daemon, it is the daemon that is counted.
    pub fn count(&mut self, train: &str, profile: &Path) -> Result<()> {
        let started = profile.with_extension("started");
        _ = fs::remove_file(&started);
        let serve = self.settings.serve.as_ref().map(|serve| Task::counted_daemon(serve, profile, &started));
        self.serving_by(serve, |it| {
            it.warm_up()?;
            let Some(counter) = it.server.clone() else {
                return it.attend(it.with_artifact(Task::counted(train, profile)).without_stdout());
            };
            it.runner
                .wait(Duration::MAX, |runner| Ok(started.exists() || runner.ending(&counter).is_some()))?;
            it.runner.signal(&counter, Signal::SIGUSR1)?;
            it.run(train)?;
            // The first signal ends the counter's shell, and a later one its wait for the daemon.
            while it.runner.ending(&counter).is_none() {
                it.runner.signal(&counter, Signal::SIGTERM)?;
                it.runner.tick()?;
            }
            Ok(())
        })
    }

    /// The seconds that a command takes, or else the figure that it prints.
    pub fn measure(&mut self, command: &str, figure: Option<&regex_lite::Regex>) -> Result<f64> {
        let Some(pattern) = figure else {
            let began = Instant::now();
            return self.run(command).map(|()| began.elapsed().as_secs_f64());
        };
        self.check(command)?;
        let output = fs::read(self.runner.log(LOG))?;
        read_figure(&String::from_utf8_lossy(&output), pattern)
            .with_context(|| format!("the output of `{command}`"))
    }
}

/// A daemon that puts itself in the background ends its first process with success.
fn has_died(server: Option<&Child>, runner: &Runner) -> bool {
    server.and_then(|server| runner.ending(server)).is_some_and(|status| !status.success())
}

/// A workload may end by killing its daemon.
fn is_crash(status: ExitStatus) -> bool {
    !status.success()
        && !matches!(fatal_signal(status), Some(Signal::SIGINT | Signal::SIGTERM | Signal::SIGKILL))
}

/// The geometric mean of all matches: a load tool may print one for each kind of request.
fn read_figure(output: &str, pattern: &regex_lite::Regex) -> Result<f64> {
    let logarithm = |found: regex_lite::Captures| {
        let text = found.get(1).or(found.get(0)).map_or("", |group| group.as_str());
        let number = text.trim().parse().ok().filter(|it: &f64| *it > 0.0 && it.is_finite());
        number.map(f64::ln).with_context(|| format!("--figure finds `{text}`, which is no positive number"))
    };
    let logarithms = pattern.captures_iter(output).map(logarithm).collect::<Result<Vec<_>>>()?;
    ensure!(!logarithms.is_empty(), "nothing matches --figure `{pattern}`");
    Ok((logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}
