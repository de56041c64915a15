//! The figures, verdicts and warnings of a measurement.

use crate::compare::RISK;
use crate::rounds::Stop;
use crate::{Baseline, Comparison, Distribution, Job, Machine, Measurement, Run, Verdict};

/// "Same" comes with a warning if the interval has room for a difference this large.
const NOTABLE: f64 = 0.05;
/// Below this many seconds, a shell's start is a notable part of a time.
const SHELL_MATTERS: f64 = 0.01;
/// A first run is called cold if it takes this many times as long as any other.
const COLD: f64 = 1.5;

/// One job's results.
#[derive(Clone, Debug)]
pub struct Outcome<'a> {
    /// What was run.
    pub job: &'a Job,
    /// Its runs, in their order.
    pub runs: &'a [Run],
    /// Their wall times in seconds.
    pub wall: Distribution,
    /// Against the first job, for every other.
    pub against_first: Option<Comparison>,
    /// The baseline's median in seconds, and this job against the baseline.
    pub against_baseline: Option<(f64, Comparison)>,
}

impl Outcome<'_> {
    /// The mean of a figure over the runs. The kernel's figures are too coarse for a median.
    pub fn mean(&self, figure: impl Fn(&Run) -> f64) -> f64 {
        Distribution::new(self.runs.iter().map(figure)).mean()
    }

    /// The mean page faults of a run: minor and major.
    pub fn faults(&self) -> [f64; 2] {
        [self.mean(|run| run.minor_faults as f64), self.mean(|run| run.major_faults as f64)]
    }

    /// The mean context switches of a run: voluntary and involuntary.
    pub fn switches(&self) -> [f64; 2] {
        [self.mean(|run| run.voluntary_switches as f64), self.mean(|run| run.involuntary_switches as f64)]
    }

    /// The greatest peak memory of any run, in bytes.
    pub fn max_rss(&self) -> u64 {
        self.runs.iter().map(|run| run.max_rss).max().unwrap_or(0)
    }

    /// The mean count of one of [`Report::counters`], over the runs in which it was counted.
    pub fn count(&self, counter: usize) -> Option<f64> {
        let counts = Distribution::new(self.runs.iter().filter_map(|run| run.counts[counter]));
        Some(counts.mean()).filter(|mean| mean.is_finite())
    }

    /// What a regression gate judges: against the baseline if there is one, or else the first job.
    pub fn gated(&self) -> Option<Comparison> {
        self.against_baseline.map(|(_, comparison)| comparison).or(self.against_first)
    }

    fn notes(&self) -> Vec<String> {
        let (name, mut notes) = (&self.job.name, Vec::new());
        let failures = self.runs.iter().filter(|run| !run.status.success()).count();
        if failures > 0 {
            notes.push(format!("`{name}` failed in {failures} of {} runs.", self.runs.len()));
        }
        if self.job.command.in_shell && self.wall.median() < SHELL_MATTERS {
            notes
                .push(format!("`{name}` runs in a shell, whose start is a notable part of so short a time."));
        }
        if let [first, rest @ ..] = self.runs
            && rest.len() > 1
            && rest.iter().all(|run| first.wall > COLD * run.wall)
        {
            notes.push(format!(
                "The first run of `{name}` was much the slowest; --warmup fills caches first."
            ));
        }
        notes
    }
}

/// What a benchmark found.
#[derive(Clone, Debug)]
pub struct Report<'a> {
    /// One for each job, in their order.
    pub outcomes: Vec<Outcome<'a>>,
    /// The events that were counted.
    pub counters: &'a [String],
    /// Why the rounds ended.
    pub stop: Stop,
    /// Where they ran.
    pub machine: Machine,
    /// The baseline's machine, if it is another.
    pub foreign_machine: Option<Machine>,
    /// What a reader of the figures should know.
    pub notes: Vec<String>,
}

impl<'a> Report<'a> {
    /// Judges each job against the first, and against its times in the baseline.
    pub fn new(measurement: &'a Measurement, baseline: Option<&Baseline>) -> Self {
        let Measurement { jobs, counters, rounds } = measurement;
        let names: Vec<_> = jobs.iter().map(|(job, _)| job.name.as_str()).collect();
        let (mut outcomes, mut notes) = (Vec::new(), Vec::new());
        for (index, ((job, runs), times)) in jobs.iter().zip(&rounds.costs).enumerate() {
            let saved = baseline.and_then(|baseline| baseline.find(&names, index));
            if let Some(saved) = saved.filter(|saved| saved.command != job.name) {
                notes.push(format!("The baseline is of another command, `{}`.", saved.command));
            }
            outcomes.push(Outcome {
                job,
                runs,
                wall: Distribution::new(times.iter().copied()),
                against_first: index.checked_sub(1).map(|other| rounds.comparisons[other]),
                against_baseline: saved.map(|saved| {
                    let median = Distribution::new(saved.times.iter().copied()).median();
                    (median, Comparison::unpaired(&saved.times, times, RISK / jobs.len() as f64))
                }),
            });
        }
        let machine = Machine::current();
        let foreign_machine = baseline.map(|it| it.machine.clone()).filter(|there| *there != machine);
        notes.extend(foreign_machine.iter().map(|there| {
            let differences = there.differences(&machine).join("; ");
            format!("The baseline is from another machine ({differences}), so a difference may not be the program's.")
        }));
        notes.extend(outcomes.iter().flat_map(Outcome::notes));
        let mut comparisons = outcomes
            .iter()
            .flat_map(|it| it.against_first.into_iter().chain(it.against_baseline.map(|it| it.1)));
        if comparisons
            .any(|it| it.verdict() == Verdict::Same && (it.low < 1.0 - NOTABLE || it.high > 1.0 + NOTABLE))
        {
            notes.push(format!(
                "The runs are too few or too noisy to rule out a difference of {:.0}%; raise --budget or --runs.",
                NOTABLE * 100.0
            ));
        }
        Self { outcomes, counters, stop: rounds.stop, machine, foreign_machine, notes }
    }

    /// The last job against the first, or a lone job against its baseline.
    pub fn headline(&self) -> Option<Comparison> {
        self.outcomes.last().and_then(|last| last.against_first.or(last.gated()))
    }

    /// The verdict of the [`headline`](Self::headline). A lone job is the same as itself.
    pub fn verdict(&self) -> Verdict {
        self.headline().map_or(Verdict::Same, Comparison::verdict)
    }

    /// The jobs that are slower beyond noise and by more than the fraction `limit`, and by how much.
    pub fn regressions(&self, limit: f64) -> Vec<(&Job, Comparison)> {
        let gated = self.outcomes.iter().filter_map(|outcome| Some((outcome.job, outcome.gated()?)));
        gated.filter(|(_, comparison)| comparison.exceeds(limit)).collect()
    }
}
