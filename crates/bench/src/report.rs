//! The figures, verdicts and warnings of a measurement.

use dwell_analysis::diff::Change;

use crate::compare::{RISK, constant};
use crate::counting::grown;
use crate::rounds::Stop;
use crate::{Baseline, Comparison, Distribution, Job, Machine, Measurement, Metric, Run, Verdict};

/// Below this many seconds, a shell's start is a notable part of a time.
const SHELL_MATTERS: f64 = 0.01;
/// A first run is called cold if it takes this many times as long as any other.
const COLD: f64 = 1.5;

/// One job against another, or against its baseline.
#[derive(Clone, Debug)]
pub struct Judgement {
    /// The median cost that it is judged against.
    pub reference: f64,
    /// Its cost over that.
    pub comparison: Comparison,
    /// For a counted metric, the functions whose self cost grew the most.
    pub grown: Vec<(String, Change)>,
}

/// One job's results.
#[derive(Clone, Debug)]
pub struct Outcome<'a> {
    /// What was run.
    pub job: &'a Job,
    /// Its runs, in their order.
    pub runs: &'a [Run],
    /// Their costs, in the same order.
    pub costs: &'a [f64],
    /// The same, sorted.
    pub cost: Distribution,
    /// Against the first job, for every other.
    pub against_first: Option<Judgement>,
    /// Against the baseline.
    pub against_baseline: Option<Judgement>,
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
        let [first, baseline] = self.comparisons();
        baseline.or(first)
    }

    /// The functions that grew, if what a gate judges has grown and was counted.
    pub fn culprits(&self) -> Option<&[(String, Change)]> {
        let judgement = self.against_baseline.as_ref().or(self.against_first.as_ref())?;
        (judgement.comparison.low > 1.0 && !judgement.grown.is_empty()).then_some(&judgement.grown)
    }

    /// Against the first job, and against the baseline.
    pub fn comparisons(&self) -> [Option<Comparison>; 2] {
        [&self.against_first, &self.against_baseline].map(|it| it.as_ref().map(|it| it.comparison))
    }

    fn notes(&self, metric: Metric) -> Vec<String> {
        let (name, mut notes) = (&self.job.name, Vec::new());
        let failures = self.runs.iter().filter(|run| !run.status.success()).count();
        if failures > 0 {
            notes.push(format!("`{name}` failed in {failures} of {} runs.", self.runs.len()));
        }
        if metric.is_counted() {
            let varies = self.costs.len() > 1 && constant(self.costs).is_none();
            notes.extend(varies.then(|| {
                format!("`{name}` does not do the same work in each run: look for threads, clocks and random seeds.")
            }));
            return notes;
        }
        if self.job.command.in_shell && self.cost.median() < SHELL_MATTERS {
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
    /// What their costs are.
    pub metric: Metric,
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
        let &Measurement { ref jobs, ref counters, metric, ref functions, ref rounds } = measurement;
        let median = |costs: &[f64]| Distribution::new(costs.iter().copied()).median();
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
                costs: times,
                cost: Distribution::new(times.iter().copied()),
                against_first: index.checked_sub(1).map(|other| Judgement {
                    reference: median(&rounds.costs[0]),
                    comparison: rounds.comparisons[other],
                    grown: grown(&functions[0], &functions[index]),
                }),
                against_baseline: saved.map(|saved| Judgement {
                    reference: median(&saved.times),
                    comparison: Comparison::unpaired(&saved.times, times, metric, RISK / jobs.len() as f64),
                    grown: grown(&saved.functions, &functions[index]),
                }),
            });
        }
        let machine = Machine::current();
        // Counts depend only on the processor, by which the C library chooses its routines.
        let differs =
            |there: &Machine| if metric.is_counted() { there.cpu != machine.cpu } else { *there != machine };
        let foreign_machine = baseline.map(|it| it.machine.clone()).filter(differs);
        notes.extend(foreign_machine.iter().map(|there| {
            let differences = there.differences(&machine).join("; ");
            format!("The baseline is from another machine ({differences}), so a difference may not be the program's.")
        }));
        notes.extend(outcomes.iter().flat_map(|it| it.notes(metric)));
        notes.extend(outcomes.iter().flat_map(Outcome::comparisons).flatten().find_map(Comparison::doubt));
        Self { outcomes, metric, counters, stop: rounds.stop, machine, foreign_machine, notes }
    }

    /// The last job against the first, or a lone job against its baseline.
    pub fn headline(&self) -> Option<Comparison> {
        self.outcomes.last().and_then(|last| last.comparisons()[0].or(last.gated()))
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
