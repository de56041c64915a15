//! Decides whether a difference is more than two runs of one program would show.
//!
//! Three things differ between such runs. Samples fall elsewhere, by a variance that the weights give.
//! The machine runs faster or slower as a whole, by a factor that the median function reveals. And each
//! function's speed strays from that factor, since caches and neighbours do not slow all code alike.

use dwell_profile::Unit;

use crate::{Measure, Weight};

/// The chance that anything at all is flagged between two runs of one program.
const FALSE_ALARM_RATE: f64 = 0.05;
/// The standard deviation of one function's speed between runs, as a part of its cost.
const STRAY: f64 = 0.04;
/// The part of the common change that may apply to one function and not to another.
const UNEVEN_DRIFT: f64 = 0.25;
/// A common factor beyond this, or its inverse, is put down to the program.
const MAX_DRIFT: f64 = 1.5;
/// A function has a say in the common factor from this many observations in both profiles together.
const WITNESS_OBSERVATIONS: u64 = 30;
/// With fewer such functions, a change in one of them cannot be told from a change in all.
const FEWEST_WITNESSES: usize = 3;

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
    pub fn new(measures: [&Measure; 2], own: impl Iterator<Item = [Weight; 2]>, tests: usize) -> Self {
        let metric = measures[1].metric();
        let depends_on_speed =
            metric.unit == Unit::Nanoseconds || (!metric.exact && metric.unit != Unit::Bytes);
        let factor = if depends_on_speed { common_factor(own) } else { 1.0 };
        let drift = factor.clamp(1.0 / MAX_DRIFT, MAX_DRIFT);
        let uneven = if drift == factor { UNEVEN_DRIFT * drift.ln() } else { 0.0 };
        let typical = |measure: &Measure| measure.total.squares / measure.total.value.max(1) as f64;
        Self {
            drift,
            stray: if depends_on_speed { STRAY.hypot(uneven) } else { 0.0 },
            observation: measures.map(|measure| (!measure.metric().exact).then(|| typical(measure))),
            // Bonferroni's correction, with the bound P(|Z| > z) ≤ exp(-z²/2).
            threshold: (2.0 * (tests.max(1) as f64 / FALSE_ALARM_RATE).ln()).sqrt(),
        }
    }

    /// Whether the change from the first weight to the second is beyond noise.
    pub fn is_exceeded(&self, weights: [Weight; 2]) -> bool {
        let variance = |side: usize| match (weights[side], self.observation[side]) {
            (_, None) => 0.0,
            // Time that only a clock saw is taken to be as uncertain as sampled time.
            (Weight { value, observations: 0, .. }, Some(typical)) => value as f64 * typical,
            (weight, Some(_)) => weight.squares,
        };
        let [before, after] = weights.map(|weight| weight.value as f64);
        // A sleep does not follow the machine's speed, so anything from no drift to all of it is expected.
        let expected = after.clamp(before * self.drift.min(1.0), before * self.drift.max(1.0));
        let straying = self.stray * f64::midpoint(expected, after);
        (after - expected).abs() > self.threshold * (variance(0) + variance(1) + straying * straying).sqrt()
    }
}

/// The median ratio of the functions that have enough samples in both profiles.
fn common_factor(own: impl Iterator<Item = [Weight; 2]>) -> f64 {
    let witnesses = own.filter(|[before, after]| {
        before.value.min(after.value) > 0 && before.observations + after.observations >= WITNESS_OBSERVATIONS
    });
    let mut ratios: Vec<_> = witnesses.map(|[before, after]| after.fraction_of(before)).collect();
    if ratios.len() < FEWEST_WITNESSES {
        return 1.0;
    }
    ratios.sort_by(f64::total_cmp);
    // Of two middle values the milder one is taken, lest a change in half of the functions pass as drift.
    let (low, high) = (ratios[(ratios.len() - 1) / 2], ratios[ratios.len() / 2]);
    1f64.clamp(low, high)
}
