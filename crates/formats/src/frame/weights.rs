//! Weights that a file gives without a unit, and which may have fractions.
//!
//! A profile holds whole numbers. So such weights are summed exactly in billionths, and then stored in the
//! largest unit that loses nothing: as they are, or in thousandths, millionths or billionths.

use std::fmt;

use dwell_profile::{IdMap, Metric, Sample, StackId, ThreadId, Unit};

use crate::{Draft, Error, Result};

const ONE: u128 = 1_000_000_000;

/// The units for fractions, each with its number of decimal places.
const FRACTIONS: [(&str, u32); 3] = [("thousandths", 3), ("millionths", 6), ("billionths", 9)];

/// Weights that add up to more than this are not taken for numbers of samples.
const MOST_SAMPLES: u128 = 10_000_000;

/// A number that is not negative, to nine decimal places.
#[derive(Clone, Copy, Default)]
pub struct Decimal(u128);

impl Decimal {
    /// Reads `12`, `0.25` or `1e3`.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text =
            str::from_utf8(text).ok().filter(|text| text.starts_with(|it: char| it.is_ascii_digit()))?;
        match text.parse::<u64>() {
            Ok(whole) => Some(Self(u128::from(whole) * ONE)),
            Err(_) => Self::new(text.parse().ok()?),
        }
    }

    /// Refuses what is negative or past 64 bits.
    pub fn new(value: f64) -> Option<Self> {
        // Through the shortest decimal form, because 0.1 times a billion is not whole in binary.
        let text = (0.0..u64::MAX as f64).contains(&value).then(|| value.abs().to_string())?;
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let tenths: u128 = format!("{whole}{fraction:0<10.10}").parse().ok()?;
        Some(Self((tenths + 5) / 10))
    }

    /// Seconds as nanoseconds.
    pub fn billionths(self) -> Option<u64> {
        self.0.try_into().ok()
    }
}

/// A metric's value as its file gave it: with a decimal point again, if the unit is a fraction.
pub struct Unscaled<'a>(pub u64, pub &'a Unit);

impl fmt::Display for Unscaled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(&(_, places)) = FRACTIONS.iter().find(|(name, _)| *name == self.1.name()) else {
            return self.0.fmt(f);
        };
        let one = 10u64.pow(places);
        write!(f, "{}.{:02$}", self.0 / one, self.0 % one, places as usize)
    }
}

/// The sums of one column of weights.
#[derive(Default)]
pub struct Weights {
    positions: IdMap<StackId, ThreadId, usize>,
    /// The sample's observations count the entries of the file.
    sums: Vec<(Sample, u128)>,
}

impl Weights {
    /// Adds one entry of the file.
    pub fn add(&mut self, sample: Sample, weight: Decimal) {
        let position = self.positions.get_or_insert_with(sample.stack, sample.thread, || {
            self.sums.push((Sample { observations: 0, ..sample }, 0));
            self.sums.len() - 1
        });
        let (sample, sum) = &mut self.sums[position];
        sample.observations = sample.observations.saturating_add(1);
        *sum = sum.saturating_add(weight.0);
    }

    /// Stores them as a metric. Returns false if they do not say how many samples stand behind them.
    pub fn store(self, name: &str, draft: &mut Draft) -> Result<bool> {
        let total = self.sums.iter().fold(0u128, |total, (_, sum)| total.saturating_add(*sum));
        let common = self.sums.iter().fold(0, |common, (_, sum)| greatest_common_divisor(common, *sum));
        let fractions =
            FRACTIONS.map(|(name, places)| (Unit::Other(name.to_owned()), ONE / 10u128.pow(places)));
        let units = [(Unit::Count, ONE)].into_iter().chain(fractions);
        let mut fitting = units.filter(|(_, step)| total / step <= u64::MAX.into());
        let chosen = fitting.clone().find(|(_, step)| common % step == 0).or_else(|| fitting.next_back());
        let (unit, step) =
            chosen.ok_or_else(|| Error::new(format!("the total of `{name}` does not fit in 64 bits")))?;
        // Whole weights are numbers of samples, or those times one period.
        let is_period = |&period: &u128| step == ONE && period > 0 && total / period <= MOST_SAMPLES;
        let period = [ONE, common].into_iter().find(is_period);
        if step < ONE {
            draft.note(format!("The file's values have fractions, so `{name}` is given in {}.", unit.name()));
        }
        let metric = draft.metric(Metric::sampled(name, unit))?;
        for (sample, sum) in self.sums {
            let observations = period.map_or(sample.observations, |period| (sum / period) as u32);
            draft.push_one(Sample { observations, ..sample }, metric, (sum / step) as u64)?;
        }
        Ok(period.is_some())
    }
}

fn greatest_common_divisor(mut a: u128, mut b: u128) -> u128 {
    while b > 0 {
        (a, b) = (b, a % b);
    }
    a
}
