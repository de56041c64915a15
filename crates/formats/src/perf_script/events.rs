//! The samples of perf's events, whether they come from its text or from perf.data.

use dwell_profile::{Activity, Metric, Sample, StackId, State, ThreadId, Unit};
use rustc_hash::FxHashMap;

use crate::limits::METRICS;
use crate::{Draft, Error, Result};

/// Past this many samples, or this many values of all metrics, equal stacks are summed to bound memory.
const MAX_TIMED_SAMPLES: usize = 2_000_000;
const MAX_TIMED_VALUES: usize = 8 * MAX_TIMED_SAMPLES;

/// One of the events that [`EventSamples::event`] has been told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EventId(u32);

/// One sample of one event.
#[derive(Clone, Copy, Debug)]
pub struct EventSample {
    /// The event.
    pub event: EventId,
    /// The call stack.
    pub stack: StackId,
    /// The thread.
    pub thread: ThreadId,
    /// Nanoseconds on perf's clock, if the file has them.
    pub time: Option<u64>,
    /// How many events it stands for, if the file says.
    pub period: Option<u64>,
}

struct Event {
    name: String,
    total: u64,
    has_samples: bool,
    has_periods: bool,
}

#[derive(Clone, Copy)]
struct Row {
    key: (EventId, StackId, ThreadId),
    count: u32,
    time: u64,
    weight: u64,
}

/// Collects samples. Each event that has any becomes a metric of its name, and `samples` counts them all.
#[derive(Default)]
pub struct EventSamples {
    events: Vec<Event>,
    rows: Vec<Row>,
    /// Where each sum is, once samples are too many to keep apart.
    sums: Option<FxHashMap<(EventId, StackId, ThreadId), usize>>,
    /// The earliest and the latest time.
    span: Option<(u64, u64)>,
}

impl EventSamples {
    /// The event of this name. The first that has samples is the default metric.
    pub fn event(&mut self, name: &str) -> EventId {
        let index = self.events.iter().position(|event| event.name == name).unwrap_or_else(|| {
            self.events.push(Event {
                name: name.to_owned(),
                total: 0,
                has_samples: false,
                has_periods: false,
            });
            self.events.len() - 1
        });
        EventId(index as u32)
    }

    /// Adds a sample. An error has no place.
    #[inline]
    pub fn add(&mut self, EventSample { event: id, stack, thread, time, period }: EventSample) -> Result<()> {
        let (event, weight) = (&mut self.events[id.0 as usize], period.unwrap_or(1));
        let total = event.total.checked_add(weight);
        event.total = total
            .ok_or_else(|| Error::new(format!("the total of `{}` does not fit in 64 bits", event.name)))?;
        event.has_periods |= period.is_some();
        if !std::mem::replace(&mut event.has_samples, true) && self.sampled().count() >= METRICS {
            return Err(Error::new(format!("more than {} events have samples", METRICS - 1)));
        }
        if let Some(time) = time {
            self.span =
                Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        }
        let count = self.rows.len();
        if self.sums.is_none()
            && (count >= MAX_TIMED_SAMPLES || count * self.events.len().min(METRICS) >= MAX_TIMED_VALUES)
        {
            self.sums = Some(FxHashMap::default());
            std::mem::take(&mut self.rows).into_iter().for_each(|row| self.put(row));
        }
        self.put(Row { key: (id, stack, thread), count: 1, time: time.unwrap_or(0), weight });
        Ok(())
    }

    #[inline]
    fn put(&mut self, row: Row) {
        let Some(sums) = &mut self.sums else { return self.rows.push(row) };
        let index = *sums.entry(row.key).or_insert_with(|| {
            self.rows.push(Row { count: 0, time: 0, weight: 0, ..row });
            self.rows.len() - 1
        });
        let sum = &mut self.rows[index];
        (sum.count, sum.weight) = (sum.count.saturating_add(row.count), sum.weight + row.weight);
    }

    fn sampled(&self) -> impl Iterator<Item = (usize, &Event)> {
        self.events.iter().enumerate().filter(|(_, event)| event.has_samples)
    }

    /// Gives a draft without metrics these and the samples. `stack_of` translates their stacks.
    pub fn finish(self, draft: &mut Draft, stack_of: impl Fn(StackId) -> StackId) -> Result<()> {
        if self.rows.is_empty() {
            return Err(Error::new("it has no samples"));
        }
        let mut kinds = vec![None; self.events.len()];
        for (index, event) in self.sampled() {
            let is_clock = ["cpu-clock", "task-clock"].iter().any(|clock| event.name.starts_with(clock));
            let unit = if is_clock && event.has_periods { Unit::Nanoseconds } else { Unit::Count };
            // `perf record --off-cpu` is the one source of samples of threads that do not run.
            let activity =
                if event.name.starts_with("offcpu-time") { Activity::Waiting } else { Activity::Running };
            kinds[index] =
                Some((draft.metric(Metric::sampled(&event.name, unit))?, draft.state(State::from(activity))));
        }
        let counter = draft.metric(Metric::sampled(Self::COUNT, Unit::Count))?;
        let (first, last) = self.span.unwrap_or_default();
        let mut values = draft.profile.metrics.map(|_| 0);
        for Row { key: (event, stack, thread), count, time, weight } in self.rows {
            let Some((metric, state)) = kinds[event.0 as usize] else { continue };
            (values[counter], values[metric]) = (count.into(), weight);
            let time = time.saturating_sub(first);
            draft
                .push(Sample { stack: stack_of(stack), thread, state, time, observations: count }, &values)?;
            values[metric] = 0;
        }
        (draft.profile.run.duration, draft.profile.run.timed) =
            (last - first, self.span.is_some() && self.sums.is_none());
        if self.span.is_some() && self.sums.is_some() {
            draft.note("The samples are too many to keep their times, so --from and --to do not work.");
        }
        Ok(())
    }

    /// The metric that counts samples, and the name of an event that has neither a name nor periods.
    pub const COUNT: &str = "samples";
}
