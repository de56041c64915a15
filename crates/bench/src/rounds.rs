//! Runs contenders in shuffled rounds until the answer is clear.
//!
//! Looking at an ordinary interval after every round, and stopping once it pleases, would find a
//! difference sooner or later where there is none. So the 5% risk is a budget. Half is kept for the look
//! at the end of the time or the rounds. The other half is divided among looks at ever longer distances,
//! in parts that sum to no more than it however many there are. Each look divides its part among the
//! comparisons.

use std::time::Duration;

use crate::Comparison;
use crate::compare::{NEGLIGIBLE, RISK, constant, level};

/// The round of the first look. Each later one comes after half as many rounds again.
const FIRST_LOOK: usize = 10;
/// The first look gets one part in this many, and later looks slowly less.
const FIRST_LOOK_PARTS: f64 = 5.0;

/// How long to go on.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// So many rounds are run whatever they take; at least one always is.
    pub min_rounds: usize,
    /// No more rounds than this are run.
    pub max_rounds: usize,
    /// No round starts after this time.
    pub budget: Duration,
    /// Whether a clear answer ends the rounds.
    pub stop_when_clear: bool,
    /// Decides the order within each round.
    pub seed: u64,
}

/// One run of one contender.
#[derive(Clone, Copy, Debug)]
pub struct Trial {
    /// Any positive figure of which less is better, such as seconds, or seconds per request.
    pub cost: f64,
    /// What the run took from the budget.
    pub took: Duration,
}

/// Why the rounds ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The answer was clear.
    Clear,
    /// The time was up.
    Budget,
    /// All the rounds were run.
    Runs,
    /// A trial asked to stop.
    Interrupted,
}

/// The complete rounds.
#[derive(Clone, Debug)]
pub struct Rounds {
    /// Each contender's cost in each round.
    pub costs: Vec<Vec<f64>>,
    /// Each contender but the first, against the first. Empty if no round is complete.
    pub comparisons: Vec<Comparison>,
    /// Why there are no more.
    pub stop: Stop,
}

/// Calls `trial` with the index of one contender after another. `None` from it ends the rounds at once.
pub fn run<E>(
    contenders: usize,
    plan: &Plan,
    mut trial: impl FnMut(usize) -> Result<Option<Trial>, E>,
) -> Result<Rounds, E> {
    let mut random = fastrand::Rng::with_seed(plan.seed);
    let mut order: Vec<_> = (0..contenders).collect();
    let mut costs = vec![Vec::new(); contenders];
    let (mut done, mut spent) = (0, Duration::ZERO);
    let (mut next_look, mut parts) = (FIRST_LOOK.max(plan.min_rounds), FIRST_LOOK_PARTS);
    let mut risk = RISK / 2.0;
    let stop = 'rounds: loop {
        random.shuffle(&mut order);
        for &contender in &order {
            let Some(Trial { cost, took }) = trial(contender)? else { break 'rounds Stop::Interrupted };
            costs[contender].push(cost);
            spent += took;
        }
        done += 1;
        if done >= plan.max_rounds {
            break Stop::Runs;
        }
        if done >= plan.min_rounds && costs.iter().all(|costs| constant(costs).is_some()) {
            break Stop::Clear;
        }
        if done >= plan.min_rounds && spent >= plan.budget {
            break Stop::Budget;
        }
        if plan.stop_when_clear && done == next_look {
            // The sum of (p - 1) / (k (k - 1)) over k = p, p + 1, … is 1.
            let part = RISK / 2.0 * (FIRST_LOOK_PARTS - 1.0) / (parts * (parts - 1.0));
            if is_clear(&costs, part) {
                risk = part;
                break Stop::Clear;
            }
            (next_look, parts) = (next_look + next_look / 2, parts + 1.0);
        }
    };
    costs.iter_mut().for_each(|costs| costs.truncate(done));
    let comparisons = if done == 0 { Vec::new() } else { compare(&costs, risk) };
    Ok(Rounds { costs, comparisons, stop })
}

fn compare(costs: &[Vec<f64>], risk: f64) -> Vec<Comparison> {
    let Some((first, others)) = costs.split_first() else { return Vec::new() };
    others.iter().map(|other| Comparison::paired(first, other, risk / others.len() as f64)).collect()
}

fn is_clear(costs: &[Vec<f64>], risk: f64) -> bool {
    match costs {
        [alone] => level(alone).margin(risk) <= NEGLIGIBLE,
        _ => compare(costs, risk).into_iter().all(Comparison::is_clear),
    }
}
