//! The stopping rule's error rates, on simulated machines whose true ratios are known.

use std::convert::Infallible;
use std::f64::consts::TAU;
use std::time::Duration;

use dwell_bench::Verdict;
use dwell_bench::rounds::{self, Plan, Rounds, Stop, Trial};

const BENCHMARKS: u64 = 400;
/// The default for two commands.
const PLAN: Plan = Plan {
    min_rounds: 5,
    max_rounds: 100_000,
    budget: Duration::from_secs(10),
    stop_when_clear: true,
    seed: 0,
};

/// A machine whose load swells, wanders and jumps, and on which one run in twenty is held up.
struct Machine {
    random: fastrand::Rng,
    clock: f64,
    wander: f64,
    crowded: bool,
}

impl Machine {
    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.random.f64()).ln()).sqrt() * (TAU * self.random.f64()).cos()
    }

    fn run(&mut self, seconds: f64) -> Trial {
        self.wander += 0.01 * self.normal();
        self.crowded ^= self.random.f64() < 0.02;
        let load = 0.2 * (self.clock * TAU / 7.0).sin() + self.wander + if self.crowded { 0.4 } else { 0.0 };
        let stall = if self.random.f64() < 0.05 { 2.0 * self.random.f64() } else { 0.0 };
        let cost = seconds * ((load + 0.04 * self.normal()).exp() + stall);
        self.clock += cost;
        Trial { cost, took: Duration::from_secs_f64(cost) }
    }
}

/// Many benchmarks of commands that truly take these times.
fn simulate(seconds: &[f64], plan: Plan) -> Vec<Rounds> {
    let benchmark = |seed: u64| {
        let mut machine =
            Machine { random: fastrand::Rng::with_seed(!seed), clock: 0.0, wander: 0.0, crowded: false };
        let trial = |contender: usize| Ok::<_, Infallible>(Some(machine.run(seconds[contender])));
        rounds::run(seconds.len(), &Plan { seed, ..plan }, trial).unwrap()
    };
    (0..BENCHMARKS).map(benchmark).collect()
}

fn share(benchmarks: &[Rounds], holds: impl Fn(&Rounds) -> bool) -> f64 {
    let share = benchmarks.iter().filter(|rounds| holds(rounds)).count() as f64 / benchmarks.len() as f64;
    println!("{share} of {} benchmarks", benchmarks.len());
    share
}

fn says(verdict: Verdict) -> impl Fn(&Rounds) -> bool {
    move |rounds| rounds.comparisons.iter().all(|comparison| comparison.verdict() == verdict)
}

#[test]
fn a_against_a_under_drifting_load_is_the_same_19_times_in_20() {
    for seconds in [0.005, 0.03, 0.3, 3.0] {
        assert!(share(&simulate(&[seconds; 2], PLAN), says(Verdict::Same)) >= 0.95, "{seconds} s");
    }
}

#[test]
fn more_commands_do_not_bring_more_false_alarms() {
    assert!(share(&simulate(&[0.01; 8], PLAN), says(Verdict::Same)) >= 0.95);
}

#[test]
fn a_fixed_number_of_runs_keeps_the_error_rate() {
    for runs in [2, 3, 5, 10, 30] {
        let benchmarks = simulate(&[0.03; 2], Plan { min_rounds: runs, max_rounds: runs, ..PLAN });
        assert!(benchmarks.iter().all(|rounds| rounds.costs[1].len() == runs && rounds.stop == Stop::Runs));
        assert!(share(&benchmarks, says(Verdict::Same)) >= 0.95, "{runs} runs");
    }
}

#[test]
fn a_true_5_percent_is_found_9_times_in_10() {
    assert!(share(&simulate(&[0.03, 0.0315], PLAN), says(Verdict::Slower)) >= 0.9);
    assert!(share(&simulate(&[0.0315, 0.03], PLAN), says(Verdict::Faster)) >= 0.9);
}

#[test]
fn the_interval_holds_the_true_ratio_wherever_the_rounds_stop() {
    for ratio in [1.02, 1.1, 1.5] {
        let holds =
            |rounds: &Rounds| (rounds.comparisons[0].low..rounds.comparisons[0].high).contains(&ratio);
        assert!(share(&simulate(&[0.01, 0.01 * ratio], PLAN), holds) >= 0.95, "{ratio}");
    }
}

#[test]
fn a_large_difference_ends_the_rounds_early() {
    let early = |rounds: &Rounds| rounds.stop == Stop::Clear && rounds.costs[0].len() <= 25;
    assert!(share(&simulate(&[0.01, 0.02], PLAN), early) >= 0.95);
}

#[test]
fn an_interrupted_round_is_left_out() {
    let mut trials = (0..7).map(|_| Trial { cost: 1.0, took: Duration::ZERO });
    let rounds = rounds::run(2, &PLAN, |_| Ok::<_, Infallible>(trials.next())).unwrap();
    assert_eq!((rounds.stop, rounds.costs), (Stop::Interrupted, vec![vec![1.0; 3]; 2]));
}
