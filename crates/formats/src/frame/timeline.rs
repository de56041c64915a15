//! Samples a thread at a time, for the formats that are written so.

use std::cmp::Reverse;

use dwell_profile::{Id, MetricId, Profile, ThreadId};

/// The samples of one thread that have a value.
pub struct Timeline {
    /// The thread.
    pub thread: ThreadId,
    /// Positions in the profile's samples, in order of time.
    pub samples: Vec<usize>,
    /// The sum of their values.
    pub total: u64,
}

/// The threads that have any of a metric, from the one with most.
pub fn timelines(profile: &Profile, metric: MetricId) -> Vec<Timeline> {
    let empty = |thread| Timeline { thread, samples: Vec::new(), total: 0 };
    let mut timelines: Vec<_> = profile.threads.ids().map(empty).collect();
    let values = profile.samples.values(metric);
    for (index, sample) in profile.samples.iter().enumerate().filter(|&(index, _)| values[index] > 0) {
        let timeline = &mut timelines[sample.thread.index()];
        timeline.samples.push(index);
        timeline.total += values[index];
    }
    timelines.retain(|timeline| timeline.total > 0);
    timelines.sort_by_key(|timeline| Reverse(timeline.total));
    for timeline in &mut timelines {
        timeline.samples.sort_by_key(|&index| profile.samples.get(index).time);
    }
    timelines
}
