//! What each event from a sampler does to the tracker.

use dwell_profile::marker;

use super::ledger::{Clocks, Ledger};
use super::stacks::Image;
use super::{End, Tracker};
use crate::procfs::Task;
use crate::samplers::{Event, Sample, Source, What};

impl Tracker {
    /// Events must come in order of time.
    pub fn apply(&mut self, Event { time, task, what }: Event) {
        match what {
            What::Started { parent, source } => self.started(task, time, parent, source),
            What::Executing { cpu } => {
                self.discover(task, time, true);
                if let Some((thread, process)) =
                    self.threads.get_mut(&task.tid).zip(self.processes.get_mut(&task.pid))
                {
                    (thread.source, thread.unseen_since, process.preloaded) = (None, cpu, false);
                    thread.shortfall.is_covered = false;
                }
            }
            What::Loaded { name, source, cpu } => self.loaded(task, time, name, source, cpu),
            What::Renamed(name) => self.rename(task.tid, name),
            What::Mapped(mappings) => {
                if let Some(process) = self.processes.get_mut(&task.pid) {
                    process.image.stale = false;
                    mappings.into_iter().for_each(|mapping| process.image.space.map(mapping));
                }
            }
            What::Unmapped => {
                self.processes.get_mut(&task.pid).into_iter().for_each(|it| it.image.stale = true)
            }
            What::Sampled(sample) => self.sampled(task, time, &sample),
            What::Ended { cpu } => {
                self.ended(task.tid, time);
                if let Some(end) = self.threads.get_mut(&task.tid).and_then(|thread| thread.end.as_mut()) {
                    end.cpu = cpu;
                }
            }
        }
    }

    pub(super) fn ended(&mut self, tid: u32, time: u64) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            let end = thread.end.get_or_insert(End { time, cpu: None, settled: false });
            end.time = end.time.min(time);
            thread.watch.close(thread.task);
        }
    }

    /// Makes sure that `task` is followed and alive. Its id may have belonged to a thread that ended.
    fn ensure(&mut self, task: Task, clocks: Clocks, name: impl FnOnce(&Self) -> String) {
        let ended_before = |end: End| end.time < clocks.time;
        if self.threads.get(&task.tid).is_some_and(|thread| thread.end.is_some_and(ended_before)) {
            self.settle_thread(task.tid, true);
            self.threads.remove(&task.tid);
            self.processes.remove(&task.tid);
        }
        if !self.threads.contains_key(&task.tid) {
            self.add_thread(task, clocks, name(self));
        }
    }

    fn started(&mut self, task: Task, time: u64, parent: u32, source: Source) {
        let inherited =
            |tracker: &Self| tracker.threads.get(&parent).map(|it| it.name.clone()).unwrap_or_default();
        self.ensure(task, Clocks { time, ..Clocks::default() }, inherited);
        self.threads.get_mut(&task.tid).into_iter().for_each(|thread| thread.source = Some(source));
        if let [Some(parent), Some(child)] = if parent == task.pid {
            [None, None]
        } else {
            self.processes.get_disjoint_mut([&parent, &task.pid])
        } {
            (child.image, child.preloaded) = (parent.image.clone(), parent.preloaded);
            child.image.runtimes.forked();
        }
        self.eventful = time;
    }

    fn loaded(&mut self, task: Task, time: u64, name: String, source: Source, cpu: Option<u64>) {
        // `exec` ends every other thread, and whichever called it takes over the process's id.
        let others: Vec<_> =
            self.live_threads().filter(|other| other.pid == task.pid && *other != task).collect();
        others.into_iter().for_each(|other| self.ended(other.tid, time));
        let start = Clocks { time: time.saturating_sub(cpu.unwrap_or(0)), ..Clocks::default() };
        self.ensure(task, start, |_| name.clone());

        let thread = self.threads.get_mut(&task.tid).expect("it was just added");
        let unseen = thread.source.is_none().then_some(thread.unseen_since);
        if let Some((cpu, since)) = cpu.zip(unseen) {
            thread.ledger.read(Clocks { time, running: cpu, ..thread.ledger.clocks }, !self.paused);
            thread.source = Some(source);
            let loading = thread.ledger.take_running(cpu.saturating_sub(since));
            self.begin_program(task, name, source);
            let stack = self
                .stacks
                .marker(marker::LOADING, "The timer starts once a program's libraries are loaded.");
            self.threads
                .get_mut(&task.tid)
                .into_iter()
                .for_each(|thread| thread.ledger.pay_running(stack, loading));
        } else {
            self.begin_program(task, name, source);
        }
        self.eventful = time;
    }

    /// Gives the process a new entry, unless it did nothing between `fork` and `exec` that anyone saw.
    pub(super) fn begin_program(&mut self, task: Task, name: String, source: Source) {
        let mut id = self.processes[&task.pid].id;
        if self.threads[&task.tid].ledger.has_stack() {
            self.settle_thread(task.tid, true);
            id = self.roster.add_process(task.pid, &name);
            let ledger = Ledger::new(
                self.roster.add_thread(id, task.tid, &name),
                self.threads[&task.tid].ledger.clocks,
                self.period,
            );
            self.threads.get_mut(&task.tid).expect("it is followed").ledger = ledger;
        }
        self.roster.name_process(id, task.pid, &name);
        self.litter.watch(task.pid);
        self.processes.insert(
            task.pid,
            super::Process { id, image: Image::default(), preloaded: source == Source::Timer },
        );
        let thread = self.threads.get_mut(&task.tid).expect("it is followed");
        (thread.process, thread.source) = (id, Some(source));
        thread.watch.close(task);
        self.roster.name_thread(thread.ledger.thread, id, task.tid, &name);
        thread.name = name;
    }

    fn sampled(&mut self, task: Task, time: u64, sample: &Sample) {
        self.discover(task, time, true);
        let (Some(thread), Some(process), false) =
            (self.threads.get_mut(&task.tid), self.processes.get_mut(&task.pid), self.paused)
        else {
            return;
        };
        if sample.source == Source::Timer {
            thread.shortfall.sampled(sample.weight);
            // The timer takes back a thread that it had not reached.
            thread.source = if thread.shortfall.is_covered { thread.source } else { Some(Source::Timer) };
        }
        if sample.counter.is_none() && thread.source != Some(sample.source) {
            return;
        }
        // During `exec` and `exit` a thread is in the kernel with no user stack.
        let user = sample.registers.filter(|_| !sample.stack.is_empty() || sample.kernel.is_empty()).map(
            |registers| {
                let mut unwound =
                    self.stacks.unwind(task, &mut process.image, registers, &sample.stack, false);
                self.stacks.mend(
                    &mut unwound,
                    &mut thread.history,
                    registers.sp().saturating_add(sample.stack.len() as u64),
                );
                let stack = self.stacks.intern(unwound.ending, &mut thread.history);
                if registers.in_system_call() {
                    thread.watch.remember(registers.pc(), registers.sp(), stack, unwound.ending);
                }
                if unwound.reads > 0 {
                    self.eventful = time;
                }
                stack
            },
        );
        let stack = self.stacks.with_kernel(user, &sample.kernel);
        let stack = stack
            .unwrap_or_else(|| self.stacks.marker(marker::UNKNOWN, "Only 64-bit programs can be unwound."));
        match sample.counter {
            Some(counter) => thread.ledger.counted(counter, stack, time, sample.weight),
            None => thread.ledger.sampled(stack, user.unwrap_or(stack), time, sample.weight),
        }
        thread.watch.active = thread.watch.active.max(time);
        self.samples += 1;
    }
}
