//! The ratio of two costs, and what it allows one to say.
//!
//! All work is on logarithms, since a busy machine multiplies times more than it adds to them.

use crate::Metric;
use crate::statistics::{Distribution, Estimate};

/// The chance that any interval of one benchmark misses its true ratio.
pub const RISK: f64 = 0.05;
/// A smaller difference is not worth a verdict: the layout of memory alone can cause it.
pub const NEGLIGIBLE: f64 = 0.01;
/// The same for costs that repeat exactly, which a longer path or environment still moves a little.
const NEGLIGIBLE_IF_EXACT: f64 = 0.001;
/// A difference is known well enough once it is this many times its margin.
const CLEAR_MARGINS: f64 = 3.0;
/// Runs that are not interleaved are judged by the medians of this many stretches of time.
const STRETCHES: usize = 10;
/// What a machine may drift between two sessions without showing it in either.
const SESSION_DRIFT: f64 = 0.02;

/// What can be said of one contender against another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It costs less, beyond noise.
    Faster,
    /// It costs more, beyond noise.
    Slower,
    /// No difference was shown.
    Same,
}

impl Verdict {
    /// `faster`, `slower` or `same`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Same => "same",
        }
    }
}

/// One cost over another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    /// Above 1 is slower.
    pub ratio: f64,
    /// The interval's lower end; 0 after one run.
    pub low: f64,
    /// The interval's upper end; infinite after one run.
    pub high: f64,
}

impl Comparison {
    fn new(logarithm: f64, margin: f64) -> Self {
        Self { ratio: logarithm.exp(), low: (logarithm - margin).exp(), high: (logarithm + margin).exp() }
    }

    /// The ratio of costs that are each the same in every run.
    fn exact(reference: &[f64], costs: &[f64]) -> Option<Self> {
        let ratio = constant(costs)? / constant(reference)?;
        Some(Self { ratio, low: ratio, high: ratio })
    }

    /// Whether there was no noise at all.
    pub fn is_exact(self) -> bool {
        self.low == self.high
    }

    /// A warning if the verdict is "same" and the interval has room for a notable difference.
    pub fn doubt(self) -> Option<String> {
        const PERCENT: f64 = 5.0;
        let is_wide = (1.0 - self.low).max(self.high - 1.0) > PERCENT / 100.0;
        let warning = "The runs are too few or too noisy to rule out a difference";
        (self.verdict() == Verdict::Same && is_wide)
            .then(|| format!("{warning} of {PERCENT}%; raise --budget or --runs."))
    }

    /// Compares costs round by round, which cancels whatever drift is slower than a round.
    pub(crate) fn paired(reference: &[f64], costs: &[f64], risk: f64) -> Self {
        let centre =
            Distribution::new(reference.iter().zip(costs).map(|(old, new)| (new / old).ln())).centre();
        Self::exact(reference, costs).unwrap_or_else(|| Self::new(centre.value, centre.margin(risk)))
    }

    /// Compares costs from two sessions, each in the order of its runs.
    pub(crate) fn unpaired(reference: &[f64], costs: &[f64], metric: Metric, risk: f64) -> Self {
        let difference = level(costs).minus(level(reference));
        let drift = if metric.is_counted() { 0.0 } else { SESSION_DRIFT };
        Self::exact(reference, costs)
            .unwrap_or_else(|| Self::new(difference.value, difference.margin(risk) + drift))
    }

    /// A difference counts if the interval leaves out 1, and the ratio is not negligibly near it.
    pub fn verdict(self) -> Verdict {
        let negligible = if self.is_exact() { NEGLIGIBLE_IF_EXACT } else { NEGLIGIBLE };
        match self.ratio {
            ratio if self.low > 1.0 && ratio >= 1.0 + negligible => Verdict::Slower,
            ratio if self.high < 1.0 && ratio <= 1.0 - negligible => Verdict::Faster,
            _ => Verdict::Same,
        }
    }

    /// Whether more runs would add little.
    pub(crate) fn is_clear(self) -> bool {
        (self.high / self.ratio).ln() <= NEGLIGIBLE.max(self.ratio.ln().abs() / CLEAR_MARGINS)
    }

    /// Whether it is slower beyond noise, and by more than this fraction.
    pub fn exceeds(self, limit: f64) -> bool {
        (self.is_exact() || self.verdict() == Verdict::Slower) && self.ratio > 1.0 + limit
    }
}

/// The logarithm of a typical cost. Neighbouring runs are alike, so each stretch counts as one value.
pub fn level(costs: &[f64]) -> Estimate {
    let stretches = costs.chunks(costs.len().div_ceil(STRETCHES));
    Distribution::new(stretches.map(|stretch| Distribution::new(stretch.iter().copied()).median().ln()))
        .centre()
}

/// The cost that every one of several runs had.
pub fn constant(costs: &[f64]) -> Option<f64> {
    let (first, rest) = costs.split_first()?;
    (!rest.is_empty() && rest.iter().all(|cost| cost == first)).then_some(*first)
}
