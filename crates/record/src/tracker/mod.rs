//! Follows every thread of the program, and turns what samplers and `/proc` say into rows.

mod binaries;
mod events;
mod handover;
pub mod ledger;
mod look;
mod memory;
mod payout;
mod pool;
mod roster;
mod runtimes;
mod stacks;
mod watcher;

use std::mem::take;

use dwell_profile::ProcessId;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::binaries::{Binaries, own_vdso};
use self::handover::Shortfall;
use self::ledger::{Clocks, Ledger};
use self::look::Watched;
use self::payout::Payout;
use self::roster::Roster;
pub use self::runtimes::read_perf_map;
use self::stacks::{History, Image, Stacks};
pub use self::watcher::Watcher;
use crate::output::Batch;
use crate::procfs::{Probe, Task};
use crate::samplers::Source;
use crate::target::managed::Litter;

struct Process {
    id: ProcessId,
    image: Image,
    /// The timer's library runs in it.
    preloaded: bool,
}

struct Thread {
    task: Task,
    name: String,
    process: ProcessId,
    /// None while no sampler is known to see it.
    source: Option<Source>,
    ledger: Ledger,
    history: History,
    watch: Watched,
    /// Its CPU time when it lost sight of the timer: at its start, or just before `exec`.
    unseen_since: u64,
    shortfall: Shortfall,
    end: Option<End>,
}

#[derive(Clone, Copy)]
struct End {
    time: u64,
    /// All the CPU time that it used, if a sampler has said.
    cpu: Option<u64>,
    /// Its books are closed. It is remembered while `/proc` still lists it, or it would be found anew.
    settled: bool,
}

pub struct Tracker {
    processes: FxHashMap<u32, Process>,
    threads: FxHashMap<u32, Thread>,
    stacks: Stacks,
    roster: Roster,
    payout: Payout,
    litter: Litter,
    /// The main sampler.
    source: Source,
    period: u64,
    paused: bool,
    /// When something last happened that is better seen at the full rate.
    eventful: u64,
    /// Events were lost, so there may be threads that no sampler has announced.
    has_gaps: bool,
    pub samples: u64,
}

impl Tracker {
    pub fn new(binaries: Binaries, litter: Litter, source: Source, period: u64, paused: bool) -> Self {
        let (processes, threads, roster, payout, eventful, has_gaps, samples) = Default::default();
        let stacks = Stacks::new(binaries);
        Self {
            processes,
            threads,
            stacks,
            roster,
            payout,
            litter,
            source,
            period,
            paused,
            eventful,
            has_gaps,
            samples,
        }
    }

    /// A process in which a Java virtual machine has been found.
    pub fn jvm(&self) -> Option<u32> {
        self.processes.iter().find(|(_, it)| it.image.runtimes.has_jvm()).map(|(&pid, _)| pid)
    }

    /// The threads that have not ended.
    pub fn live_threads(&self) -> impl Iterator<Item = Task> {
        self.threads.values().filter(|thread| thread.end.is_none()).map(|thread| thread.task)
    }

    /// Starts following a thread that is already there. With `from_birth`, all its time so far counts.
    pub fn discover(&mut self, task: Task, now: u64, from_birth: bool) {
        if self.threads.contains_key(&task.tid) {
            return;
        }
        let Some(stat) = Probe::new(task).schedstat() else { return };
        let clocks = match from_birth {
            true => Clocks { time: now.saturating_sub(stat.running + stat.runnable), ..Clocks::default() },
            false => Clocks { time: now, running: stat.running, runnable: stat.runnable },
        };
        self.add_thread(task, clocks, task.name().unwrap_or_default());
    }

    fn add_thread(&mut self, task: Task, clocks: Clocks, name: String) {
        if !self.processes.contains_key(&task.pid) {
            let id = self.roster.add_process(task.pid, &name);
            self.litter.watch(task.pid);
            self.processes.insert(task.pid, Process { id, image: Image::default(), preloaded: false });
        }
        let process = self.processes[&task.pid].id;
        let thread = Thread {
            task,
            ledger: Ledger::new(self.roster.add_thread(process, task.tid, &name), clocks, self.period),
            name,
            process,
            source: Some(self.source).filter(|&source| source != Source::Timer),
            history: History::default(),
            watch: Watched::new(task, clocks.time),
            unseen_since: clocks.running,
            shortfall: Shortfall::default(),
            end: None,
        };
        self.threads.insert(task.tid, thread);
    }

    fn rename(&mut self, tid: u32, name: String) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|thread| thread.name != name) {
            self.roster.name_thread(thread.ledger.thread, thread.process, tid, &name);
            thread.name = name;
        }
    }

    /// Takes the name of the program that a process has just begun to run, which not every sampler reports.
    pub fn rename_process(&mut self, pid: u32) {
        if let Some((process, name)) = self.processes.get(&pid).zip(Task::main(pid).name()) {
            self.roster.name_process(process.id, pid, &name);
            self.litter.watch(pid);
            self.rename(pid, name);
        }
    }

    /// Notes that a sampler has lost events, so that `/proc` is asked what they would have said.
    pub fn missed_events(&mut self) {
        self.has_gaps = true;
        self.processes.values_mut().for_each(|process| process.image.stale = true);
    }

    /// Stops or resumes counting. The caller has just looked at every thread.
    pub fn set_paused(&mut self, paused: bool) {
        self.settle(true);
        self.threads.values_mut().for_each(|thread| thread.ledger.moved(0, None));
        self.paused = paused;
    }

    /// Pays out every thread's time so far. With `closing`, no balance is carried over.
    pub fn settle(&mut self, closing: bool) {
        for tid in self.threads.keys().copied().collect::<Vec<_>>() {
            let thread = self.threads.get_mut(&tid).expect("it was just listed");
            // Only perf reports new names by itself.
            if take(&mut thread.watch.ran)
                && thread.end.is_none()
                && !matches!(self.source, Source::Perf | Source::PerfUser)
            {
                thread.task.name().into_iter().for_each(|name| self.rename(tid, name));
            }
            self.settle_thread(tid, closing);
        }
        self.payout.settle_pool(closing, &mut self.stacks);
        self.threads.retain(|_, thread| thread.end.is_none() || thread.task.exists());
        let alive: FxHashSet<_> = self.threads.values().map(|thread| thread.task.pid).collect();
        self.processes.extract_if(|pid, _| !alive.contains(pid)).for_each(|(pid, _)| self.litter.clear(pid));
    }

    fn settle_thread(&mut self, tid: u32, closing: bool) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            self.payout.settle(thread, closing, !self.paused, &mut self.stacks);
        }
    }

    /// See [`Payout::reconcile`].
    pub fn reconcile(&mut self, total_cpu: u64, time: u64) {
        self.payout.reconcile(total_cpu, time, &mut self.stacks);
    }

    /// Whether there are addresses for the output to name.
    pub fn has_new_places(&self) -> bool {
        self.stacks.unwinder.has_new_places()
    }

    /// Everything that the output has not had yet.
    pub fn take_batch(&mut self) -> Batch {
        Batch {
            places: self.stacks.unwinder.new_places(),
            nodes: take(&mut self.stacks.new_nodes),
            processes: take(&mut self.roster.processes),
            threads: take(&mut self.roster.threads),
            rows: take(&mut self.payout.rows),
            ..Batch::default()
        }
    }
}
