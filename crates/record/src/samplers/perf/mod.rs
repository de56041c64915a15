//! The `perf` sampler: the kernel interrupts each thread on a clock of its CPU time and copies its stack.
//!
//! Events are inherited by new threads and processes, which needs one set for each CPU. The slow clock
//! always runs, since it also reports forks, exits and mappings; [`gears`] says whose samples count.

mod counter;
mod gears;
mod records;
mod ring;
mod tally;

use std::io;

use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use rustc_hash::FxHashMap;

pub use self::counter::Counter;
use self::gears::{Gear, Gearbox};
use self::records::Record;
use self::ring::{Descriptor, Ring};
pub use self::tally::Tally;
use super::{Event, Sampler, Source, What};
use crate::clock::{self, SECOND};
use crate::procfs::Task;
use crate::{Error, Options};

/// A prime, so that sampling does not fall into step with work that repeats every millisecond.
const DEFAULT_FREQUENCY: u32 = 997;
/// Whoever asks for more than this wants detail, whatever it costs.
const INSISTENT_FREQUENCY: u32 = 1000;
/// The most that fits a record, whose size is 16 bits.
const MAX_STACK_BYTES: usize = 65_528;
const MAX_RING_BYTES: usize = 8 << 20;
const MIN_RING_BYTES: usize = 64 << 10;
const MAX_LOCKED_BYTES: usize = 256 << 20;
/// A small ring gets shorter stacks, so that it holds at least this many samples.
const MIN_RING_SAMPLES: usize = 16;

/// Whether samples may be taken in the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Kernel,
    User,
}

/// When the events begin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    AtExec,
    Now,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Clock(Gear),
    Counter(usize),
}

pub struct Perf {
    reach: Reach,
    frequency: u32,
    rings: Vec<Ring>,
    descriptors: Vec<(Task, Role, Descriptor)>,
    roles: FxHashMap<u64, Role>,
    /// None where the rate stays as it is.
    gearbox: Option<Gearbox>,
    gear: Gear,
    paused: bool,
}

impl Perf {
    /// Samples these threads and all that they start: their counters, and with `clock` their time too.
    pub fn following(
        tasks: &[Task],
        start: Start,
        reach: Reach,
        clock: bool,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut perf = Self::for_adoption(reach, options.frequency)?;
        perf.gearbox = clock.then(Gearbox::default);
        let gears = [Gear::Slow, Gear::Normal, Gear::Fine].into_iter().filter(|_| clock);
        for (role, counter) in gears
            .map(|gear| (Role::Clock(gear), None))
            .chain(options.counters.iter().enumerate().map(|(index, it)| (Role::Counter(index), Some(it))))
        {
            let mut attributes = perf.attributes(role, counter);
            attributes.set_inherit(1);
            attributes.set_enable_on_exec((start == Start::AtExec && perf.wants(role)).into());
            let refusal = |errno| match counter {
                Some(counter) => Error::Counter(counter.name.clone(), explain(errno)),
                None => Error::Sampler("perf", explain(errno)),
            };
            if reach == Reach::User && counter.is_some_and(Counter::needs_kernel) {
                return Err(refusal(Errno::EACCES));
            }
            tasks.iter().try_for_each(|&task| perf.open(task, role, attributes)).map_err(refusal)?;
        }
        if start == Start::Now {
            perf.apply();
        }
        Ok(perf)
    }

    /// Samples nothing until it adopts a thread.
    pub fn for_adoption(reach: Reach, frequency: Option<u32>) -> Result<Self, Error> {
        let refusal = |errno| Error::Sampler("perf", explain(errno));
        let mut trial = ring::attributes(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
        trial.set_exclude_kernel((reach == Reach::User).into());
        Descriptor::open(trial, 0, -1).map_err(refusal)?;
        let rings = rings().map_err(|error| refusal(Errno::try_from(error).unwrap_or(Errno::ENOMEM)))?;
        let (descriptors, roles, gearbox, gear, paused) = Default::default();
        Ok(Self {
            reach,
            frequency: frequency.unwrap_or(DEFAULT_FREQUENCY),
            rings,
            descriptors,
            roles,
            gearbox,
            gear,
            paused,
        })
    }

    /// Whether dwell itself could be sampled on this counter.
    pub fn try_counter(counter: &Counter) -> Result<(), String> {
        let mut trial = ring::attributes(counter.kind, counter.config);
        trial.set_exclude_kernel((!counter.needs_kernel()).into());
        trial.sample_period = SECOND;
        Descriptor::open(trial, 0, -1).map(drop).map_err(explain)
    }

    fn period(&self) -> u64 {
        SECOND / u64::from(self.frequency)
    }

    fn stack_bytes(&self) -> usize {
        (self.rings[0].bytes() / MIN_RING_SAMPLES).min(MAX_STACK_BYTES)
    }

    fn attributes(&self, role: Role, counter: Option<&Counter>) -> perf_event_attr {
        let cpu_clock = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CPU_CLOCK.into());
        let (kind, config) = counter.map_or(cpu_clock, |counter| (counter.kind, counter.config));
        let mut it = ring::attributes(kind, config);
        (it.sample_type, it.sample_regs_user) = (records::LAYOUT.sample_type, records::LAYOUT.registers);
        it.sample_stack_user = self.stack_bytes() as u32;
        it.set_sample_id_all(1);
        it.set_exclude_callchain_user(1);
        it.set_exclude_kernel((self.reach == Reach::User).into());
        it.set_exclude_callchain_kernel((self.reach == Reach::User).into());
        match role {
            Role::Clock(gear) => it.sample_period = gear.period(self.period()),
            Role::Counter(_) => {
                it.sample_freq = self.frequency.into();
                it.set_freq(1);
            }
        }
        if role == Role::Clock(Gear::Slow) {
            // `inherit_stat` would give each thread's CPU time at its exit, but slows every context switch.
            use perf_event_attr as A;
            [A::set_task, A::set_comm, A::set_comm_exec, A::set_mmap, A::set_mmap2]
                .iter()
                .for_each(|set| set(&mut it, 1));
        }
        it
    }

    fn open(&mut self, task: Task, role: Role, attributes: perf_event_attr) -> Result<(), Errno> {
        for ring in &self.rings {
            let descriptor = match Descriptor::open(attributes, task.tid, ring.cpu) {
                Err(Errno::ESRCH) => break,
                opened => opened?,
            };
            self.roles.insert(descriptor.write_to(ring)?, role);
            self.descriptors.push((task, role, descriptor));
        }
        Ok(())
    }

    fn wants(&self, role: Role) -> bool {
        role == Role::Clock(Gear::Slow)
            || (!self.paused && (role == Role::Clock(self.gear) || matches!(role, Role::Counter(_))))
    }

    fn apply(&self) {
        self.descriptors.iter().for_each(|(_, role, descriptor)| descriptor.enable(self.wants(*role)));
    }
}

/// One ring for each CPU, as large as the limit on locked memory allows.
fn rings() -> io::Result<Vec<Ring>> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<i32>().ok()?..=last.parse().ok()?)
    };
    let cpus: Vec<_> = list.trim().split(',').filter_map(range).flatten().collect();
    let mut bytes = MAX_RING_BYTES.min(MAX_LOCKED_BYTES / cpus.len().next_power_of_two());
    loop {
        match cpus.iter().map(|&cpu| Ring::new(cpu, bytes)).collect() {
            Err(_) if bytes > MIN_RING_BYTES => bytes /= 2,
            outcome => return outcome,
        }
    }
}

fn explain(errno: Errno) -> String {
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    match errno {
        Errno::EACCES => format!("kernel.perf_event_paranoid is {}; use sudo, or `sudo sysctl kernel.perf_event_paranoid=1`", paranoid.trim()),
        Errno::EPERM | Errno::ENOSYS => "perf_event_open is denied here; in a container, add the PERFMON capability".into(),
        Errno::ENOENT | Errno::EOPNOTSUPP | Errno::ENODEV => {
            "this machine has no such hardware counter; leave out --event and read `dwell report --metric cpu`".into()
        }
        Errno::EMFILE => "there are too many threads for the limit on open files; raise `ulimit -n`".into(),
        other => format!("perf_event_open failed: {}", other.desc()),
    }
}

impl Sampler for Perf {
    fn source(&self) -> Source {
        if self.reach == Reach::Kernel { Source::Perf } else { Source::PerfUser }
    }

    fn frequency(&self) -> u32 {
        self.frequency
    }

    fn drain(&mut self, events: &mut Vec<Event>) -> u64 {
        let (source, period, first) = (self.source(), self.period(), events.len());
        let mut lost = 0;
        for ring in &mut self.rings {
            ring.drain(|bytes| match records::parse(bytes, source) {
                Some(Record::Event(id, mut event)) => {
                    match (&mut event.what, self.roles.get(&id)) {
                        (What::Sampled(sample), Some(&Role::Counter(index))) => sample.counter = Some(index),
                        (What::Sampled(_), Some(&Role::Clock(Gear::Slow))) if self.gear != Gear::Slow => {
                            return;
                        }
                        _ => {}
                    }
                    events.push(event);
                }
                Some(Record::Lost(count)) => lost += count,
                None => {}
            });
        }
        if let Some(gearbox) = &mut self.gearbox {
            events[first..].sort_by_key(|event| event.time);
            events[first..].iter().for_each(|event| gearbox.observe(event));
            let gear = gearbox.gear(clock::now(), period);
            if std::mem::replace(&mut self.gear, gear) != gear {
                self.apply();
            }
        }
        lost
    }

    fn patience(&self) -> u64 {
        let kinds = 1 + self
            .descriptors
            .last()
            .map_or(0, |(_, role, _)| if let Role::Counter(last) = role { last + 1 } else { 0 });
        self.gear.period(self.period()) * (self.rings[0].bytes() / self.stack_bytes()) as u64
            / (8 * kinds as u64)
    }

    fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.paused, paused) != paused {
            self.apply();
        }
    }

    fn adopt(&mut self, task: Task) -> bool {
        self.descriptors.retain(|(task, _, _)| task.exists());
        let role = Role::Clock(Gear::Normal);
        let mut attributes = self.attributes(role, None);
        attributes.set_disabled(self.paused.into());
        self.open(task, role, attributes).is_ok()
    }

    fn adapt(&mut self, switch_rate: u64) {
        if let Some(gearbox) = self.gearbox.as_mut().filter(|_| self.frequency <= INSISTENT_FREQUENCY) {
            gearbox.set_switch_rate(switch_rate);
        }
    }

    fn note(&self) -> Option<String> {
        let slow = SECOND / Gear::Slow.period(self.period());
        let note = format!(
            "While threads switched constantly the rate fell to {slow} Hz, to keep the cost low; -F above {INSISTENT_FREQUENCY} is never lowered."
        );
        (self.gearbox.as_ref()?.has_slowed() && slow < self.frequency.into()).then_some(note)
    }
}
