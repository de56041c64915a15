//! Turns events into samples.
//!
//! A sampling event holds no time. That comes from the sampler's period, which the recording gives among its
//! settings; without one there is only the count.

use dwell_profile::{Activity, Id, Location, Metric, Note, Profile, Sample, Unit, marker};
use rustc_hash::FxHashMap;

use super::chunk::Chunk;
use super::schema::Value;
use super::stacks::Stacks;
use crate::frame::bytes::Bytes;
use crate::{Draft, Error, Result};

/// What an event measures. The order is that of the metrics.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    CpuTime,
    Execution,
    Wall,
    BufferAllocation,
    SampledAllocation,
    Malloc,
    Lock,
    Native,
}

impl Kind {
    /// With the field that holds the amount.
    fn of(event: &str) -> Option<(Self, &'static str)> {
        Some(match event {
            "jdk.CPUTimeSample" => (Self::CpuTime, "samplingPeriod"),
            "jdk.ExecutionSample" => (Self::Execution, ""),
            "jdk.NativeMethodSample" => (Self::Native, ""),
            "profiler.WallClockSample" => (Self::Wall, "samples"),
            // A new buffer stands for all that will be allocated in it.
            "jdk.ObjectAllocationInNewTLAB" => (Self::BufferAllocation, "tlabSize"),
            "jdk.ObjectAllocationOutsideTLAB" => (Self::BufferAllocation, "allocationSize"),
            "jdk.ObjectAllocationSample" => (Self::SampledAllocation, "weight"),
            "profiler.Malloc" => (Self::Malloc, "size"),
            "jdk.JavaMonitorEnter" => (Self::Lock, "duration"),
            _ => return None,
        })
    }

    /// The metrics of the amount and of the count.
    fn metrics(self) -> [Metric; 2] {
        let (amount, unit, count) = match self {
            Self::CpuTime => ("cpu-time", Unit::Nanoseconds, "cpu-time-samples"),
            Self::Execution => (Metric::CPU, Unit::Nanoseconds, "samples"),
            Self::Wall => (Metric::WALL, Unit::Nanoseconds, "wall-samples"),
            Self::BufferAllocation | Self::SampledAllocation => ("alloc-bytes", Unit::Bytes, "alloc-samples"),
            Self::Malloc => ("malloc-bytes", Unit::Bytes, "malloc-samples"),
            Self::Lock => ("lock-wait", Unit::Nanoseconds, "contentions"),
            Self::Native => ("native", Unit::Nanoseconds, "native-samples"),
        };
        [Metric::sampled(amount, unit), Metric::sampled(count, Unit::Count)]
    }
}

/// The settings that give samples their weight. Periods are in nanoseconds, and 0 if unknown.
#[derive(Default)]
struct Settings {
    period: u64,
    native_period: u64,
    /// async-profiler's main event, and the period of a wall-clock sampler beside it.
    event: String,
    wall_period: u64,
}

impl Settings {
    fn set(&mut self, kind: Option<Kind>, name: &str, value: &str) {
        match (kind, name) {
            (Some(Kind::Execution), "period" | "interval") => self.period = nanoseconds(value),
            (Some(Kind::Native), "period") => self.native_period = nanoseconds(value),
            (_, "wall") => self.wall_period = nanoseconds(value),
            (_, "event") => value.clone_into(&mut self.event),
            _ => {}
        }
    }

    /// async-profiler can sample by any perf event, and then the interval is no time.
    fn cpu_period(&self) -> u64 {
        if ["", "cpu", "cpu-clock", "itimer", "ctimer"].contains(&&*self.event) { self.period } else { 0 }
    }

    fn wall_period(&self) -> u64 {
        if self.wall_period == 0 && self.event == "wall" { self.period } else { self.wall_period }
    }

    /// Older async-profilers write wall-clock samples as execution samples. Only those have a state.
    fn is_wall(&self, state: &str) -> bool {
        self.event == "wall" || (self.wall_period > 0 && state != "STATE_DEFAULT")
    }
}

/// `20 ms`, or a bare number of nanoseconds.
fn nanoseconds(text: &str) -> u64 {
    let unit = text.trim_start_matches(|it: char| it.is_ascii_digit());
    let scale = match unit.trim() {
        "" | "ns" => 1,
        "us" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        _ => 0,
    };
    text[..text.len() - unit.len()].parse().unwrap_or(0u64).saturating_mul(scale)
}

/// What the chunks so far hold. Which metrics there are is known only at the end.
#[derive(Default)]
pub(super) struct Recording {
    draft: Draft,
    settings: Settings,
    /// With the amount. Times count from 1970.
    rows: Vec<(Kind, Sample, u64)>,
    span: Option<(u64, u64)>,
}

impl Recording {
    pub fn add(&mut self, chunk: &Chunk) -> Result<()> {
        let (start, end) = (chunk.header.started, chunk.header.started.saturating_add(chunk.header.duration));
        self.span = Some(self.span.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
        let kinds = chunk.schema.types().filter_map(|(id, found)| Some((id, Kind::of(&found.name)?)));
        let kinds: FxHashMap<_, _> = kinds.collect();
        let id_of = |name| chunk.schema.types().find(|(_, found)| found.name == name).map(|(id, _)| id);
        let (setting, loss) = (id_of("jdk.ActiveSetting"), id_of("jdk.CPUTimeSamplesLost"));
        for event in chunk.events() {
            let (id, mut bytes) = event?;
            if Some(id) == setting {
                let [about, name, value] = chunk.schema.fields(id, &mut bytes, ["id", "name", "value"])?;
                let kind = kinds.get(&about.number()).map(|&(kind, _)| kind);
                self.settings.set(kind, &chunk.text(name)?, &chunk.text(value)?);
            } else if Some(id) == loss {
                let [count] = chunk.schema.fields(id, &mut bytes, ["lostSamples"])?;
                self.draft.profile.run.lost = self.draft.profile.run.lost.saturating_add(count.number());
            }
        }
        let mut stacks = Stacks::new(chunk);
        for event in chunk.events() {
            let (id, bytes) = event?;
            if let Some(&kind) = kinds.get(&id) {
                self.add_event(chunk, &mut stacks, id, kind, bytes)
                    .map_err(|error| error.at(bytes.place()))?;
            }
        }
        Ok(())
    }

    fn add_event<'a>(
        &mut self,
        chunk: &Chunk<'a>,
        stacks: &mut Stacks<'_, 'a>,
        id: u64,
        (kind, amount): (Kind, &str),
        mut bytes: Bytes<'a>,
    ) -> Result<()> {
        let names = ["startTime", "stackTrace", "sampledThread", "eventThread", "state", amount];
        let [time, trace, sampled, owner, state, amount] = chunk.schema.fields(id, &mut bytes, names)?;
        let (state, amount, settings) = (chunk.text(state)?, amount.number(), &self.settings);
        let (kind, count, amount) = match kind {
            Kind::Execution if settings.is_wall(&state) => (Kind::Wall, 1, settings.wall_period()),
            Kind::Execution => (kind, 1, settings.cpu_period()),
            Kind::Native => (kind, 1, settings.native_period),
            Kind::Wall => (kind, amount as u32, settings.wall_period().saturating_mul(amount)),
            Kind::CpuTime | Kind::Lock => (kind, 1, chunk.header.length(amount)),
            Kind::BufferAllocation | Kind::SampledAllocation | Kind::Malloc => (kind, 1, amount),
        };
        let activity = match kind {
            Kind::Wall if state == "STATE_SLEEPING" => Activity::Waiting,
            Kind::Lock => Activity::Waiting,
            Kind::Native => Activity::Unknown,
            _ => Activity::Running,
        };
        let sample = Sample {
            stack: stacks.stack(trace, &mut self.draft)?,
            thread: stacks
                .thread(if let Value::Absent = sampled { owner } else { sampled }, &mut self.draft)?,
            state: self.draft.state(activity.into()),
            time: chunk.header.moment(time.number()),
            observations: count,
        };
        self.rows.push((kind, sample, amount));
        Ok(())
    }

    pub fn finish(self) -> Result<Profile> {
        let Self { mut draft, mut rows, span, .. } = self;
        // The two ways to sample allocations each stand for all of them.
        if rows.iter().any(|&(kind, ..)| kind == Kind::BufferAllocation) {
            rows.retain(|&(kind, ..)| kind != Kind::SampledAllocation);
        }
        if rows.is_empty() {
            return Err(Error::new("it has no samples of CPU time, wall time, allocations or locks"));
        }
        rows.sort_by_key(|&(kind, ..)| kind);
        let groups: Vec<_> = rows.chunk_by(|a, b| a.0 == b.0).collect();
        let mut columns = Vec::new();
        for group in &groups {
            let [amount, count] = group[0].0.metrics();
            let amount = group.iter().any(|&(.., amount)| amount > 0).then_some(amount);
            columns.push((amount.map(|amount| draft.metric(amount)).transpose()?, draft.metric(count)?));
        }
        let (start, end) = span.unwrap_or_default();
        for (group, (amount_metric, count_metric)) in groups.into_iter().zip(columns) {
            let mut values = vec![0; draft.profile.metrics.len()];
            for &(_, sample, amount) in group {
                values[count_metric.index()] = sample.observations.into();
                amount_metric.iter().for_each(|metric| values[metric.index()] = amount);
                draft.push(Sample { time: sample.time.saturating_sub(start), ..sample }, &values)?;
            }
        }
        let mut profile = draft.finish();
        (profile.run.started, profile.run.duration, profile.run.timed) = (start, end - start, true);
        let is_cut =
            |location: &Location| profile.functions[location.innermost().function].name == marker::TRUNCATED;
        if let Some(cut) = profile.locations.find(is_cut) {
            let text = "The recorder keeps only so many frames; raise -XX:FlightRecorderOptions:stackdepth.";
            profile.notes.push(Note { about: Some(cut), text: text.to_owned() });
        }
        Ok(profile)
    }
}
