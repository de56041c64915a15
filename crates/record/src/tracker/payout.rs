//! Collects the rows that the ledgers pay out, and names the cause of the time that has no stack.

use dwell_profile::{Id, StackId, ThreadId, marker};

use super::Thread;
use super::ledger::{Clocks, Cost, Division, Row};
use super::pool::Pool;
use super::stacks::Stacks;
use crate::samplers::Source;

#[derive(Default)]
pub struct Payout {
    /// The rows that the output has not had yet.
    pub rows: Vec<(StackId, Row)>,
    pool: Pool,
    /// The CPU time in all rows so far.
    cpu: u64,
}

impl Payout {
    /// Pays out one thread's time so far. With `closing`, no balance is carried over.
    pub(super) fn settle(&mut self, thread: &mut Thread, closing: bool, counted: bool, stacks: &mut Stacks) {
        let was_covered = std::mem::replace(&mut thread.shortfall.was_covered, thread.shortfall.is_covered);
        let division = match thread.source {
            _ if was_covered => Division::Stops,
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
            ledger.read(Clocks { time: end.time, running, ..ledger.clocks }, counted);
            ledger.moved(2 * gap, None);
            if division == Division::Own && thread.task.tid == thread.task.pid {
                ledger.pay_start();
            }
        }
        let mut rows = Vec::new();
        ledger.settle(division, closing || thread.end.is_some(), &mut self.pool, &mut rows);
        self.add(rows, thread.source, stacks);
    }

    /// Pays out what the threads that ran only a little have put together.
    pub fn settle_pool(&mut self, closing: bool, stacks: &mut Stacks) {
        let mut rows = Vec::new();
        self.pool.settle(closing, &mut rows);
        self.add(rows, Some(Source::Timer), stacks);
    }

    /// Adds the CPU time that the kernel counted for the program's processes and no thread's clock showed.
    pub fn reconcile(&mut self, total_cpu: u64, time: u64, stacks: &mut Stacks) {
        let amount = total_cpu.saturating_sub(self.cpu);
        if amount > total_cpu / 100 {
            let note = "The kernel's work of ending processes, and threads that came and went unseen.";
            let (stack, time) = (Some(stacks.marker(marker::UNSAMPLED, note)), time.saturating_sub(amount));
            let row =
                Row { thread: ThreadId::new(0), stack, cost: Cost::Running, time, observations: 0, amount };
            self.add(vec![row], None, stacks);
        }
    }

    fn add(&mut self, rows: Vec<Row>, source: Option<Source>, stacks: &mut Stacks) {
        for row in rows {
            let stack = row.stack.unwrap_or_else(|| unexplained(row.cost, source, stacks));
            self.cpu += if row.cost == Cost::Running { row.amount } else { 0 };
            self.rows.push((stack, row));
        }
    }
}

fn unexplained(cost: Cost, source: Option<Source>, stacks: &mut Stacks) -> StackId {
    let (name, note) = match (cost, source) {
        (Cost::Waiting(_), _) => {
            (marker::SHORT_WAITS, "Off the CPU too briefly to catch, or taken by the hypervisor.")
        }
        (Cost::Running, Some(Source::PerfUser)) => {
            (marker::KERNEL_TIME, "Only user space may be sampled here; with sudo this time gets its stacks.")
        }
        (Cost::Running, None) => (
            marker::UNSAMPLED,
            "No sampler reached these threads, as in a static or setuid child; try `--sampler perf`.",
        ),
        _ => (marker::UNSAMPLED, "These threads ran too briefly to be sampled."),
    };
    stacks.marker(name, note)
}
