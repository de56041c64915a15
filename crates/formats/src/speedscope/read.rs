//! Reads speedscope's sampled and evented profiles. Each becomes a thread.

use dwell_profile::{Function, LocationId, Metric, MetricId, Profile, Sample, StackId, ThreadId, Unit};
use serde::Deserialize;

use crate::frame::weights::{Decimal, Weights};
use crate::json::{entry, parse, scaled};
use crate::{Draft, Error, Result};

#[derive(Deserialize)]
struct File {
    shared: Shared,
    profiles: Vec<Part>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    name: Option<String>,
    unit: ValueUnit,
    #[serde(default)]
    start_value: f64,
    #[serde(default)]
    end_value: f64,
    samples: Option<Vec<Box<[u32]>>>,
    #[serde(default)]
    weights: Vec<f64>,
    events: Option<Vec<Event>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ValueUnit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
    Bytes,
    None,
}

impl ValueUnit {
    /// The metric, and what a value is multiplied by. Samples do not say what kind of time they hold.
    fn metric(self) -> Option<(Metric, f64)> {
        let time = |scale| Some((Metric::sampled("time", Unit::Nanoseconds), scale));
        match self {
            Self::Nanoseconds => time(1.0),
            Self::Microseconds => time(1e3),
            Self::Milliseconds => time(1e6),
            Self::Seconds => time(1e9),
            Self::Bytes => Some((Metric::sampled("bytes", Unit::Bytes), 1.0)),
            Self::None => None,
        }
    }
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: EventKind,
    at: f64,
    frame: u32,
}

#[derive(Deserialize)]
enum EventKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

pub(crate) fn read(text: &[u8]) -> Result<Profile> {
    let file: File = parse(text)?;
    let mut draft = Draft::default();
    let locations = file.shared.frames.into_iter().map(|frame| location(frame, &mut draft));
    let locations = locations.collect::<Result<Vec<_>>>()?;
    let origin =
        file.profiles.iter().map(Part::start_in_nanoseconds).try_fold(f64::MAX, |a, b| Some(a.min(b?)));
    let mut unitless = None;
    for (part, number) in file.profiles.iter().zip(1..) {
        let thread = draft.thread(0, number, part.name.as_deref().unwrap_or_default());
        let column = match part.unit.metric() {
            // Between two events lies time on the wall clock.
            Some((metric, scale)) if origin.is_some() => Column::Scaled {
                metric: draft.metric(Metric { name: Metric::WALL.to_owned(), ..metric })?,
                scale,
            },
            Some((metric, scale)) => Column::Scaled { metric: draft.metric(metric)?, scale },
            None => Column::Unitless(unitless.get_or_insert_with(Weights::default)),
        };
        let mut sink = Sink { draft: &mut draft, locations: &locations, thread, column, origin };
        let outcome = match (&part.samples, &part.events) {
            (Some(samples), _) => sink.add_samples(samples, &part.weights),
            (None, Some(events)) => sink.add_events(events, part.end_value),
            (None, None) => Err(Error::new("it has neither samples nor events")),
        };
        outcome.map_err(|error| error.within(format!("profiles[{}]", number - 1)))?;
    }
    if unitless.is_some() || file.profiles.is_empty() {
        unitless.unwrap_or_default().store("weight", &mut draft)?;
    }
    draft.profile.run.timed = origin.is_some() && !file.profiles.is_empty();
    Ok(draft.finish())
}

impl Part {
    /// Only events have times. Samples have just an order.
    fn start_in_nanoseconds(&self) -> Option<f64> {
        let (metric, scale) = self.unit.metric()?;
        (self.samples.is_none() && metric.unit == Unit::Nanoseconds).then_some(self.start_value * scale)
    }
}

/// Some tools give the line that runs and others that of the definition, so it is no part of the function.
fn location(frame: Frame, draft: &mut Draft) -> Result<LocationId> {
    let file = draft.file_at(frame.file.as_deref().unwrap_or_default());
    let function = Function { name: frame.name, file, ..Function::default() };
    draft.source_location(function, file, frame.line.unwrap_or(0.0) as u32)
}

enum Column<'a> {
    Scaled { metric: MetricId, scale: f64 },
    Unitless(&'a mut Weights),
}

/// Takes in one of the file's profiles.
struct Sink<'a> {
    draft: &'a mut Draft,
    locations: &'a [LocationId],
    thread: ThreadId,
    column: Column<'a>,
    /// When the earliest profile starts, if all have times.
    origin: Option<f64>,
}

impl Sink<'_> {
    fn add_samples(&mut self, samples: &[Box<[u32]>], weights: &[f64]) -> Result<()> {
        if samples.len() != weights.len() {
            return Err(Error::new(format!(
                "there are {} samples and {} weights",
                samples.len(),
                weights.len()
            )));
        }
        for (index, (frames, &weight)) in samples.iter().zip(weights).enumerate() {
            let stack = frames.iter().try_fold(None, |parent, &frame| self.child(parent, frame).map(Some));
            let added = stack.and_then(|stack| self.add(stack, 0.0, weight));
            added.map_err(|error| error.within(format!("samples[{index}]")))?;
        }
        Ok(())
    }

    fn add_events(&mut self, events: &[Event], end: f64) -> Result<()> {
        let (mut open, mut now) = (Vec::new(), events.first().map_or(end, |event| event.at));
        for (index, event) in events.iter().enumerate() {
            self.follow(event, now, &mut open).map_err(|error| error.within(format!("events[{index}]")))?;
            now = event.at;
        }
        open.last().filter(|_| end > now).map_or(Ok(()), |&(_, stack)| self.add(Some(stack), now, end))
    }

    fn follow(&mut self, event: &Event, since: f64, open: &mut Vec<(u32, StackId)>) -> Result<()> {
        let top = open.last().map(|&(_, stack)| stack);
        if event.at < since {
            return Err(Error::new("it is earlier than the event before"));
        }
        if top.is_some() && event.at > since {
            self.add(top, since, event.at)?;
        }
        match event.kind {
            EventKind::Open => open.push((event.frame, self.child(top, event.frame)?)),
            EventKind::Close if open.pop().is_some_and(|(frame, _)| frame == event.frame) => {}
            EventKind::Close => {
                return Err(Error::new(format!("it closes frame {}, which is not innermost", event.frame)));
            }
        }
        Ok(())
    }

    fn child(&mut self, parent: Option<StackId>, frame: u32) -> Result<StackId> {
        Ok(self.draft.stack(parent, *entry(self.locations, frame as usize, "frame")?))
    }

    fn add(&mut self, stack: Option<StackId>, from: f64, to: f64) -> Result<()> {
        let stack = stack.unwrap_or_else(|| self.draft.stack_of([]));
        let sample = self.draft.thread_sample(stack, self.thread);
        match self.column {
            Column::Scaled { metric, scale } => {
                let value = scaled(to - from, scale)?;
                let time = self.origin.map_or(0, |origin| (from * scale - origin) as u64);
                if self.origin.is_some() {
                    let duration = &mut self.draft.profile.run.duration;
                    *duration = time.saturating_add(value).max(*duration);
                }
                self.draft.push_one(Sample { time, ..sample }, metric, value)
            }
            Column::Unitless(ref mut weights) => {
                let weight = Decimal::new(to - from);
                weights.add(sample, weight.ok_or_else(|| Error::new("the weight is negative or too large"))?);
                Ok(())
            }
        }
    }
}
