//! Hands the threads that the timer misses to another sampler.
//!
//! The timer's library does not reach a static program. And the kernel checks CPU timers only on its tick, so a
//! thread is missed if its turns on a CPU keep falling between ticks: a loop of short sleeps can lock to the
//! tick's phase, and on a busy machine a thread that reads its CPU clock is switched out just before the next.

use super::Tracker;
use crate::clock::{self, MILLISECOND, SECOND};
use crate::procfs::Task;
use crate::samplers::{Samplers, Source};
use crate::target::preload;

/// A thread that has used this much CPU without a word from the timer needs another sampler.
const ADOPT_AFTER: u64 = 3 * MILLISECOND;
const LONGEST_LOADING: u64 = 250 * MILLISECOND;
/// A thread is handed over after twice this many periods of CPU time without a sample. Chance alone does that
/// to one stretch in a few hundred.
const SUSPECT_PERIODS: u64 = 3;

/// How far a thread's timer samples have fallen behind half of those that its CPU time should bring.
#[derive(Default)]
pub struct Shortfall {
    amount: u64,
    /// The thread's CPU clock at the last update, and what the samples since then stand for.
    running: u64,
    sampled: u64,
    /// `amount` and the process's [`clock::missed_by_ticks`], when the shortfall became suspect.
    mark: Option<(u64, i64)>,
    /// Another sampler stands in for the timer.
    pub is_covered: bool,
    /// One has since the thread's time was last paid out.
    pub was_covered: bool,
}

impl Shortfall {
    /// Notes a sample from the timer.
    pub fn sampled(&mut self, weight: u64) {
        self.sampled += weight;
    }

    /// Whether the timer misses the thread, whose CPU clock now reads `running`.
    fn update(&mut self, running: u64, period: u64, missed_by_ticks: impl Fn() -> Option<i64>) -> bool {
        let (used, step) = (running.saturating_sub(self.running), SUSPECT_PERIODS * period);
        self.amount = (self.amount + used).saturating_sub(2 * std::mem::take(&mut self.sampled));
        self.running = running;
        if self.is_covered {
            self.amount = self.amount.min(2 * step);
            return self.amount > 0;
        }
        match self.mark {
            _ if self.amount < step => self.mark = None,
            None => self.mark = missed_by_ticks().map(|missed| (self.amount, missed)),
            Some((amount, before)) if self.amount >= amount + step => {
                self.mark = None;
                // Ticks do hit a long system call. Its sample comes when it returns, and it must not be cut short.
                if missed_by_ticks()
                    .is_some_and(|now| now - before > (self.amount - amount).cast_signed() / 2)
                {
                    return true;
                }
                self.amount = 0;
            }
            Some(_) => {}
        }
        false
    }
}

impl Tracker {
    /// Runs after each look at a thread that has run.
    pub(super) fn consider_handover(&mut self, task: Task, samplers: &mut Samplers) {
        let Some(thread) = self.threads.get_mut(&task.tid) else { return };
        let (shortfall, running) = (&mut thread.shortfall, thread.ledger.clocks.running);
        if thread.source.is_none() {
            self.consider_adoption(task, samplers);
        } else if self.paused {
            shortfall.running = running;
        } else if thread.source == Some(Source::Timer) || shortfall.is_covered {
            let period = SECOND / u64::from(samplers.main().frequency());
            let is_missed = shortfall.update(running, period, || clock::missed_by_ticks(task.pid));
            shortfall.is_covered = is_missed && samplers.can_stop(task);
            shortfall.was_covered |= shortfall.is_covered;
            thread.source = Some(if shortfall.is_covered { Source::Ptrace } else { Source::Timer });
        }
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
        if may_be_loading && task.mappings().iter().any(|mapping| preload::is_library(&mapping.path)) {
            return;
        }
        thread.source = samplers.adopt(task);
        if let Some(source) = thread.source.filter(|_| !process.preloaded && task.tid == task.pid) {
            self.begin_program(task, task.name().unwrap_or_default(), source);
        }
    }
}
