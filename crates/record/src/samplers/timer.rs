//! dwell's half of the `timer` sampler. The other half is the library in `dwell-runtime`.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use dwell_binary::arch::Register;
use dwell_runtime::wire::{self, Header, Kind, Message, Segment};

use super::{Event, Sample, Sampler, Source, What, c_text};
use crate::Error;
use crate::clock::{self, MICROSECOND, MILLISECOND, SECOND};
use crate::procfs::{self, Task};
use crate::target::launch::Environment;
use crate::target::preload;

/// Timers are checked on each tick, so any interval well below one gives a sample on every tick.
const EVERY_TICK: u64 = 10 * MICROSECOND;

pub struct Timer {
    segment: Segment,
    environment: Environment,
    period: u64,
}

impl Timer {
    pub fn new(frequency: Option<u32>) -> Result<Self, Error> {
        let fail = |what: &str, error: io::Error| Error::Sampler("timer", format!("{what}: {error}"));
        let library = preload::install(dwell_runtime::LIBRARY)
            .map_err(|error| fail("no folder for its library", error))?;
        let (id, base) =
            preload::shared_memory(wire::SEGMENT_BYTES).map_err(|error| fail("no shared memory", error))?;
        let asked = frequency.map(|hertz| SECOND / u64::from(hertz)).filter(|&period| period > clock::tick());
        // SAFETY: the segment is fresh, zeroed, of the right size and not shared yet. It is never detached.
        let (header, segment) = unsafe { (&mut *base.cast::<Header>(), Segment::new(base)) };
        header.interval = asked.unwrap_or(EVERY_TICK);
        let environment = preload::link(&mut header.link, id, &library, wire::VARIABLE)
            .map_err(|error| fail("/proc is not mounted", error))?;
        Ok(Self { segment, environment, period: asked.unwrap_or(clock::tick()) })
    }
}

impl Sampler for Timer {
    fn source(&self) -> Source {
        Source::Timer
    }

    fn frequency(&self) -> u32 {
        ((SECOND + self.period / 2) / self.period) as u32
    }

    fn drain(&mut self, events: &mut Vec<Event>) -> u64 {
        self.segment.drain(|message, payload| translate(message, payload, events));
        self.segment.header().lost.swap(0, Relaxed)
    }

    fn patience(&self) -> u64 {
        10 * MILLISECOND
    }

    fn set_paused(&mut self, paused: bool) {
        self.segment.header().paused.store(paused, Relaxed);
    }

    fn environment(&self) -> Environment {
        self.environment.clone()
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.segment.header().finished.store(true, Relaxed);
    }
}

fn translate(message: &Message, payload: &[u8], events: &mut Vec<Event>) {
    let Message { pid, tid, time, cpu, value, .. } = *message;
    let mut push = |time, what| events.push(Event { time, task: Task { pid, tid }, what });
    let mapped = || What::Mapped(procfs::parse_maps(&String::from_utf8_lossy(payload)));
    let (name, source) = (|| c_text(&message.name), Source::Timer);
    match message.kind {
        Kind::LOADED => {
            push(time, What::Loaded { name: name(), source, cpu: Some(cpu) });
            push(time, mapped());
        }
        Kind::STARTED => {
            push(time, What::Started { parent: value as u32, source });
            push(time, What::Renamed(name()));
        }
        // The list is moved back to just after the last change, ahead of the samples that need it.
        Kind::MAPS => push(value.saturating_add(1), mapped()),
        Kind::UNLOADED => push(value, What::Unmapped),
        Kind::EXECUTING => push(time, What::Executing { cpu }),
        Kind::ENDING => [What::Renamed(name()), What::Ended { cpu: Some(cpu) }]
            .into_iter()
            .for_each(|what| push(time, what)),
        Kind::SAMPLE => {
            let Some((registers, stack)) = payload.split_at_checked(wire::REGISTERS * 8) else { return };
            let values = registers.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes));
            let registers = Some(Register::SIGNAL_ORDER.into_iter().zip(values).collect());
            let sample = Sample {
                source,
                registers,
                stack: stack.to_vec(),
                kernel: Vec::new(),
                weight: value.max(1),
                counter: None,
            };
            push(time, What::Sampled(Box::new(sample)));
        }
        _ => {}
    }
}
