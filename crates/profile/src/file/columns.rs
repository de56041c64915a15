//! Stacks and samples as columns of small numbers, which is what makes a sample cost a few bytes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::validate::require;
use crate::{Id, Invalid, LocationId, Samples, StackId, StackNode, StateId, Table, ThreadId};

const UNEVEN: &str = "its columns differ in length";

#[derive(Serialize, Deserialize)]
pub(super) struct StackColumns {
    /// How many nodes back the parent is, or 0 at a root. Mostly 1, since new frames come in runs.
    parents: Vec<u32>,
    locations: Vec<LocationId>,
}

impl StackColumns {
    pub(super) fn new(stacks: &[StackNode], range: Range<usize>) -> Self {
        let distance =
            |index: usize| stacks[index].parent.map_or(0, |parent| (index - parent.index()) as u32);
        Self {
            parents: range.clone().map(distance).collect(),
            locations: stacks[range].iter().map(|node| node.location).collect(),
        }
    }

    pub(super) fn append_to(self, stacks: &mut Table<StackId, StackNode>) -> Result<(), Invalid> {
        require(self.parents.len() == self.locations.len(), UNEVEN)?;
        for (distance, location) in self.parents.into_iter().zip(self.locations) {
            require(distance as usize <= stacks.len(), "a stack refers to an undefined caller")?;
            let parent = (distance > 0).then(|| StackId::new(stacks.len() - distance as usize));
            stacks.push(StackNode { parent, location });
        }
        Ok(())
    }
}

/// Numbers as differences from the one before, in multiples of their greatest common divisor.
#[derive(Serialize, Deserialize)]
struct Deltas {
    scale: u64,
    steps: Vec<i64>,
}

impl Deltas {
    fn new(numbers: &[u64]) -> Self {
        let scale = numbers.iter().fold(0, |divisor, &number| gcd(divisor, number)).max(1);
        let mut last = 0u64;
        let step = |number: &u64| {
            let scaled = number / scale;
            scaled.wrapping_sub(std::mem::replace(&mut last, scaled)).cast_signed()
        };
        Self { scale, steps: numbers.iter().map(step).collect() }
    }

    fn append_to(self, numbers: &mut Vec<u64>) {
        let mut last = 0u64;
        numbers.extend(self.steps.into_iter().map(|step| {
            last = last.wrapping_add_signed(step);
            last.wrapping_mul(self.scale)
        }));
    }
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while a > 1 {
        (a, b) = (b % a, a);
    }
    if a == 1 { 1 } else { b }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SampleColumns {
    stacks: Vec<StackId>,
    threads: Vec<ThreadId>,
    states: Vec<StateId>,
    observations: Vec<u32>,
    times: Deltas,
    values: Vec<Deltas>,
}

impl SampleColumns {
    pub(super) fn new(samples: &Samples, range: Range<usize>) -> Self {
        Self {
            stacks: samples.stacks[range.clone()].to_vec(),
            threads: samples.threads[range.clone()].to_vec(),
            states: samples.states[range.clone()].to_vec(),
            observations: samples.observations[range.clone()].to_vec(),
            times: Deltas::new(&samples.times[range.clone()]),
            values: samples.values.iter().map(|column| Deltas::new(&column[range.clone()])).collect(),
        }
    }

    pub(super) fn append_to(self, samples: &mut Samples) -> Result<(), Invalid> {
        let lengths =
            [self.threads.len(), self.states.len(), self.observations.len(), self.times.steps.len()];
        let mut lengths = lengths.into_iter().chain(self.values.iter().map(|column| column.steps.len()));
        require(lengths.all(|length| length == self.stacks.len()), UNEVEN)?;
        require(self.values.len() == samples.values.len(), "its samples do not match its metrics")?;
        samples.stacks.extend(self.stacks);
        samples.threads.extend(self.threads);
        samples.states.extend(self.states);
        samples.observations.extend(self.observations);
        self.times.append_to(&mut samples.times);
        for (deltas, column) in self.values.into_iter().zip(&mut samples.values) {
            deltas.append_to(column);
        }
        Ok(())
    }
}
