//! The metrics of a counted profile, and how they follow from the translator's costs.

use dwell_profile::{Metric, Unit};
use dwell_translate::tally::{Cost, Miss};

const COSTS: usize = Cost::Misses as usize + Miss::KINDS;

const INSTRUCTIONS: usize = Cost::Instructions as usize;
const I1: usize = miss(Miss::Instruction);
const D1: usize = miss(Miss::Data);
const LL: usize = miss(Miss::LastLevel);
const MISPREDICTED: usize = miss(Miss::Branch);

/// Each metric as a weighted sum of costs. Only the first two exist without the simulation.
const FORMULAS: [(&str, &[(usize, u64)]); 10] = [
    (Metric::INSTRUCTIONS, &[(INSTRUCTIONS, 1)]),
    (Metric::CALLS, &[(Cost::Calls as usize, 1)]),
    ("data-reads", &[(Cost::Reads as usize, 1)]),
    ("data-writes", &[(Cost::Writes as usize, 1)]),
    ("i1-misses", &[(I1, 1)]),
    ("d1-misses", &[(D1, 1)]),
    ("ll-misses", &[(LL, 1)]),
    ("branches", &[(Cost::Branches as usize, 1)]),
    ("branch-misses", &[(MISPREDICTED, 1)]),
    ("estimated-cycles", &[(INSTRUCTIONS, 1), (I1, 10), (D1, 10), (MISPREDICTED, 10), (LL, 100)]),
];

const fn miss(kind: Miss) -> usize {
    Cost::Misses as usize + kind as usize
}

/// One value for each of the translator's costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Costs(pub [u64; COSTS]);

impl Costs {
    /// Inclusive costs, within what the thread's `total` allows. A running thread's may be caught half-written.
    pub fn within(values: &[u64], total: &[u64]) -> Self {
        let mut costs = Self::default();
        for (cost, (&value, &total)) in costs.0.iter_mut().zip(values.iter().zip(total)) {
            *cost = if value.cast_signed() < 0 { 0 } else { value.min(total) };
        }
        costs
    }

    pub fn add(&mut self, cost: Cost, amount: u64) {
        self.add_from(cost, &[amount]);
    }

    /// Adds to `first` and the costs that follow it.
    pub fn add_from(&mut self, first: Cost, amounts: &[u64]) {
        for (cost, &amount) in self.0[first as usize..].iter_mut().zip(amounts) {
            *cost = cost.saturating_add(amount);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.add_from(Cost::Instructions, &other.0);
    }

    pub fn instructions(&self) -> u64 {
        self.0[INSTRUCTIONS]
    }
}

/// The exact metrics of a run. The sampled one follows them.
#[derive(Clone, Copy)]
pub struct Metrics(&'static [(&'static str, &'static [(usize, u64)])]);

impl Metrics {
    pub fn new(simulated: bool) -> Self {
        Self(if simulated { &FORMULAS } else { &FORMULAS[..2] })
    }

    pub fn definitions(self) -> impl Iterator<Item = Metric> {
        let exact = self.0.iter().map(|(name, _)| Metric::exact(name, Unit::Count));
        exact.chain([Metric::sampled(Metric::SAMPLED_INSTRUCTIONS, Unit::Count)])
    }

    /// A value for each metric.
    pub fn values(self, costs: &Costs, sampled: u64) -> impl Iterator<Item = u64> {
        let term = |&(cost, weight): &(usize, u64)| costs.0[cost].saturating_mul(weight);
        self.0
            .iter()
            .map(move |(_, terms)| terms.iter().map(term).fold(0, u64::saturating_add))
            .chain([sampled])
    }
}
