//! Sums of samples, and the confidence interval of one sum's share in another.

use std::ops::AddAssign;

/// The standard normal quantile that leaves 2.5% on each side.
const Z_95: f64 = 1.959_963_984_540_054;
/// The fewest observations from which a variance is estimated without a safety margin.
const TRUSTED_OBSERVATIONS: u64 = 10;

/// A sum of samples, with what is needed to judge its precision.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    /// The sum, in the metric's unit.
    pub value: u64,
    /// How many observations stand behind it.
    pub observations: u64,
    /// The sum of each observation's squared value, which estimates the variance of `value`.
    pub squares: f64,
}

impl Weight {
    /// One sample. Its observations carry equal parts of the value. Without a value they do not count.
    #[inline]
    pub fn of(value: u64, observations: u32) -> Self {
        if value == 0 || observations == 0 {
            return Self { value, ..Self::default() };
        }
        let squares = (value as f64) * (value as f64) / f64::from(observations);
        Self { value, observations: observations.into(), squares }
    }

    /// This weight as a fraction of `total`, or 0 if that is empty.
    pub fn fraction_of(self, total: Self) -> f64 {
        if total.value == 0 { 0.0 } else { self.value as f64 / total.value as f64 }
    }

    /// A part of this weight with at most `value`, and observations in proportion.
    pub(crate) fn part(self, value: u64) -> Self {
        let part = Self { value: value.min(self.value), ..Self::default() };
        let fraction = part.fraction_of(self);
        let observations = (self.observations as f64 * fraction).round() as u64;
        Self { observations, squares: self.squares * fraction, ..part }
    }

    /// This weight's share in a `total` that includes it, with the 95% interval.
    ///
    /// It is Wilson's interval at an effective sample size: the number of equal observations that
    /// would give a ratio the same variance as these unequal ones do.
    pub fn share_of(self, total: Self) -> Share {
        let share = self.fraction_of(total);
        if total.squares == 0.0 {
            return Share { share, low: 0.0, high: 1.0 };
        }
        let (rest, scale) = (1.0 - share, (total.value as f64).powi(2));
        let others = (total.squares - self.squares).max(0.0);
        let variance = (rest * rest * self.squares + share * share * others) / scale;
        let estimable = variance > 0.0 && share > 0.0 && rest > 0.0;
        let size = if estimable { share * rest / variance } else { scale / total.squares };
        // A part that is sampled more finely than the rest is known better than the count suggests, but
        // only where both have enough observations for the variance to be believed.
        let fewest = self.observations.min(total.observations.saturating_sub(self.observations));
        let size = if fewest < TRUSTED_OBSERVATIONS { size.min(total.observations as f64) } else { size };
        let pull = Z_95 * Z_95 / size;
        let centre = (share + pull / 2.0) / (1.0 + pull);
        let reach = (pull * share * rest + pull * pull / 4.0).sqrt() / (1.0 + pull);
        Share { share, low: (centre - reach).clamp(0.0, share), high: (centre + reach).clamp(share, 1.0) }
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.observations += other.observations;
        self.squares += other.squares;
    }
}

impl std::iter::Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut total = Self::default();
        weights.for_each(|weight| total += weight);
        total
    }
}

/// A fraction from 0 to 1, with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    /// The estimate.
    pub share: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// The upper end of the interval.
    pub high: f64,
}
