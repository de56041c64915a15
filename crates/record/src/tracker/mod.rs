//! Follows every thread of the program, and turns what samplers and `/proc` say into rows.

mod binaries;
mod events;
pub mod ledger;
mod memory;
mod runtimes;
mod stacks;
mod watch;

use dwell_profile::{Id, ProcessId, StackId, ThreadId, marker};
use rustc_hash::FxHashMap;

pub use self::binaries::{Binaries, own_vdso};
use self::ledger::{Clocks, Cost, Division, Ledger, Pool, Row};
pub use self::runtimes::read_perf_map;
use self::stacks::{History, Image, Stacks};
pub use self::watch::Watcher;
use crate::output::Batch;
use crate::procfs::{Probe, Task};
use crate::samplers::Source;
use crate::target::managed::{JAVA_FLAGS, Litter};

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
    watch: watch::Watched,
    /// Its CPU time when it lost sight of the timer: at its start, or just before `exec`.
    unseen_since: u64,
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
    pool: Pool,
    litter: Litter,
    /// The user has been told how a JVM could give better stacks.
    advised: bool,
    batch: Batch,
    /// How many ids have been given out.
    process_count: usize,
    thread_count: usize,
    /// The main sampler.
    source: Source,
    period: u64,
    paused: bool,
    /// When something last happened that is better seen at the full rate.
    eventful: u64,
    /// CPU time in all rows so far.
    pub cpu: u64,
    pub samples: u64,
}

impl Tracker {
    pub fn new(binaries: Binaries, litter: Litter, source: Source, period: u64, paused: bool) -> Self {
        let (processes, threads, pool, batch, process_count, thread_count, eventful, cpu, samples) =
            Default::default();
        let stacks = Stacks::new(binaries);
        Self {
            processes,
            threads,
            stacks,
            pool,
            litter,
            advised: false,
            batch,
            process_count,
            thread_count,
            source,
            period,
            paused,
            eventful,
            cpu,
            samples,
        }
    }

    /// The threads that have not ended.
    pub fn live_threads(&self) -> impl Iterator<Item = Task> {
        self.threads.values().filter(|thread| thread.end.is_none()).map(|thread| thread.task)
    }

    /// The CPU time of the threads that have not ended.
    pub fn live_cpu(&self) -> u64 {
        self.threads
            .values()
            .filter(|thread| thread.end.is_none())
            .map(|thread| thread.ledger.clocks.running)
            .sum()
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

    fn new_process_id(&mut self, pid: u32, name: &str) -> ProcessId {
        let id = ProcessId::new(self.process_count);
        self.process_count += 1;
        self.batch.name_process(id, pid, name);
        id
    }

    fn new_thread_id(&mut self, process: ProcessId, tid: u32, name: &str) -> ThreadId {
        let id = ThreadId::new(self.thread_count);
        self.thread_count += 1;
        self.batch.name_thread(id, process, tid, name);
        id
    }

    fn add_thread(&mut self, task: Task, clocks: Clocks, name: String) {
        if !self.processes.contains_key(&task.pid) {
            let id = self.new_process_id(task.pid, &name);
            self.litter.watch(task.pid);
            self.processes.insert(task.pid, Process { id, image: Image::default(), preloaded: false });
        }
        let process = self.processes[&task.pid].id;
        let thread = Thread {
            task,
            ledger: Ledger::new(self.new_thread_id(process, task.tid, &name), clocks, self.period),
            name,
            process,
            source: Some(self.source).filter(|&source| source != Source::Timer),
            history: History::default(),
            watch: watch::Watched::new(task, clocks.time),
            unseen_since: clocks.running,
            end: None,
        };
        self.threads.insert(task.tid, thread);
    }

    fn rename(&mut self, tid: u32, name: String) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|thread| thread.name != name) {
            self.batch.name_thread(thread.ledger.thread, thread.process, tid, &name);
            thread.name = name;
        }
    }

    /// Takes the name of the program that a process has just begun to run, which not every sampler reports.
    pub fn rename_process(&mut self, pid: u32) {
        if let Some((process, name)) = self.processes.get(&pid).zip(Task::main(pid).name()) {
            self.batch.name_process(process.id, pid, &name);
            self.litter.watch(pid);
            self.rename(pid, name);
        }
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
            if std::mem::take(&mut thread.watch.ran)
                && thread.end.is_none()
                && !matches!(self.source, Source::Perf | Source::PerfUser)
            {
                thread.task.name().into_iter().for_each(|name| self.rename(tid, name));
            }
            self.settle_thread(tid, closing);
        }
        let mut rows = Vec::new();
        self.pool.settle(closing, &mut rows);
        self.send(rows, Some(Source::Timer));
        self.threads.retain(|_, thread| thread.end.is_none() || thread.task.exists());
        let alive: rustc_hash::FxHashSet<_> = self.threads.values().map(|thread| thread.task.pid).collect();
        self.advise_on_java();
        self.processes.extract_if(|pid, _| !alive.contains(pid)).for_each(|(pid, _)| self.litter.clear(pid));
    }

    fn advise_on_java(&mut self) {
        let Some((&pid, _)) =
            self.processes.iter().find(|(_, it)| !self.advised && it.image.runtimes.has_jvm())
        else {
            return;
        };
        self.advised = true;
        let words = Task::main(pid).command_line();
        if words.len() > 1 && !words.iter().any(|word| word == JAVA_FLAGS[1]) {
            self.batch.notes.push(format!(
                "For exact times of inlined Java methods, run java with {}.",
                JAVA_FLAGS.join(" ")
            ));
        }
    }

    fn settle_thread(&mut self, tid: u32, closing: bool) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let division = match thread.source {
            Some(Source::Timer | Source::Ptrace) => Division::Ticks,
            Some(Source::PerfUser) => Division::Nominal,
            Some(Source::Perf) | None => Division::Own,
        };
        let ledger = &mut thread.ledger;
        if let Some(end) = &mut thread.end
            && !std::mem::replace(&mut end.settled, true)
        {
            let gap = end.time.saturating_sub(ledger.clocks.time);
            let running = end.cpu.unwrap_or_else(|| ledger.estimate_running(end.time, division));
            ledger.read(Clocks { time: end.time, running, ..ledger.clocks }, !self.paused);
            ledger.moved(2 * gap, None);
        }
        let (mut rows, source) = (Vec::new(), thread.source);
        ledger.settle(division, closing || thread.end.is_some(), &mut self.pool, &mut rows);
        self.send(rows, source);
    }

    fn send(&mut self, rows: Vec<Row>, source: Option<Source>) {
        for row in rows {
            let stack = row.stack.unwrap_or_else(|| self.unexplained(row.cost, source));
            self.cpu += if row.cost == Cost::Running { row.amount } else { 0 };
            self.batch.rows.push((stack, row));
        }
    }

    fn unexplained(&mut self, cost: Cost, source: Option<Source>) -> StackId {
        let (name, note) = match (cost, source) {
            (Cost::Waiting(_), _) => {
                (marker::SHORT_WAITS, "Off the CPU too briefly to catch, or taken by the hypervisor.")
            }
            (Cost::Running, Some(Source::PerfUser)) => (
                marker::KERNEL_TIME,
                "Only user space may be sampled here; with sudo this time gets its stacks.",
            ),
            (Cost::Running, None) => (
                marker::UNSAMPLED,
                "No sampler reached these threads, as in a static or setuid child; try `--sampler perf`.",
            ),
            _ => (marker::UNSAMPLED, "These threads ran too briefly to be sampled."),
        };
        self.stacks.marker(name, note)
    }

    /// Adds the CPU time that the kernel counted for the program's processes and no thread's clock showed.
    pub fn reconcile(&mut self, total_cpu: u64, time: u64) {
        let amount = total_cpu.saturating_sub(self.cpu);
        if amount > total_cpu / 100 {
            let note = "The kernel's work of ending processes, and threads that came and went unseen.";
            let stack = Some(self.stacks.marker(marker::UNSAMPLED, note));
            let time = time.saturating_sub(amount);
            self.send(
                vec![Row {
                    thread: ThreadId::new(0),
                    stack,
                    cost: Cost::Running,
                    time,
                    observations: 0,
                    amount,
                }],
                None,
            );
        }
    }

    /// Whether there are addresses for the output to name.
    pub fn has_new_places(&self) -> bool {
        self.stacks.unwinder.has_new_places()
    }

    /// Everything that the output has not had yet.
    pub fn take_batch(&mut self) -> Batch {
        let (places, nodes) = (self.stacks.unwinder.new_places(), std::mem::take(&mut self.stacks.new_nodes));
        Batch { places, nodes, ..std::mem::take(&mut self.batch) }
    }
}
