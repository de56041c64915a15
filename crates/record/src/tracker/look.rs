//! Looks at threads from outside, to find where they wait. No thread is stopped.
//!
//! A look reads the thread's `schedstat`. If that has not changed, the thread is where it was, and the
//! look is over. Otherwise `syscall` gives the pc and stack pointer of a blocked thread, the stack is read
//! from the live process, and `schedstat` again shows whether the thread ran meanwhile.

use dwell_binary::arch::Registers;
use dwell_binary::unwind::Ending;
use dwell_profile::{StackId, marker};
use rustc_hash::FxHashMap;

use super::ledger::Clocks;
use super::{Thread, Tracker};
use crate::clock;
use crate::procfs::{Position, Probe, Schedstat, Task};
use crate::samplers::Samplers;

/// Enough for most waiting stacks, and quick enough to copy during a wait of 100 µs.
const SNAPSHOT_BYTES: usize = 8 << 10;
const REMEMBERED_SITES: usize = 256;

/// What the watcher keeps for one thread.
pub struct Watched {
    probe: Probe,
    pub stat: Schedstat,
    pub looked: u64,
    /// When it was last known to run.
    pub active: u64,
    /// It has run since this was last cleared.
    pub ran: bool,
    /// The last whole stack that was in a system call at each pc and stack pointer.
    sites: FxHashMap<(u64, u64), StackId>,
}

impl Watched {
    pub fn new(task: Task, time: u64) -> Self {
        Self {
            probe: Probe::new(task),
            stat: Schedstat::default(),
            looked: time,
            active: time,
            ran: true,
            sites: FxHashMap::default(),
        }
    }

    /// Lets go of what belongs to a thread or program that has ended.
    pub fn close(&mut self, task: Task) {
        (self.probe, self.sites) = (Probe::new(task), FxHashMap::default());
    }

    pub fn remember(&mut self, pc: u64, sp: u64, stack: StackId, ending: Ending) {
        if self.sites.len() >= REMEMBERED_SITES {
            self.sites.clear();
        }
        if ending == Ending::Root {
            self.sites.insert((pc, sp), stack);
        }
    }
}

impl Thread {
    /// Books a reading. Returns the time since the last one, or none if the thread is still in its wait.
    pub fn observe(&mut self, stat: Schedstat, now: u64, counted: bool) -> Option<u64> {
        let gap = now.saturating_sub(std::mem::replace(&mut self.watch.looked, now));
        self.ledger.read(Clocks { time: now, running: stat.running, runnable: stat.runnable }, counted);
        if std::mem::replace(&mut self.watch.stat, stat) != stat {
            (self.watch.active, self.watch.ran) = (now, true);
        } else if self.ledger.in_wait() {
            self.ledger.still_waiting(gap);
            return None;
        }
        Some(gap)
    }
}

impl Tracker {
    /// Looks at one thread, and returns what it has done since the last look.
    pub fn look(&mut self, tid: u32, samplers: &mut Samplers) -> Option<Schedstat> {
        let thread = self.threads.get_mut(&tid).filter(|thread| thread.end.is_none())?;
        let (before, stat, now) = (thread.watch.stat, thread.watch.probe.schedstat(), clock::now());
        let midway = thread.watch.looked.midpoint(now);
        let Some(stat) = stat else {
            self.ended(tid, midway);
            return None;
        };
        let gap = thread.observe(stat, now, !self.paused)?;
        let (task, source) = (thread.task, thread.source);
        let wait = match thread.watch.probe.position() {
            Position::Gone => {
                self.ended(tid, midway);
                return None;
            }
            _ if self.paused => None,
            Position::Running => {
                thread.watch.active = now;
                let own = samplers.each().filter(|sampler| Some(sampler.source()) == source);
                own.for_each(|sampler| sampler.seen_running(task, gap, thread.shortfall.is_covered));
                None
            }
            Position::Hidden => {
                let note = "Reading a waiting thread's stack takes the right to trace it; try sudo.";
                Some((self.stacks.marker(marker::UNREADABLE, note), None))
            }
            Position::Blocked { call, registers } => {
                self.waiting_stack(task, registers).map(|stack| (stack, Some(call)))
            }
        };
        if wait.is_some() {
            self.eventful = now;
        }
        self.threads.get_mut(&tid).into_iter().for_each(|thread| thread.ledger.moved(gap, wait));
        self.consider_handover(task, samplers);
        // The first look would count the whole life of a thread that dwell has only just joined.
        (before != Schedstat::default()).then(|| Schedstat {
            running: stat.running.saturating_sub(before.running),
            runnable: stat.runnable.saturating_sub(before.runnable),
            arrivals: stat.arrivals.saturating_sub(before.arrivals),
        })
    }

    fn waiting_stack(&mut self, task: Task, registers: Registers) -> Option<StackId> {
        let (pc, sp) = (registers.pc(), registers.sp());
        let (thread, process) = (self.threads.get_mut(&task.tid)?, self.processes.get_mut(&task.pid)?);
        let arrivals = thread.watch.stat.arrivals;
        let mut stood_still = || thread.watch.probe.schedstat().is_some_and(|stat| stat.arrivals == arrivals);
        let mut snapshot = [0; SNAPSHOT_BYTES];
        let length = task.read(sp, &mut snapshot);

        let unwound = stood_still()
            .then(|| self.stacks.unwind(task, &mut process.image, registers, &snapshot[..length], true));
        let ending =
            unwound.filter(|unwound| unwound.reads == 0 || stood_still()).map(|unwound| unwound.ending);
        // A wait that ended during the read, or whose frames need more registers, may have been seen before.
        let remembered = thread.watch.sites.get(&(pc, sp)).copied().filter(|_| ending != Some(Ending::Root));
        remembered.or_else(|| {
            let stack = self.stacks.intern(ending?, &mut thread.history);
            thread.watch.remember(pc, sp, stack, ending?);
            Some(stack)
        })
    }
}
