//! The costs of one stretch of time, summed by process and stack.

use std::collections::BTreeMap;

use dwell_profile::{MetricId, ProcessId, Profile, Samples, StackId};
use rustc_hash::FxHashMap;

use crate::request::{self, Period, Request};
use crate::series::{Kind, Labels};
use crate::{Error, Naming};

#[derive(Default)]
pub struct Window(FxHashMap<ProcessId, FxHashMap<(MetricId, StackId), u64>>);

impl Window {
    /// Adds one sample's values of these metrics.
    pub fn add(&mut self, profile: &Profile, samples: &Samples, index: usize, metrics: &[MetricId]) {
        let sample = samples.get(index);
        let sums = self.0.entry(profile.threads[sample.thread].process).or_default();
        for &metric in metrics.iter().filter(|&&metric| samples.values(metric)[index] > 0) {
            *sums.entry((metric, sample.stack)).or_default() += samples.values(metric)[index];
        }
    }

    /// One request for each metric of each set of labels, or several where one would be too large.
    pub fn into_requests(
        self,
        profile: &Profile,
        naming: &Naming,
        period: Period,
    ) -> Result<Vec<Request>, Error> {
        let mut series = BTreeMap::<Labels, BTreeMap<MetricId, BTreeMap<StackId, u64>>>::new();
        for (process, sums) in self.0 {
            let metrics = series.entry(naming.labels_of(profile, process)?).or_default();
            for ((metric, stack), value) in sums {
                *metrics.entry(metric).or_default().entry(stack).or_default() += value;
            }
        }
        let mut requests = Vec::new();
        for (labels, metrics) in series {
            for (metric, rows) in metrics {
                let (kind, rows) = (Kind::of(&profile.metrics[metric]), Vec::from_iter(rows));
                requests.extend(request::split(profile, &labels, &kind, &rows, period));
            }
        }
        Ok(requests)
    }
}
