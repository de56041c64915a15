//! Decides whether a difference is more than two runs of one program would show.
//!
//! Three things differ between such runs. Samples fall elsewhere, by a variance that the weights give.
//! The machine runs faster or slower as a whole, by a factor that the median function reveals, as far
//! as unchanged code bears it out. And each
//! function's speed strays from that factor, since caches and neighbours do not slow all code alike; how
//! far shows in the scatter of the bulk of the functions.

use dwell_profile::{Metric, Unit};

use crate::{Measure, Weight};

/// The chance that anything at all is flagged between two runs of one program.
const FALSE_ALARM_RATE: f64 = 0.05;
/// The standard deviation of one function's speed between runs on a quiet machine, as a part of its cost.
const LEAST_STRAY: f64 = 0.04;
/// Scatter beyond this is put down to the program.
const MOST_STRAY: f64 = 0.15;
/// The part of the common change that may apply to one function and not to another.
const UNEVEN_DRIFT: f64 = 0.25;
/// A common factor beyond this, or its inverse, is put down to the program.
const MAX_DRIFT: f64 = 1.5;
/// So is one beyond this, unless code that is known to be unchanged moved as far.
const PRESUMED_DRIFT: f64 = 1.15;
/// A function bears witness to the machine from this many observations in both profiles together.
const WITNESS_OBSERVATIONS: u64 = 30;
/// With fewer witnesses, a change in one of them cannot be told from a change in all.
const FEWEST_WITNESSES: usize = 3;
/// Scatter is read from this many of the best-sampled witnesses, and not from fewer.
const SCATTER_WITNESSES: usize = 8;
/// So many of those may have changed for real without raising the scatter.
const SCATTER_OUTLIERS: usize = 2;

/// One function, as evidence of the machine's speed.
pub(super) struct Witness {
    /// Its self cost before and after.
    pub own: [Weight; 2],
    /// It is in the same build of the same module, under the same command.
    pub is_unchanged: bool,
}

/// What two profiles may differ by without meaning anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Noise {
    /// The factor by which the typical function's cost changed, or 1.
    pub drift: f64,
    stray: f64,
    /// The value of a typical observation in each profile, or none if its metric is exact.
    observation: [Option<f64>; 2],
    /// How many standard deviations a difference must exceed.
    threshold: f64,
}

impl Noise {
    /// Fits the noise to each function's self cost before and after, for judging `tests` differences.
    pub fn new(measures: [&Measure; 2], functions: impl Iterator<Item = Witness>, tests: usize) -> Self {
        let typical = |measure: &Measure| match measure.total {
            Weight { value, observations: 0, .. } => value as f64,
            Weight { value, squares, .. } => squares / value as f64,
        };
        let mut noise = Self {
            drift: 1.0,
            stray: 0.0,
            observation: measures.map(|measure| (!measure.metric().exact).then(|| typical(measure))),
            // Bonferroni's correction, with the bound P(|Z| > z) ≤ exp(-z²/2).
            threshold: (2.0 * (tests.max(1) as f64 / FALSE_ALARM_RATE).ln()).sqrt(),
        };
        let metric = measures[1].metric();
        let is_work =
            metric.exact || metric.unit == Unit::Bytes || metric.name == Metric::SAMPLED_INSTRUCTIONS;
        if metric.unit == Unit::Nanoseconds || !is_work {
            let observations = |[before, after]: &[Weight; 2]| before.observations + after.observations;
            let is_witness = |pair: &[Weight; 2]| {
                pair[0].value.min(pair[1].value) > 0 && observations(pair) >= WITNESS_OBSERVATIONS
            };
            let functions: Vec<_> = functions.filter(|function| is_witness(&function.own)).collect();
            let unchanged: Vec<_> = functions.iter().filter(|it| it.is_unchanged).map(|it| it.own).collect();
            let vouched = common_factor(&unchanged).clamp(1.0 / MAX_DRIFT, MAX_DRIFT);
            let mut witnesses: Vec<_> = functions.iter().map(|function| function.own).collect();
            witnesses.sort_by_key(|pair| std::cmp::Reverse(observations(pair)));
            let factor = common_factor(&witnesses);
            noise.drift = factor.clamp(vouched.min(1.0 / PRESUMED_DRIFT), vouched.max(PRESUMED_DRIFT));
            let uneven = if noise.drift == factor { UNEVEN_DRIFT * factor.ln() } else { 0.0 };
            noise.stray = LEAST_STRAY.hypot(uneven).max(noise.scatter(&witnesses, factor));
        }
        noise
    }

    /// Whether the change from the first weight to the second is beyond noise.
    pub fn is_exceeded(&self, weights: [Weight; 2]) -> bool {
        let [before, after] = weights.map(|weight| weight.value as f64);
        // A sleep does not follow the machine's speed, so anything from no drift to all of it is expected.
        let expected = after.clamp(before * self.drift.min(1.0), before * self.drift.max(1.0));
        let straying = self.stray * f64::midpoint(expected, after);
        (after - expected).abs()
            > self.threshold * (self.sampling_variance(weights) + straying * straying).sqrt()
    }

    fn sampling_variance(&self, weights: [Weight; 2]) -> f64 {
        let variance = |(weight, typical): (Weight, Option<f64>)| match typical {
            None => 0.0,
            // Time that only a clock saw is taken to be as uncertain as sampled time.
            Some(typical) if weight.observations == 0 => weight.value as f64 * typical,
            Some(_) => weight.squares,
        };
        weights.into_iter().zip(self.observation).map(variance).sum()
    }

    /// How far the witnesses stray from `factor`, beyond what sampling explains.
    fn scatter(&self, witnesses: &[[Weight; 2]], factor: f64) -> f64 {
        let Some(witnesses) = witnesses.first_chunk::<SCATTER_WITNESSES>() else { return 0.0 };
        let mut excesses = witnesses.map(|pair| {
            let (expected, after) = (pair[0].value as f64 * factor, pair[1].value as f64);
            ((after - expected).powi(2) - self.sampling_variance(pair)).max(0.0).sqrt()
                / f64::midpoint(expected, after)
        });
        excesses.sort_by(|a, b| b.total_cmp(a));
        // The third largest of eight normal deviations is about one standard deviation.
        excesses[SCATTER_OUTLIERS].min(MOST_STRAY)
    }
}

/// The median ratio of the witnesses.
fn common_factor(witnesses: &[[Weight; 2]]) -> f64 {
    if witnesses.len() < FEWEST_WITNESSES {
        return 1.0;
    }
    let mut ratios: Vec<_> = witnesses.iter().map(|&[before, after]| after.fraction_of(before)).collect();
    ratios.sort_by(f64::total_cmp);
    // Of two middle values the milder one is taken, lest a change in half of the functions pass as drift.
    1f64.clamp(ratios[(ratios.len() - 1) / 2], ratios[ratios.len() / 2])
}
