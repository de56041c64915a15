//! Decides when to look at which threads.
//!
//! Looks come at jittered times. Threads that ran lately are looked at often, and idle ones as often as a
//! small share of a core pays for.

use super::look::Watched;
use super::{Thread, Tracker};
use crate::clock::{self, MICROSECOND, MILLISECOND, SECOND};
use crate::procfs::{self, Schedstat};
use crate::samplers::{Samplers, Source};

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
        if middle >= self.survey_due || tracker.has_gaps {
            self.survey(tracker, samplers, middle);
        }
        let calm = tracker.paused || tracker.eventful + CALM_AFTER < start;
        let gap = if calm { tracker.period.max(CALM_GAP) } else { tracker.period };
        let gap = gap.min(samplers.patience()).max(self.cost * BUSY_BUDGET);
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
        for &tid in &self.tids {
            samplers.keep_up();
            let Some(done) = tracker.look(tid, samplers) else { continue };
            self.activity.arrivals += done.arrivals;
            self.activity.running += done.running;
        }
    }

    fn survey(&mut self, tracker: &mut Tracker, samplers: &mut Samplers, now: u64) {
        let done = std::mem::take(&mut self.activity);
        let rate = done.arrivals * SECOND / done.running.max(now - self.surveyed).max(1);
        samplers.each().for_each(|sampler| sampler.adapt(rate));
        let since = std::mem::replace(&mut self.surveyed, now);
        let (has_gaps, known_before) = (tracker.has_gaps, tracker.threads.len());
        if has_gaps || matches!(tracker.source, Source::Timer | Source::Ptrace) {
            let active: Vec<_> = tracker
                .threads
                .values()
                .filter(|it| has_gaps || it.watch.active >= since)
                .map(|it| it.task)
                .collect();
            let mut pids: Vec<_> = active
                .iter()
                .inspect(|_| samplers.keep_up())
                .flat_map(|task| task.children())
                .filter(|pid| !tracker.processes.contains_key(pid))
                .collect();
            pids.extend(active.iter().map(|task| task.pid));
            pids.sort_unstable();
            pids.dedup();
            let known = |pid| tracker.live_threads().filter(|task| task.pid == pid).count();
            pids.retain(|&pid| procfs::thread_count(pid) != known(pid));
            for task in pids.into_iter().flat_map(procfs::threads) {
                samplers.keep_up();
                tracker.discover(task, now, true);
            }
        }
        // What has just been found may have children of its own.
        tracker.has_gaps &= tracker.threads.len() > known_before;
        let gap = if tracker.source == Source::Ptrace { SURVEY_GAP / 5 } else { SURVEY_GAP };
        self.survey_due = now + gap.max((clock::now() - now).min(10 * MILLISECOND) * 2 * IDLE_BUDGET);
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
}
