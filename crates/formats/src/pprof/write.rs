//! Writes a whole profile, with every metric and with threads, states and labels as pprof's labels.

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
    let mut order: Vec<_> =
        profile.samples.iter().zip(0..).map(|(it, index)| ((it.thread, it.state, it.stack), index)).collect();
    order.sort_unstable();
    let states = profile
        .states
        .map(|it| if it.activity == Activity::Unknown { String::new() } else { it.to_string() });
    let mut encoder = Encoder::new(profile, Bounds::NONE);
    let mut values = vec![0; types.len()];
    for owned in order.chunk_by(|((a, b, _), _), ((c, d, _), _)| (a, b) == (c, d)) {
        let ((thread, state, _), _) = owned[0];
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
        let labels = encoder.labels(&labels);
        for alike in owned.chunk_by(|(a, _), (b, _)| a == b) {
            values.fill(0);
            for &(_, index) in alike {
                let row = profile.samples.row(index).chain([profile.samples.get(index).observations.into()]);
                values.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
            encoder.sample(profile.samples.get(alike[0].1).stack, &values, &labels);
        }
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
