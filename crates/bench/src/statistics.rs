//! Estimates that a few disturbed runs do not move.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// One value in this many is set aside at each end.
const TRIM_ONE_IN: usize = 5;
/// Beyond this, Student's distribution hardly changes, and its quantiles are slow to compute.
const MOST_FREEDOM: f64 = 1000.0;

/// Values in rising order. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct Distribution(Vec<f64>);

impl Distribution {
    /// Sorts the values.
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    /// The value below which this part of the values lies: the least for 0, and the greatest for 1.
    pub fn quantile(&self, part: f64) -> f64 {
        let place = part * (self.0.len() - 1) as f64;
        let (below, above) = (self.0[place.floor() as usize], self.0[place.ceil() as usize]);
        below + (above - below) * place.fract()
    }

    /// The middle value.
    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The median distance from the median.
    pub fn spread(&self) -> f64 {
        let median = self.median();
        Self::new(self.0.iter().map(|value| (value - median).abs())).median()
    }

    /// The arithmetic mean.
    pub fn mean(&self) -> f64 {
        self.0.iter().mean()
    }

    /// The sample standard deviation, which is NaN for one value.
    pub fn deviation(&self) -> f64 {
        self.0.iter().std_dev()
    }

    /// How many values fall in each of `bins` equal steps of their logarithm from `low` to `high`.
    /// Those outside count towards the nearest end.
    pub fn histogram(&self, low: f64, high: f64, bins: usize) -> Vec<usize> {
        let mut counts = vec![0; bins];
        for value in &self.0 {
            let part = (value / low).ln() / (high / low).ln();
            counts[((part * bins as f64) as usize).min(bins - 1)] += 1;
        }
        counts
    }

    /// The trimmed mean, with Tukey and McLaughlin's standard error.
    pub(crate) fn centre(&self) -> Estimate {
        let cut = self.0.len() / TRIM_ONE_IN;
        let kept = &self.0[cut..self.0.len() - cut];
        let winsorized = self.0.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1]));
        let freedom = (kept.len() - 1) as f64;
        let squares = winsorized.variance() * (self.0.len() - 1) as f64;
        Estimate { value: kept.mean(), variance: squares / (kept.len() as f64 * freedom), freedom }
    }
}

/// A value, the square of its standard error, and the degrees of freedom behind that.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    variance: f64,
    freedom: f64,
}

impl Estimate {
    /// The difference from an independent estimate, with Welch's degrees of freedom.
    pub fn minus(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let parts: f64 = [self, other].iter().map(|it| it.variance.powi(2) / it.freedom).sum();
        let freedom = if parts > 0.0 { variance.powi(2) / parts } else { self.freedom.min(other.freedom) };
        Self { value: self.value - other.value, variance, freedom }
    }

    /// Half the width of the interval that misses the truth with the chance `risk`. Infinite for one value.
    pub fn margin(self, risk: f64) -> f64 {
        StudentsT::new(0.0, 1.0, self.freedom.min(MOST_FREEDOM))
            .map_or(f64::INFINITY, |student| student.inverse_cdf(1.0 - risk / 2.0) * self.variance.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_agrees_with_a_table_of_students_distribution() {
        // The standard error is √(5/3) / 2, and t(0.975, 3) is 3.182.
        let centre = Distribution::new([1.0, 2.0, 3.0, 4.0]).centre();
        assert_eq!(centre.value, 2.5);
        assert!((centre.margin(0.05) - 3.182 * 0.6455).abs() < 1e-3);
        assert_eq!(Distribution::new([1.0]).centre().margin(0.05), f64::INFINITY);
    }

    #[test]
    fn one_disturbed_run_moves_nothing() {
        let times = Distribution::new([900.0, 2.0, 1.0, 4.0, 3.0]);
        assert_eq!((times.median(), times.spread(), times.centre().value), (3.0, 1.0, 3.0));
        assert_eq!(times.histogram(1.0, 10.0, 2), [3, 2]);
    }
}
