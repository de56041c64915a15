//! Decides how long to go on after the program itself has exited.

use crate::Progress;
use crate::clock::{self, MILLISECOND};
use crate::procfs::{Probe, Task};

/// Processes that outlive the program are followed until they want under 2% of a core for this long.
const QUIET_FOR: u64 = 250 * MILLISECOND;
const QUIET_DEMAND: u64 = QUIET_FOR / 50;

#[derive(Default)]
pub struct Lingering {
    /// The time and the orphans' demand for a CPU at the last check.
    checked: Option<(u64, u64)>,
    announced: bool,
}

impl Lingering {
    /// Whether these threads have gone quiet. They are listed only when a check is due.
    pub fn is_over(
        &mut self,
        orphans: impl Iterator<Item = Task>,
        progress: &mut dyn FnMut(Progress),
    ) -> bool {
        let now = clock::now();
        if self.checked.is_some_and(|(time, _)| now < time + QUIET_FOR) {
            return false;
        }
        // Time in a run queue counts, so that a busy machine does not make them look idle.
        let clocks = orphans.filter_map(|task| Probe::new(task).schedstat());
        let demand = clocks.map(|it| it.running + it.runnable).sum::<u64>();
        let Some((_, before)) = self.checked.replace((now, demand)) else { return false };
        let is_quiet = demand.abs_diff(before) < QUIET_DEMAND;
        if !is_quiet && !std::mem::replace(&mut self.announced, true) {
            progress(Progress::Lingering);
        }
        is_quiet
    }
}
