//! Writes a whole profile, with every metric and with threads, states and labels as pprof's labels.

use std::collections::BTreeMap;
use std::io::{self, Write};

use dwell_profile::{Activity, Metric, Profile, Unit};

use super::{Bounds, Encoder, Header, Label, SAMPLES, ValueType, compress, key};
use crate::{Error, Result, WriteOptions};

/// Refuses, before any file is made, a profile whose totals pprof's signed numbers cannot hold.
pub fn check(profile: &Profile, _: WriteOptions) -> Result<()> {
    let overflows = |&id: &_| profile.samples.values(id).iter().sum::<u64>().cast_signed() < 0;
    match profile.metrics.ids().find(overflows) {
        Some(id) => {
            Err(Error::new(format!("the total of `{}` is too large for pprof", profile.metrics[id].name)))
        }
        None => Ok(()),
    }
}

/// Writes a profile that has passed [`check`].
pub fn write(profile: &Profile, options: WriteOptions, output: &mut dyn Write) -> io::Result<()> {
    let mut types: Vec<_> = profile.metrics.iter().map(ValueType::of).collect();
    // Intervals need the observations, and the format has no other place for them.
    if profile.metric(SAMPLES).is_none() && profile.metrics.iter().any(|metric| !metric.exact) {
        types.push(ValueType::of(&Metric::sampled(SAMPLES, Unit::Count)));
    }
    let mut rows = BTreeMap::new();
    for (index, sample) in profile.samples.iter().enumerate() {
        let sums =
            rows.entry((sample.thread, sample.state, sample.stack)).or_insert_with(|| vec![0; types.len()]);
        let values = profile.samples.row(index).chain([sample.observations.into()]);
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
    let states = profile
        .states
        .map(|it| if it.activity == Activity::Unknown { String::new() } else { it.to_string() });
    let mut encoder = Encoder::new(profile, Bounds::NONE);
    for ((thread, state, stack), values) in rows {
        let thread = &profile.threads[thread];
        let process = &profile.processes[thread.process];
        let mut labels: Vec<_> =
            process.labels.iter().map(|(key, value)| (&**key, Label::Text(value))).collect();
        labels.extend([
            (key::PROCESS, Label::Text(&process.name)),
            (key::PID, Label::Number(process.pid.into())),
            (key::THREAD, Label::Text(&thread.name)),
            (key::TID, Label::Number(thread.tid.into())),
            (key::STATE, Label::Text(&states[state])),
        ]);
        encoder.sample(stack, &values, &labels);
    }
    let default = &profile.metrics[options.metric];
    output.write_all(&compress(&encoder.finish(&Header {
        types,
        default_type: default.name.clone(),
        period_type: Some(ValueType::of(default)),
        time: profile.run.started,
        duration: profile.run.duration,
        comments:
            profile.notes.iter().filter(|note| note.about.is_none()).map(|note| note.text.clone()).collect(),
    })))
}
