//! Runs commands in rounds, and collects what each run used.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use dwell_record::{Counter, Tally};

use crate::counting::Counting;
use crate::interrupt::interrupted;
use crate::launcher::Launcher;
use crate::rounds::{self, Plan, Rounds, Trial};
use crate::stage::Stage;
use crate::wire::Reply;
use crate::{Error, Functions, Job, Metric};

const USUAL_COUNTERS: [&str; 4] = ["cycles", "instructions", "branch-misses", "cache-misses"];

/// Which events to count.
#[derive(Clone, Debug)]
pub enum Counters {
    /// Cycles, instructions and misses, where the machine counts them.
    Usual,
    /// These, each of which must work.
    Exactly(Vec<Counter>),
}

/// How to measure.
#[derive(Clone, Debug)]
pub struct Options {
    /// What is compared.
    pub metric: Metric,
    /// How long to go on.
    pub plan: Plan,
    /// Rounds to run and discard first.
    pub warmup: usize,
    /// Time a command that fails, instead of stopping.
    pub ignore_failure: bool,
    /// Which events to count.
    pub counters: Counters,
}

/// What one run used, with the threads and the children that it waited for.
#[derive(Clone, Debug)]
pub struct Run {
    /// Seconds from start to exit.
    pub wall: f64,
    /// Seconds of CPU in the program.
    pub user: f64,
    /// Seconds of CPU in the kernel.
    pub system: f64,
    /// The peak resident bytes of its largest process.
    pub max_rss: u64,
    /// Page faults that needed no I/O.
    pub minor_faults: u64,
    /// Page faults that needed I/O.
    pub major_faults: u64,
    /// How often it gave up the CPU to wait.
    pub voluntary_switches: u64,
    /// How often the CPU was taken from it.
    pub involuntary_switches: u64,
    /// The count of each event, or `None` where the event got no turn on the hardware.
    pub counts: Vec<Option<f64>>,
    /// How it ended.
    pub status: ExitStatus,
}

impl Run {
    fn new(Reply { nanoseconds, status, usage, .. }: Reply, counts: Vec<Option<f64>>) -> Self {
        let seconds = |[whole, micro]: [i64; 2]| whole as f64 + micro as f64 / 1e6;
        Self {
            wall: nanoseconds.max(1) as f64 / 1e9,
            user: seconds(usage.user),
            system: seconds(usage.system),
            max_rss: usage.peak_kibibytes.cast_unsigned() * 1024,
            minor_faults: usage.minor_faults.cast_unsigned(),
            major_faults: usage.major_faults.cast_unsigned(),
            voluntary_switches: usage.voluntary_switches.cast_unsigned(),
            involuntary_switches: usage.involuntary_switches.cast_unsigned(),
            counts,
            status: ExitStatus::from_raw(status),
        }
    }
}

/// The run that is about to start.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// Whose run it is.
    pub job: &'a Job,
    /// It is part of the warm-up.
    pub warming: bool,
    /// Its round, from 1.
    pub round: usize,
}

/// All that was measured, in at least one round.
#[derive(Clone, Debug)]
pub struct Measurement {
    /// Each job with its runs.
    pub jobs: Vec<(Job, Vec<Run>)>,
    /// The names of the events in [`Run::counts`].
    pub counters: Vec<String>,
    /// What the costs are.
    pub metric: Metric,
    /// For a counted metric, each job's first run by function.
    pub functions: Vec<Functions>,
    /// The costs, compared.
    pub rounds: Rounds,
}

/// Measures the jobs against each other. `progress` is called between runs, never during one.
///
/// The cleanups run however that ends. Their outcome is returned second, so that their failure loses no result.
pub fn measure(
    jobs: &[Job],
    options: &Options,
    progress: &mut dyn FnMut(Progress),
) -> (Result<Measurement, Error>, Result<(), Error>) {
    let mut stage = Stage::default();
    (take_turns(jobs, &mut stage, options, progress), stage.clear())
}

fn take_turns<'a>(
    given: &'a [Job],
    stage: &mut Stage<'a>,
    options: &Options,
    progress: &mut dyn FnMut(Progress),
) -> Result<Measurement, Error> {
    let metric = options.metric;
    let counting = metric.is_counted().then(|| Counting::new(metric)).transpose()?;
    let jobs: Vec<_> =
        given.iter().map(|job| counting.as_ref().map_or_else(|| job.clone(), |it| it.wrap(job))).collect();
    let launcher = Launcher::start(jobs.iter().flat_map(|job| job.prepare.iter().chain([&job.command])))?;
    let (counters, tallies) = open(&options.counters, launcher.pid())?.into_iter().unzip();
    let mut runner = Runner { launcher, tallies, counting, ignore_failure: options.ignore_failure };
    // The first setup is no part of the budget.
    unless_interrupted(stage.set(&given[0]))?.ok_or(Error::Interrupted)?;
    let mut run = |index: usize| {
        unless_interrupted(stage.set(&given[index]).and_then(|()| runner.prepare_and_run(&jobs[index])))
    };
    for round in 1..=options.warmup {
        for (index, job) in jobs.iter().enumerate() {
            progress(Progress { job, warming: true, round });
            run(index)?.ok_or(Error::Interrupted)?;
        }
    }
    let (mut runs, mut functions) = (vec![Vec::new(); jobs.len()], vec![Functions::new(); jobs.len()]);
    let rounds = rounds::run(jobs.len(), &options.plan, |index| {
        let (job, began) = (&jobs[index], Instant::now());
        progress(Progress { job, warming: false, round: runs[index].len() + 1 });
        let Some((run, counted)) = run(index)? else { return Ok::<_, Error>(None) };
        let cost = counted.as_ref().map_or(run.wall, |counted| counted.values().sum::<u64>() as f64);
        if runs[index].is_empty() {
            functions[index] = counted.unwrap_or_default();
        }
        runs[index].push(run);
        Ok(Some(Trial { cost, took: began.elapsed() }))
    })?;
    let complete = rounds.costs.first().map(Vec::len).filter(|&done| done > 0).ok_or(Error::Interrupted)?;
    runs.iter_mut().for_each(|runs| runs.truncate(complete));
    Ok(Measurement { jobs: jobs.iter().cloned().zip(runs).collect(), counters, metric, functions, rounds })
}

/// `None` after Ctrl-C, which reaches the command too, so that its outcome says nothing about it.
fn unless_interrupted<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    if interrupted() { Ok(None) } else { outcome.map(Some) }
}

fn open(counters: &Counters, pid: u32) -> Result<Vec<(String, Tally)>, Error> {
    let open = |counter: &Counter| match Tally::open(counter, pid) {
        Ok(tally) => Ok((counter.name.clone(), tally)),
        Err(cause) => Err(Error::Counter(counter.name.clone(), cause)),
    };
    match counters {
        Counters::Usual => {
            Ok(USUAL_COUNTERS.iter().filter_map(|name| open(&name.parse().ok()?).ok()).collect())
        }
        Counters::Exactly(counters) => counters.iter().map(open).collect(),
    }
}

struct Runner<'a> {
    launcher: Launcher<'a>,
    tallies: Vec<Tally>,
    counting: Option<Counting>,
    ignore_failure: bool,
}

impl Runner<'_> {
    fn prepare_and_run(&mut self, job: &Job) -> Result<(Run, Option<Functions>), Error> {
        if let Some(prepare) = &job.prepare {
            let reply = self.launcher.run(prepare)?;
            self.launcher.require_success(prepare, reply)?;
        }
        self.counts()?;
        let reply = self.launcher.run(&job.command)?;
        let counted = self.counting.as_ref().map(Counting::take).transpose()?;
        // A run that has no counts is dwell's failure, which cannot be ignored.
        if matches!(counted, Some(None)) {
            return Err(self.launcher.failure(&job.command, reply));
        }
        if !self.ignore_failure {
            self.launcher.require_success(&job.command, reply)?;
        }
        Ok((Run::new(reply, self.counts()?), counted.flatten()))
    }

    /// The events since the last call.
    fn counts(&mut self) -> std::io::Result<Vec<Option<f64>>> {
        self.tallies.iter_mut().map(Tally::take).collect()
    }
}
