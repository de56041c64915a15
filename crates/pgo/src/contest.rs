//! Measures one build against another. They take turns at the artifact's path, so that no workload needs to know.

use std::time::Instant;

use anyhow::{Context, Result};
use dwell_bench::rounds::{self, Plan, Trial};
use dwell_bench::{Contest, Distribution};

use crate::session::{Entrant, Session};

const MIN_ROUNDS: usize = 5;
const MAX_ROUNDS: usize = 10_000;

impl Session<'_> {
    pub fn contest(&mut self, holder: &Entrant, challenger: &Entrant) -> Result<Contest> {
        let settings = self.settings;
        let command = settings.measured().context("give --verify, the work to measure")?;
        (self.say)(&format!("measuring {} against {}: {command}", challenger.name(), holder.name()));
        let plan = Plan {
            min_rounds: settings.runs.unwrap_or(MIN_ROUNDS),
            max_rounds: settings.runs.unwrap_or(MAX_ROUNDS),
            budget: settings.time_budget()?,
            stop_when_clear: true,
            seed: fastrand::u64(..),
        };
        let pattern = settings.figure_pattern()?;
        // Turns a rate into a cost, and back.
        let flip =
            |value: f64| if pattern.is_some() && !settings.lower_is_better { value.recip() } else { value };
        let entrants = [holder, challenger];
        let rounds = rounds::run(entrants.len(), &plan, |index| {
            let (began, entrant) = (Instant::now(), entrants[index]);
            let figure = self.with_build(&entrant.build.products, |workloads| {
                workloads.warm_up()?;
                workloads.measure(command, pattern.as_ref())
            });
            let figure = figure.with_context(|| format!("cannot measure the {} build", entrant.name()))?;
            anyhow::Ok(Some(Trial { cost: flip(figure), took: began.elapsed() }))
        })?;
        Ok(Contest {
            names: entrants.map(Entrant::name),
            medians: [0, 1]
                .map(|index| flip(Distribution::new(rounds.costs[index].iter().copied()).median())),
            runs: rounds.costs[0].len(),
            comparison: rounds.comparisons[0],
        })
    }
}
