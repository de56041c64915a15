//! One thread's books: the kernel's clocks give the totals, and what was seen divides them.
//!
//! Each reading of the clocks adds to three balances: time running, time runnable, and the rest, which is
//! waiting. Twice a second the balances are paid out to the stacks seen since. What no observation can
//! plausibly explain is paid to no stack, and shows under a marker. So a thread's rows add up to its life.

use dwell_profile::{StackId, ThreadId};

use super::pool::Pool;
use crate::clock::MILLISECOND;
use crate::procfs::Call;

/// The clocks lag by a tick, and under load by more. A balance below this waits for later observations.
pub const CARRIED: u64 = 40 * MILLISECOND;
const LONGEST_CALL: u64 = 1500 * MILLISECOND;
/// Samples stand for at most this many times their nominal weight.
pub const STRETCH: u64 = 2;
/// On a busy machine a thread can get its turns mostly between ticks, so that few of them hit it.
const TICK_STRETCH: u64 = 10;
/// A wait seen only once may stand for this many others that were too short to catch.
const BRIEF_STRETCH: u64 = 20;
/// A thread with less CPU time than this in a window is hit by too few ticks to stand on its own.
const POOLED_BELOW: u64 = 40 * MILLISECOND;

/// What a row's amount measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cost {
    Running,
    Runnable,
    /// Waiting, for this reason if it is known.
    Waiting(Option<Call>),
    /// Events of the counter with this index.
    Counted(usize),
}

/// A future sample of the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub thread: ThreadId,
    /// None for time that nothing explains.
    pub stack: Option<StackId>,
    pub cost: Cost,
    pub time: u64,
    pub observations: u32,
    pub amount: u64,
}

/// A thread's clocks at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    pub time: u64,
    pub running: u64,
    pub runnable: u64,
}

/// How CPU time is divided among samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Division {
    /// Samples come at fixed steps of the thread's own CPU time, and share its clock.
    Own,
    /// Samples come when a tick happens to hit. Threads that run little share their clocks in a [`Pool`].
    Ticks,
    /// Samples come when dwell finds the thread running in place of the ticks, which can be seldom.
    Stops,
    /// Samples miss the kernel. Each gets its nominal weight, and the rest has no stack.
    Nominal,
}

/// One stay at one stack, seen on consecutive looks.
struct Wait {
    stack: StackId,
    call: Option<Call>,
    time: u64,
    /// From the first look to the last, during which it certainly waited.
    certain: u64,
    /// Half of the gap before the first look and half of that after the last.
    edges: u64,
}

pub struct Ledger {
    pub thread: ThreadId,
    pub clocks: Clocks,
    /// The time between samples.
    period: u64,
    running: u64,
    runnable: u64,
    /// It is negative when lagging clocks have caught up with time that was paid out as waiting.
    waiting: i64,
    samples: Vec<Row>,
    waits: Vec<Wait>,
    /// The last of `waits` was seen on the last look.
    in_wait: bool,
    last_stack: Option<StackId>,
    /// Rows that are final.
    paid: Vec<Row>,
}

impl Ledger {
    pub fn new(thread: ThreadId, clocks: Clocks, period: u64) -> Self {
        let (running, runnable, waiting, samples, waits, in_wait, last_stack, paid) = Default::default();
        Self { thread, clocks, period, running, runnable, waiting, samples, waits, in_wait, last_stack, paid }
    }

    /// Whether the thread has been seen anywhere.
    pub fn has_stack(&self) -> bool {
        self.last_stack.is_some()
    }

    pub fn in_wait(&self) -> bool {
        self.in_wait
    }

    fn row(&self, stack: Option<StackId>, cost: Cost, amount: u64) -> Row {
        let time = self.clocks.time.saturating_sub(amount);
        Row { thread: self.thread, stack, cost, time, observations: stack.is_some().into(), amount }
    }

    /// Adds the time since the last reading to the balances. Time that is not `counted` is dropped.
    pub fn read(&mut self, new: Clocks, counted: bool) {
        let old = self.clocks;
        self.clocks = Clocks {
            time: new.time.max(old.time),
            running: new.running.max(old.running),
            runnable: new.runnable.max(old.runnable),
        };
        if !counted {
            return;
        }
        let (running, runnable) = (self.clocks.running - old.running, self.clocks.runnable - old.runnable);
        self.running += running;
        self.runnable += runnable;
        self.waiting += (self.clocks.time - old.time).cast_signed() - (running + runnable).cast_signed();
        // A thread in a run queue shows no registers. It is where it was preempted or woken: last seen.
        if self.runnable >= self.period && self.has_stack() {
            self.pay_runnable();
        }
    }

    /// The CPU clock of a thread that ended at `time`, after the last reading that could be made.
    pub fn estimate_running(&self, time: u64, division: Division) -> u64 {
        let end_of = |row: &Row| row.time + row.amount;
        let unread: u64 =
            self.samples.iter().filter(|row| end_of(row) > self.clocks.time).map(|row| row.amount).sum();
        // Samples at fixed steps miss the last part of a step, which is much of a brief thread's life.
        let (seen, step) = self.samples.last().map_or((0, self.period), |row| (end_of(row), row.amount));
        let tail = time.saturating_sub(seen.max(self.clocks.time)).min(step);
        if division == Division::Ticks {
            return self.clocks.running + unread;
        }
        // The reading lagged by up to a tick, and no later one will make up for that. The samples did not lag.
        let sampled: u64 = self.samples.iter().map(|row| row.amount).sum();
        let missing = unread.max(sampled.saturating_sub(self.running));
        self.clocks.running + missing + if self.in_wait && unread == 0 { 0 } else { tail }
    }

    /// Pays the first half step of a brief process to no stack. No sample falls there, and the samples of its
    /// own code must not stand for the kernel's work of starting it.
    pub fn pay_start(&mut self) {
        if let Some(step) = self.samples.first().map(|row| row.amount).filter(|&step| step < self.period) {
            let amount = self.take_running(step / 2);
            self.paid.push(self.row(None, Cost::Running, amount));
        }
    }

    fn pay_runnable(&mut self) {
        let amount = std::mem::take(&mut self.runnable);
        self.paid.push(self.row(self.last_stack, Cost::Runnable, amount));
    }

    /// Takes up to `amount` out of the CPU balance, for [`Self::pay_running`].
    pub fn take_running(&mut self, amount: u64) -> u64 {
        let amount = amount.min(self.running);
        self.running -= amount;
        amount
    }

    /// Pays CPU time whose purpose is known without a sample.
    pub fn pay_running(&mut self, stack: StackId, amount: u64) {
        self.paid.push(Row { observations: 0, ..self.row(Some(stack), Cost::Running, amount) });
    }

    /// A sample of the running thread, which stands for about `weight`. `user` is `stack` less the kernel.
    pub fn sampled(&mut self, stack: StackId, user: StackId, time: u64, weight: u64) {
        self.last_stack = Some(user);
        self.samples
            .push(Row { time: time.saturating_sub(weight), ..self.row(Some(stack), Cost::Running, weight) });
    }

    pub fn counted(&mut self, counter: usize, stack: StackId, time: u64, events: u64) {
        self.paid.push(Row { time, ..self.row(Some(stack), Cost::Counted(counter), events) });
    }

    /// A look, `gap` after the one before, found that the thread has not run.
    pub fn still_waiting(&mut self, gap: u64) {
        if let Some(wait) = self.waits.last_mut() {
            wait.certain += gap;
        }
    }

    /// A look found the thread in a new wait, or in none.
    pub fn moved(&mut self, gap: u64, wait: Option<(StackId, Option<Call>)>) {
        if let Some(last) = self.waits.last_mut().filter(|_| self.in_wait) {
            last.edges += gap / 2;
        }
        self.in_wait = wait.is_some();
        if let Some((stack, call)) = wait {
            self.last_stack = Some(stack);
            self.waits.push(Wait {
                stack,
                call,
                time: self.clocks.time.saturating_sub(gap / 2),
                certain: 0,
                edges: gap / 2,
            });
        }
    }

    /// Pays out the balances. With `closing`, nothing is carried over.
    pub fn settle(&mut self, division: Division, closing: bool, pool: &mut Pool, rows: &mut Vec<Row>) {
        if closing || self.runnable > CARRIED {
            self.pay_runnable();
        }
        // Samples since the last reading wait for the next, which will bring their time.
        let unread: Vec<_> =
            self.samples.extract_if(.., |row| !closing && row.time + row.amount > self.clocks.time).collect();
        self.settle_running(division, closing, pool);
        self.samples = unread;
        self.settle_waiting(closing);
        rows.extend(self.paid.drain(..).filter(|row| row.amount > 0));
    }

    fn settle_running(&mut self, division: Division, closing: bool, pool: &mut Pool) {
        if division == Division::Ticks && self.running < POOLED_BELOW && self.period < POOLED_BELOW {
            pool.samples.append(&mut self.samples);
            let amount = std::mem::take(&mut self.running);
            pool.owed.extend((amount > 0).then(|| self.row(None, Cost::Running, amount)));
            return;
        }
        let nominal: u64 = self.samples.iter().map(|row| row.amount).sum();
        let most = nominal
            * match division {
                Division::Nominal => 1,
                Division::Own => STRETCH,
                Division::Ticks | Division::Stops => TICK_STRETCH,
            };
        self.running -=
            divide(self.running.min(most), self.samples.iter_mut().map(|row| &mut row.amount), nominal);
        self.paid.append(&mut self.samples);
        // The timer's sample of a long system call comes only when that returns.
        let carried =
            if matches!(division, Division::Ticks | Division::Stops) { LONGEST_CALL } else { CARRIED };
        if closing || self.running > carried + 2 * self.period {
            let amount = std::mem::take(&mut self.running);
            self.paid.push(self.row(None, Cost::Running, amount));
        }
    }

    fn settle_waiting(&mut self, closing: bool) {
        let mut left = self.waiting.max(0).cast_unsigned();
        let mut amounts = vec![0; self.waits.len()];
        // Each round pays a less certain part of the waits, as far as the balance reaches.
        let rounds: [fn(&Wait) -> u64; 3] = [
            |wait| wait.certain,
            |wait| wait.edges * 5 / 4,
            |wait| if wait.certain == 0 { wait.edges * BRIEF_STRETCH } else { 0 },
        ];
        for claim in rounds {
            let mut claims: Vec<_> = self.waits.iter().map(claim).collect();
            let total = claims.iter().sum();
            let paid = divide(left.min(total), claims.iter_mut(), total);
            amounts.iter_mut().zip(claims).for_each(|(amount, share)| *amount += share);
            (left, self.waiting) = (left - paid, self.waiting - paid.cast_signed());
        }
        for (wait, amount) in self.waits.iter().zip(amounts) {
            let observations = u32::try_from(wait.certain.min(amount) / self.period + 1).unwrap_or(u32::MAX);
            self.paid.push(Row {
                time: wait.time,
                observations,
                ..self.row(Some(wait.stack), Cost::Waiting(wait.call), amount)
            });
        }
        let open = self.waits.pop().filter(|_| self.in_wait);
        self.waits.clear();
        self.waits.extend(open.map(|wait| Wait { time: self.clocks.time, certain: 0, edges: 0, ..wait }));
        let unseen = if closing { left } else { left.saturating_sub(CARRIED) };
        self.waiting -= unseen.cast_signed();
        self.paid.push(self.row(None, Cost::Waiting(None), unseen));
    }
}

/// Replaces `weights`, which add up to `total`, with their parts of `amount`, and returns what that came to.
///
/// Parts are rounded down, so that equal weights get equal parts, which the file stores in no space at all.
pub fn divide<'a>(amount: u64, weights: impl Iterator<Item = &'a mut u64>, total: u64) -> u64 {
    let part = |weight: &mut u64| {
        *weight = (u128::from(amount) * u128::from(*weight) / u128::from(total.max(1))) as u64;
        *weight
    };
    weights.map(part).sum()
}

#[cfg(test)]
mod tests {
    use dwell_profile::Id;

    use super::*;

    const MS: u64 = MILLISECOND;

    fn ledger() -> Ledger {
        Ledger::new(ThreadId::new(0), Clocks::default(), MS)
    }

    fn total(rows: &[Row], stack: Option<usize>) -> u64 {
        rows.iter().filter(|row| row.stack == stack.map(StackId::new)).map(|row| row.amount).sum::<u64>() / MS
    }

    #[test]
    fn a_long_wait_is_not_stretched_over_short_ones_that_were_missed() {
        let (mut ledger, mut rows) = (ledger(), Vec::new());
        ledger.moved(0, Some((StackId::new(0), None)));
        ledger.still_waiting(100 * MS);
        ledger.moved(0, None);
        ledger.read(Clocks { time: 400 * MS, ..Clocks::default() }, true);
        ledger.settle(Division::Own, true, &mut Pool::default(), &mut rows);
        assert_eq!((total(&rows, Some(0)), total(&rows, None)), (100, 300));
    }

    #[test]
    fn kernel_time_is_not_charged_to_user_space_samples() {
        let (mut ledger, mut rows) = (ledger(), Vec::new());
        (0..60).for_each(|index| ledger.sampled(StackId::new(0), StackId::new(0), index * MS, MS));
        ledger.read(Clocks { time: 100 * MS, running: 100 * MS, runnable: 0 }, true);
        ledger.settle(Division::Nominal, true, &mut Pool::default(), &mut rows);
        assert_eq!((total(&rows, Some(0)), total(&rows, None)), (60, 40));
    }

    #[test]
    fn a_lagging_last_reading_does_not_shrink_the_samples_of_a_thread_that_has_ended() {
        let mut ledger = ledger();
        (1..=4).for_each(|index| ledger.sampled(StackId::new(0), StackId::new(0), index * MS, MS));
        ledger.read(Clocks { time: 3 * MS, running: MS, runnable: 0 }, true);
        assert_eq!(ledger.estimate_running(4 * MS, Division::Own), 4 * MS);
    }

    #[test]
    fn the_samples_of_a_brief_process_do_not_stand_for_its_start() {
        let (mut ledger, mut rows) = (Ledger::new(ThreadId::new(0), Clocks::default(), 80 * MS), Vec::new());
        (1..=3).for_each(|index| ledger.sampled(StackId::new(0), StackId::new(0), index * 10 * MS, 10 * MS));
        ledger.read(Clocks { time: 35 * MS, running: 35 * MS, runnable: 0 }, true);
        ledger.pay_start();
        ledger.settle(Division::Own, true, &mut Pool::default(), &mut rows);
        assert_eq!((total(&rows, Some(0)), total(&rows, None)), (30, 5));
    }

    #[test]
    fn the_few_sampled_brief_threads_stand_for_all_of_them() {
        let (mut pool, mut rows) = (Pool::default(), Vec::new());
        for index in 0..100 {
            let mut ledger = ledger();
            if index % 10 == 0 {
                ledger.sampled(StackId::new(0), StackId::new(0), 0, 4 * MS);
            }
            ledger.read(Clocks { time: MS / 2, running: MS / 2, runnable: 0 }, true);
            ledger.settle(Division::Ticks, true, &mut pool, &mut rows);
        }
        pool.settle(true, &mut rows);
        assert_eq!((total(&rows, Some(0)), total(&rows, None)), (50, 0));
    }
}
