//! Samples drawn at random by weight.

use dwell_profile::{FileId, Profile, Sample};

use crate::{Error, Measure};

/// The answer of `dwell samples`.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// The seed that repeats this draw.
    pub seed: u64,
    /// The samples in order of time, each with its value.
    pub samples: Vec<(Sample, u64)>,
}

impl Draw {
    /// Draws `count` samples, each with a chance in proportion to its value.
    ///
    /// A sample can be drawn again, so whatever takes a third of the time shows on about a third of them,
    /// even if it is one long wait.
    pub fn new(measure: &Measure, count: usize, seed: Option<u64>) -> Result<Self, Error> {
        measure.require_stacks()?;
        // A short seed is easier to type back.
        let seed = seed.unwrap_or_else(|| fastrand::u16(..).into());
        let mut random = fastrand::Rng::with_seed(seed);
        let mut points: Vec<_> = (0..count).map(|_| random.u64(..measure.total.value)).collect();
        points.sort_unstable();
        let (mut samples, mut passed) = (Vec::new(), 0);
        for (sample, weight) in measure.samples() {
            passed += weight.value;
            while points.get(samples.len()).is_some_and(|&point| point < passed) {
                samples.push((sample, weight.value));
            }
        }
        samples.sort_by_key(|(sample, _)| sample.time);
        Ok(Self { seed, samples })
    }

    /// The source file of each frame.
    pub fn files(&self, profile: &Profile) -> impl Iterator<Item = FileId> {
        self.samples
            .iter()
            .flat_map(|(sample, _)| profile.frames_of(sample.stack))
            .filter_map(|frame| frame.file)
    }
}
