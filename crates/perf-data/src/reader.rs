//! What each record does to the profile.

use dwell_binary::unwind::Mapping;
use dwell_formats::perf_script::{EventId, EventSample, EventSamples};
use dwell_formats::{Error, Result};
use dwell_profile::{Module, Profile, Run, StackId, Table};
use dwell_record::Task;
use dwell_record::perf_records::{Body, Mapped, Record};
use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;

use crate::FindBinary;
use crate::container::Records;
use crate::files::{Files, ProcessFiles};
use crate::header::Header;
use crate::machine::Machine;
use crate::naming::Naming;
use crate::order::Order;
use crate::stacks::{Stacks, Trace};

/// The kinds from here on are perf's own, not the kernel's.
const FIRST_USER_KIND: u32 = 64;
const END_OF_ROUND: u32 = 68;

/// Reads the records of one stream, or of the several that `perf record --threads` writes.
pub fn read(streams: Vec<Records>, header: Header, find: FindBinary) -> Result<Profile> {
    let mut reader = Reader {
        header,
        order: Order::new(),
        machine: Machine::default(),
        files: Files::new(find),
        stacks: Stacks::new(Naming::start()?),
        tasks: Profile::default(),
        samples: EventSamples::default(),
        metrics: Vec::new(),
        counts: FxHashMap::default(),
        executing: None,
        lost: [0; 2],
        last_time: 0,
    };
    reader.add_all(streams)?;
    reader.finish()
}

/// A record that waits for its turn.
enum Change {
    Sample { event: usize, time: Option<u64>, period: Option<u64>, counts: Vec<(u64, u64)>, trace: Trace },
    Mapped { range: std::ops::Range<u64>, offset: u64, module: Module },
    Named { name: String, executed: bool },
    Started { parent: Task, inherits: bool },
    Ended,
}

struct Reader<'a> {
    header: Header,
    order: Order<(Task, Change)>,
    machine: Machine,
    files: Files<'a>,
    stacks: Stacks,
    /// Only its threads and processes are used.
    tasks: Profile,
    samples: EventSamples,
    /// The metric of each of the header's events, once a sample has fixed their names.
    metrics: Vec<EventId>,
    /// The last count that was read of each event, by its id and thread.
    counts: FxHashMap<(u64, u32), u64>,
    /// The process that has just called `exec`, and has mapped nothing since.
    executing: Option<u32>,
    /// Newer versions report the same losses both as records and as samples.
    lost: [u64; 2],
    /// The time of the record that was read last.
    last_time: u64,
}

impl Reader<'_> {
    /// Several streams have no rounds, but each is in order of time. So the one that lags goes on.
    fn add_all(&mut self, streams: Vec<Records>) -> Result<()> {
        let has_rounds = streams.len() == 1;
        let mut streams: Vec<_> = streams.into_iter().map(|records| (0, records)).collect();
        while let Some(index) = (0..streams.len()).min_by_key(|&index| streams[index].0) {
            let (reached, records) = &mut streams[index];
            if !has_rounds {
                self.order.release(*reached);
            }
            self.last_time = *reached;
            if records.advance(&mut |kind, record| self.add(kind, record))? {
                *reached = self.last_time;
            } else {
                streams.remove(index);
            }
        }
        self.order.release(u64::MAX);
        self.apply_ripe()
    }

    fn add(&mut self, kind: u32, bytes: &[u8]) -> Result<()> {
        match kind {
            END_OF_ROUND => self.order.end_round(),
            FIRST_USER_KIND.. => self.header.add_record(kind, bytes)?,
            _ => {
                let events = &self.header.events;
                let first = (kind != abi::PERF_RECORD_SAMPLE && !events.list.is_empty()).then_some(0);
                let event = events
                    .of(bytes)
                    .or(first)
                    .ok_or_else(|| Error::new("a record belongs to no known event"))?;
                let record = events.list[event].layout.parse(bytes);
                self.queue(
                    event,
                    record.ok_or_else(|| {
                        Error::new(format!("a record of type {kind} is too short for its fields"))
                    })?,
                );
            }
        }
        self.apply_ripe()
    }

    fn queue(&mut self, event: usize, Record { flags, time, task, body }: Record) {
        let (bytes, change) = match body {
            Body::Sample(sample) => {
                let trace = Trace::new(&sample, flags, ["", "x86_64"].contains(&&*self.header.arch));
                let (period, counts) =
                    (sample.period.or(self.header.events.list[event].period), sample.counts);
                (
                    trace.bytes() + size_of_val(&counts[..]),
                    Change::Sample { event, time, period, counts, trace },
                )
            }
            Body::Mapped(Mapped { range, offset, build_id, path, .. }) => {
                let recorded = || self.header.build_ids.get(&path).cloned().unwrap_or_default();
                let build_id = if build_id.is_empty() { recorded() } else { build_id.to_vec() };
                let path = path.trim_end_matches(" (deleted)").to_owned();
                match flags & abi::PERF_RECORD_MISC_CPUMODE_MASK {
                    abi::PERF_RECORD_MISC_KERNEL => {
                        return self.stacks.kernel.map(range, offset, &path, &self.header);
                    }
                    _ if flags & abi::PERF_RECORD_MISC_MMAP_DATA != 0 || range.is_empty() => return,
                    _ => (path.len(), Change::Mapped { range, offset, module: Module { path, build_id } }),
                }
            }
            Body::Named { name, executed } => (name.len(), Change::Named { name, executed }),
            // perf marks the forks that it makes up for processes that were there before it.
            Body::Started(parent) => {
                (0, Change::Started { parent, inherits: flags & abi::PERF_RECORD_MISC_FORK_EXEC == 0 })
            }
            Body::Ended => (0, Change::Ended),
            Body::Lost(count) => return self.lost[0] = self.lost[0].saturating_add(count),
            Body::LostSamples(count) => return self.lost[1] = self.lost[1].saturating_add(count),
            Body::Other => return,
        };
        self.last_time = time.unwrap_or(self.last_time);
        self.order.push(time, bytes, (task, change));
    }

    fn apply_ripe(&mut self) -> Result<()> {
        while let Some((task, change)) = self.order.pop() {
            match change {
                Change::Sample { event, time, period, counts, trace } => {
                    let host =
                        &mut ProcessFiles { files: &mut self.files, header: &self.header, pid: task.pid };
                    let stack = self.stacks.add(&trace, self.machine.image(task.pid), host);
                    let thread = self.machine.thread(task, &mut self.tasks);
                    let sample = EventSample { event: self.metric(event), stack, thread, time, period };
                    self.add_sample(sample, &counts)?;
                }
                Change::Mapped { range, offset, module } => {
                    let path = module.path.as_str().into();
                    let inode =
                        self.files.number(module, self.executing.take_if(|pid| *pid == task.pid).is_some());
                    self.machine
                        .map(task.pid, Mapping { start: range.start, end: range.end, offset, inode, path });
                }
                Change::Named { name, executed: true } => {
                    self.executing = Some(task.pid);
                    self.machine.execute(task, &name);
                }
                Change::Named { name, executed: false } => self.machine.rename(task, &name, &mut self.tasks),
                Change::Started { parent, inherits } => self.machine.start(task, parent, inherits),
                Change::Ended => self.machine.end(task),
            }
        }
        Ok(())
    }

    fn metric(&mut self, event: usize) -> EventId {
        let new = self.header.events.list.iter().skip(self.metrics.len());
        self.metrics.extend(new.map(|event| self.samples.event(&event.name)));
        self.metrics[event]
    }

    /// A sample that comes with counts stands for what each of those events has counted since the last.
    fn add_sample(&mut self, sample: EventSample, counts: &[(u64, u64)]) -> Result<()> {
        if counts.is_empty() {
            return self.samples.add(sample);
        }
        for &(id, count) in counts {
            let Some(event) = self.header.events.by_id(id) else { continue };
            // An inherited event counts for each thread apart.
            let thread = if self.header.events.list[event].is_inherited {
                self.tasks.threads[sample.thread].tid
            } else {
                0
            };
            let period = count.saturating_sub(self.counts.insert((id, thread), count).unwrap_or(0));
            if period > 0 {
                self.samples.add(EventSample {
                    event: self.metrics[event],
                    period: Some(period),
                    ..sample
                })?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Profile> {
        let (mut draft, locations) = self.stacks.naming.finish();
        let mut stacks = Table::<StackId, StackId>::default();
        for node in self.stacks.nodes.iter() {
            stacks.push(draft.stack(node.parent.map(|parent| stacks[parent]), locations[node.location]));
        }
        let Header { host, mut command, .. } = self.header;
        if self.files.unverified {
            draft.note("Some names come from files that may be other builds: the recording is from another machine, and has no build-ids for them.");
        }
        command.drain(..command.iter().position(|word| word == "--").map_or(0, |dashes| dashes + 1));
        let (sampler, lost) = ("perf record".to_owned(), self.lost[0].max(self.lost[1]));
        draft.profile.run = Run { command, host, sampler, lost, ..Run::default() };
        (draft.profile.processes, draft.profile.threads) = (self.tasks.processes, self.tasks.threads);
        self.samples.finish(&mut draft, |stack| stacks[stack])?;
        Ok(draft.finish())
    }
}
