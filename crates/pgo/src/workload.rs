//! Runs workloads, with the daemon that they need started before and gone after.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::libc::{SIGINT, SIGKILL, SIGTERM};

use crate::process::{Child, Runner, Task};
use crate::{Interrupted, Settings};

const LOG: &str = "workload";
/// A shell exits with this plus the number of the signal that ended its command.
const SIGNALLED: i32 = 128;

pub struct Workloads<'a> {
    pub runner: Runner,
    settings: &'a Settings,
    artifact: PathBuf,
    /// Whether a copy of some build has been installed outside the tree.
    pub has_deployed: bool,
}

impl<'a> Workloads<'a> {
    pub fn new(runner: Runner, settings: &'a Settings, artifact: PathBuf) -> Self {
        Self { runner, settings, artifact, has_deployed: false }
    }

    fn task(&self, text: &str) -> Task {
        let mut task = Task::new(text);
        task.command.env("DWELL_ARTIFACT", &self.artifact);
        task
    }

    /// Calls `work` with the daemon ready, if there is one. However that ends, no process is left.
    pub fn serving<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut server = None;
        let result = self.start(&mut server).and_then(|()| work(self));
        // A daemon's crash explains its client's failure. It also spoils a success, which was another daemon's.
        let result = match (result, self.crash(server.as_ref())) {
            (Err(error), _) if error.is::<Interrupted>() => Err(error),
            (_, Some(crash)) => Err(crash),
            (result, None) => result,
        };
        let stop = self.settings.stop.as_ref().map(|stop| self.task(stop).with_terminal());
        let stopped = stop.map_or(Ok(()), |stop| self.runner.run("stop", stop));
        self.runner.end_all()?;
        match stopped {
            Err(error) if result.is_ok() || error.is::<Interrupted>() => Err(error),
            _ => result,
        }
    }

    fn start(&mut self, server: &mut Option<Child>) -> Result<()> {
        if let Some(deploy) = &self.settings.deploy {
            self.has_deployed = true;
            self.runner.run("deploy", self.task(deploy).with_terminal())?;
        }
        if let Some(serve) = &self.settings.serve {
            *server = Some(self.runner.start("serve", self.task(serve))?);
        }
        let Some(ready) = &self.settings.ready else { return Ok(()) };
        let (limit, began) = (self.settings.ready_within()?, Instant::now());
        loop {
            let probe = self.runner.start("ready", self.task(ready))?;
            self.runner
                .wait(limit.saturating_sub(began.elapsed()), |runner| Ok(runner.ending(&probe).is_some()))?;
            if let Some(crash) = self.crash(server.as_ref()) {
                return Err(crash);
            }
            if self.runner.ending(&probe).is_some_and(|status| status.success()) {
                return Ok(());
            }
            let limit_text = humantime::format_duration(limit);
            ensure!(
                began.elapsed() < limit,
                "`{ready}` did not succeed within {limit_text}; see --ready-timeout"
            );
            self.runner.tick()?;
        }
    }

    /// A daemon that puts itself in the background ends its first process with success, and a workload may end by
    /// killing it.
    fn crash(&self, server: Option<&Child>) -> Option<anyhow::Error> {
        let server = server?;
        let is_crash = |status: &ExitStatus| {
            let signal = status.signal().or(status.code().map(|code| code - SIGNALLED));
            !status.success() && !matches!(signal, Some(SIGINT | SIGTERM | SIGKILL))
        };
        self.runner.ending(server).filter(is_crash).map(|status| server.failure(status))
    }

    pub fn warm_up(&mut self) -> Result<()> {
        self.settings.warmup.as_ref().map_or(Ok(()), |warmup| self.run(warmup))
    }

    pub fn run(&mut self, command: &str) -> Result<()> {
        self.runner.run(LOG, self.task(command).without_stdout())
    }

    /// Runs a command whose output is worth showing if it fails.
    pub fn check(&mut self, command: &str) -> Result<()> {
        self.runner.run(LOG, self.task(command))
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
