//! Looks at threads from outside, to find where they wait. No thread is stopped.
//!
//! A look reads the thread's `schedstat`. If that has not changed, the thread is where it was, and the
//! look is over. Otherwise `syscall` gives the pc and stack pointer of a blocked thread, the stack is read
//! from the live process, and `schedstat` again shows whether the thread ran meanwhile.
//!
//! Looks come at jittered times. Threads that ran lately are looked at often, and idle ones as often as a
//! small share of a core pays for.

use dwell_binary::arch::Registers;
use dwell_binary::unwind::Ending;
use dwell_profile::{StackId, marker};
use rustc_hash::FxHashMap;

use super::ledger::Clocks;
use super::{Thread, Tracker};
use crate::clock::{self, MICROSECOND, MILLISECOND, SECOND};
use crate::procfs::{self, Position, Probe, Schedstat, Task};
use crate::samplers::{Samplers, Source, timer};

/// A thread that has not run for this long is idle.
const IDLE_AFTER: u64 = 30 * MILLISECOND;
/// Looks at busy and at idle threads each take at most one part in this many of a core.
const BUSY_BUDGET: u64 = 25;
const IDLE_BUDGET: u64 = 60;
/// A look that takes longer than this was preempted, and is not held against the budget.
const LONGEST_LOOK: u64 = 10 * MICROSECOND;
/// From this many threads a process, its CPU clock is the cheaper way to learn that none of them ran.
const MANY_THREADS: usize = 16;
/// The longest time between two such checks.
const IDLE_CHECK_GAP: u64 = 100 * MILLISECOND;
/// While no new wait or thread has been seen for `CALM_AFTER`, looks come only every `CALM_GAP`.
const CALM_AFTER: u64 = 100 * MILLISECOND;
const CALM_GAP: u64 = 8 * MILLISECOND;
/// How often `/proc` is searched for threads that no sampler announces.
const SURVEY_GAP: u64 = 25 * MILLISECOND;
/// A thread that has used this much CPU without a word from the timer needs another sampler.
const ADOPT_AFTER: u64 = 3 * MILLISECOND;
const LONGEST_LOADING: u64 = 250 * MILLISECOND;
/// Enough for most waiting stacks, and quick enough to copy during a wait of 100 µs.
const SNAPSHOT_BYTES: usize = 8 << 10;
const REMEMBERED_SITES: usize = 256;

/// What the watcher keeps for one thread.
pub struct Watched {
    probe: Probe,
    stat: Schedstat,
    looked: u64,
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

/// Decides when to look at which threads.
#[derive(Default)]
pub struct Watcher {
    /// When the next look is due.
    pub due: u64,
    idle_due: u64,
    surveyed: u64,
    survey_due: u64,
    /// What all threads have done since the last survey.
    activity: Schedstat,
    /// The last result of [`Tracker::unexplained_cpu`].
    unexplained: Option<u64>,
    /// The time that a round of looks at busy threads takes, averaged over the last few.
    cost: u64,
    tids: Vec<u32>,
}

impl Watcher {
    /// Looks at the threads that are due, and sets the next time.
    pub fn tick(&mut self, tracker: &mut Tracker, samplers: &mut Samplers) {
        let start = clock::now();
        self.look(tracker, samplers, |watched| watched.active + IDLE_AFTER > watched.looked);
        let middle = clock::now();
        // One round in which dwell was preempted or opened a file must not slow the following ones.
        self.cost = (7 * self.cost + (middle - start).min(2 * self.cost + LONGEST_LOOK)) / 8;
        if middle >= self.idle_due {
            self.idle_due = middle + self.look_at_idle(tracker, samplers, start);
        }
        if middle >= self.survey_due {
            self.survey(tracker, samplers, middle);
        }
        let calm = tracker.paused || tracker.eventful + CALM_AFTER < start;
        let gap = if calm { tracker.period.max(CALM_GAP) } else { tracker.period };
        let patience = samplers.each().map(|sampler| sampler.patience()).min().unwrap_or(gap);
        let gap = gap.min(patience).max(self.cost * BUSY_BUDGET);
        self.due = start + fastrand::u64(gap / 2..=gap * 3 / 2);
    }

    /// Looks at the threads last seen before `since`, and returns the time until the next such look.
    fn look_at_idle(&mut self, tracker: &mut Tracker, samplers: &mut Samplers, since: u64) -> u64 {
        let start = clock::now();
        if tracker.threads.len() > MANY_THREADS * tracker.processes.len() {
            let mut unexplained = tracker.unexplained_cpu();
            if unexplained != self.unexplained {
                // A busy thread's clock may have moved on since its look, which is cheaper to rule out than to act on.
                self.look(tracker, samplers, |watched| watched.looked >= since);
                unexplained = tracker.unexplained_cpu();
            }
            if std::mem::replace(&mut self.unexplained, unexplained) == unexplained && unexplained.is_some() {
                let idle =
                    tracker.threads.values_mut().filter(|it| it.end.is_none() && it.watch.looked < since);
                idle.for_each(|thread| _ = thread.observe(thread.watch.stat, start, !tracker.paused));
                return ((clock::now() - start) * 4 * IDLE_BUDGET).min(IDLE_CHECK_GAP);
            }
        }
        self.look(tracker, samplers, |watched| watched.looked < since);
        (clock::now() - start).min(LONGEST_LOOK * self.tids.len() as u64) * IDLE_BUDGET
    }

    /// Looks at every thread.
    pub fn sweep(&mut self, tracker: &mut Tracker, samplers: &mut Samplers) {
        self.look(tracker, samplers, |_| true);
    }

    fn look(&mut self, tracker: &mut Tracker, samplers: &mut Samplers, wanted: impl Fn(&Watched) -> bool) {
        self.tids.clear();
        self.tids.extend(
            tracker.threads.values().filter(|it| it.end.is_none() && wanted(&it.watch)).map(|it| it.task.tid),
        );
        for done in self.tids.iter().filter_map(|&tid| tracker.look(tid, samplers)) {
            self.activity.arrivals += done.arrivals;
            self.activity.running += done.running;
        }
    }

    fn survey(&mut self, tracker: &mut Tracker, samplers: &mut Samplers, now: u64) {
        let done = std::mem::take(&mut self.activity);
        let rate = done.arrivals * SECOND / done.running.max(now - self.surveyed).max(1);
        samplers.each().for_each(|sampler| sampler.adapt(rate));
        let since = std::mem::replace(&mut self.surveyed, now);
        if matches!(tracker.source, Source::Timer | Source::Ptrace) {
            let active: Vec<_> =
                tracker.threads.values().filter(|it| it.watch.active >= since).map(|it| it.task).collect();
            let mut pids: Vec<_> = active
                .iter()
                .flat_map(|task| task.children())
                .filter(|pid| !tracker.processes.contains_key(pid))
                .collect();
            pids.extend(active.iter().map(|task| task.pid));
            pids.sort_unstable();
            pids.dedup();
            let known = |pid| tracker.live_threads().filter(|task| task.pid == pid).count();
            pids.retain(|&pid| procfs::thread_count(pid) != known(pid));
            pids.into_iter().flat_map(procfs::threads).for_each(|task| tracker.discover(task, now, true));
        }
        let gap = if tracker.source == Source::Ptrace { SURVEY_GAP / 5 } else { SURVEY_GAP };
        self.survey_due = now + gap.max((clock::now() - now).min(10 * MILLISECOND) * 2 * IDLE_BUDGET);
    }
}

impl Thread {
    /// Books a reading. Returns the time since the last one, or none if the thread is still in its wait.
    fn observe(&mut self, stat: Schedstat, now: u64, counted: bool) -> Option<u64> {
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
    /// The processes' CPU time less what looks have shown. It changes when an idle thread runs.
    ///
    /// There is none while an idle thread is in no known wait, and so needs a real look.
    fn unexplained_cpu(&self) -> Option<u64> {
        let shown: u64 = self.threads.values().map(|thread| thread.watch.stat.running).sum();
        let unsettled = |it: &Thread| {
            it.end.is_none() && !it.ledger.in_wait() && it.watch.active + IDLE_AFTER <= it.watch.looked
        };
        (self.paused || !self.threads.values().any(unsettled)).then_some(())?;
        Some(
            self.processes
                .keys()
                .map(|&pid| clock::process_cpu(pid))
                .sum::<Option<u64>>()?
                .wrapping_sub(shown),
        )
    }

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
                own.for_each(|sampler| sampler.seen_running(task, gap));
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
        if source.is_none() {
            self.consider_adoption(task, samplers);
        }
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

    fn consider_adoption(&mut self, task: Task, samplers: &mut Samplers) {
        let (Some(thread), Some(process)) =
            (self.threads.get_mut(&task.tid), self.processes.get_mut(&task.pid))
        else {
            return;
        };
        if thread.ledger.clocks.running < thread.unseen_since + ADOPT_AFTER
            || !std::mem::take(&mut thread.watch.ran)
        {
            return;
        }
        // The library is mapped first and starts last, so a large program may merely still be loading.

        let may_be_loading =
            !process.preloaded && thread.ledger.clocks.running < thread.unseen_since + LONGEST_LOADING;
        if may_be_loading && task.mappings().iter().any(|mapping| timer::is_library(&mapping.path)) {
            return;
        }
        thread.source = samplers.adopt(task);
        if let Some(source) = thread.source.filter(|_| !process.preloaded && task.tid == task.pid) {
            self.begin_program(task, task.name().unwrap_or_default(), source);
        }
    }
}
