//! What the two formats have in common: threads, and their samples as columns.

use dwell_profile::{Id, Metric, Profile, Sample, StackId, Thread, ThreadId, Unit};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::json::{entry, scaled};
use crate::{Draft, Error, Result};

pub(super) const NANOSECONDS_A_MILLISECOND: f64 = 1e6;
const SAMPLES: &str = "samples";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Meta {
    pub preprocessed_profile_version: Option<f64>,
    /// Milliseconds since 1970.
    pub start_time: Option<f64>,
    sample_units: Option<SampleUnits>,
    /// dwell's own mark on a file whose times only give an order.
    #[serde(default)]
    untimed: bool,
}

#[derive(Deserialize)]
struct SampleUnits {
    #[serde(rename = "threadCPUDelta")]
    cpu: Option<String>,
}

/// A number in a table, or NaN for `null`. That takes half the room of an `Option`.
#[derive(Clone, Copy)]
pub(super) struct Cell(pub f64);

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or(f64::NAN)))
    }
}

/// The number in a row, unless it is null or the column does not reach that far.
pub(super) fn number(column: &[Cell], row: usize) -> Option<f64> {
    column.get(row).map(|cell| cell.0).filter(|value| !value.is_nan())
}

/// Like [`number`], for columns in which -1 also means nothing.
pub(super) fn index(column: &[Cell], row: usize) -> Option<usize> {
    number(column, row).filter(|&value| value >= 0.0).map(|value| value as usize)
}

/// Like [`index`], for a column that must have a value.
pub(super) fn required(column: &[Cell], row: usize, what: &str) -> Result<usize> {
    index(column, row).ok_or_else(|| Error::new(format!("row {row} of {what} is missing")))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Samples {
    pub stack: Vec<Cell>,
    pub time: Vec<Cell>,
    pub time_deltas: Vec<Cell>,
    pub weight: Option<Vec<Cell>>,
    pub weight_type: Option<String>,
    #[serde(rename = "threadCPUDelta")]
    pub cpu: Option<Vec<Cell>>,
}

/// Who a thread is. Either id can be a number, digits in a string, or any other text.
pub(super) struct Identity<'a> {
    pub pid: &'a Value,
    pub tid: &'a Value,
    pub name: Option<&'a str>,
    pub process_name: Option<&'a str>,
}

impl Identity<'_> {
    /// Always a new thread: ids repeat, and may be missing.
    pub fn add(&self, draft: &mut Draft) -> ThreadId {
        let id = |value: &Value| {
            let digits = value.as_str().and_then(|text| text.split('.').next()?.parse().ok());
            digits.or(value.as_u64()).and_then(|id| id.try_into().ok()).unwrap_or(0)
        };
        let process = draft.process(id(self.pid), self.process_name.unwrap_or_default());
        let name = self.name.unwrap_or_default().to_owned();
        draft.profile.threads.push(Thread { process, tid: id(self.tid), name })
    }
}

/// Where one thread's samples go.
pub(super) struct Target<'a> {
    pub meta: &'a Meta,
    /// Milliseconds from the start of the run to this thread's time 0.
    pub offset: f64,
    pub thread: ThreadId,
    pub stacks: &'a [StackId],
}

impl Target<'_> {
    pub fn add_samples(&self, samples: &Samples, draft: &mut Draft) -> Result<()> {
        let (metric, scale) = match samples.weight_type.as_deref() {
            None | Some(SAMPLES) => (Metric::sampled(SAMPLES, Unit::Count), 1.0),
            Some("tracing-ms") => (Metric::sampled("time", Unit::Nanoseconds), NANOSECONDS_A_MILLISECOND),
            Some("bytes") => (Metric::sampled("bytes", Unit::Bytes), 1.0),
            Some(other) => return Err(Error::new(format!("the weightType `{other}` is not known"))),
        };
        if samples.stack.is_empty() {
            return Ok(());
        }
        let counted = metric.unit == Unit::Count;
        let metric = draft.metric(metric)?;
        let cpu = match samples.cpu.as_deref().zip(self.cpu_scale()) {
            Some(column) => Some((draft.metric(Metric::sampled(Metric::CPU, Unit::Nanoseconds))?, column)),
            None => None,
        };
        let mut values = vec![0; draft.profile.metrics.len()];
        self.each(samples, draft, |row, sample, weight, draft| {
            let value = scaled(weight, scale)?;
            values[metric.index()] = value;
            if let Some((cpu, (column, scale))) = cpu {
                values[cpu.index()] = scaled(number(column, row).unwrap_or(0.0).max(0.0), scale)?;
            }
            let observations = if counted { value.try_into().unwrap_or(u32::MAX) } else { 1 };
            draft.push(Sample { observations, ..sample }, &values)
        })
    }

    /// A negative weight is memory that was freed.
    pub fn add_allocations(&self, name: &str, samples: &Samples, draft: &mut Draft) -> Result<()> {
        let metric = draft.metric(Metric::sampled(name, Unit::Bytes))?;
        self.each(samples, draft, |_, sample, weight, draft| match weight > 0.0 {
            true => draft.push_one(sample, metric, scaled(weight, 1.0)?),
            false => Ok(()),
        })
    }

    /// Windows counts cycles there, which are no time.
    fn cpu_scale(&self) -> Option<f64> {
        match self.meta.sample_units.as_ref()?.cpu.as_deref()? {
            "ns" => Some(1.0),
            "\u{b5}s" => Some(1e3),
            _ => None,
        }
    }

    fn each(
        &self,
        samples: &Samples,
        draft: &mut Draft,
        mut add: impl FnMut(usize, Sample, f64, &mut Draft) -> Result<()>,
    ) -> Result<()> {
        draft.profile.run.timed = !self.meta.untimed;
        let mut now = 0.0;
        for row in 0..samples.stack.len() {
            now =
                number(&samples.time, row).unwrap_or(now + number(&samples.time_deltas, row).unwrap_or(0.0));
            let time = if self.meta.untimed { 0.0 } else { (now + self.offset) * NANOSECONDS_A_MILLISECOND };
            let weight = samples.weight.as_deref().and_then(|weights| number(weights, row)).unwrap_or(1.0);
            let stack = match index(&samples.stack, row) {
                Some(stack) => entry(self.stacks, stack, "stack").copied(),
                None => Ok(draft.stack_of([])),
            };
            let added = stack.and_then(|stack| {
                let sample = Sample { time: time.round() as u64, ..draft.thread_sample(stack, self.thread) };
                add(row, sample, weight, draft)
            });
            added.map_err(|error| error.within(format!("sample {row}")))?;
        }
        Ok(())
    }
}

/// Makes the first sample time 0: a browser's clock starts long before its profile.
pub(super) fn finish(mut draft: Draft) -> Result<Profile> {
    if draft.profile.metrics.is_empty() {
        draft.metric(Metric::sampled(SAMPLES, Unit::Count))?;
    }
    let mut profile = draft.finish();
    let first = profile.samples.iter().map(|sample| sample.time).min().unwrap_or(0);
    let old = std::mem::replace(&mut profile.samples, dwell_profile::Samples::new(profile.metrics.len()));
    for (row, sample) in old.iter().enumerate() {
        profile.run.duration = profile.run.duration.max((sample.time - first).saturating_add(1));
        profile.samples.push(Sample { time: sample.time - first, ..sample }, old.row(row));
    }
    if !profile.run.timed {
        profile.run.duration = 0;
    }
    Ok(profile)
}
