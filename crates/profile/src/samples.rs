//! Samples, stored a column at a time.

use crate::{Id, MetricId, StackId, StateId, ThreadId};

/// Everything about a sample but its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The call stack.
    pub stack: StackId,
    /// The thread.
    pub thread: ThreadId,
    /// What the thread was doing.
    pub state: StateId,
    /// Nanoseconds from the start of the run. The sample lasts from here for its `wall` value.
    pub time: u64,
    /// How many times the stack was seen. A long wait is one sample with many observations; time that
    /// a clock measured and no sample explains has none.
    pub observations: u32,
}

/// All samples of a profile, in no particular order. Every column has the same length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Samples {
    pub(crate) stacks: Vec<StackId>,
    pub(crate) threads: Vec<ThreadId>,
    pub(crate) states: Vec<StateId>,
    pub(crate) times: Vec<u64>,
    pub(crate) observations: Vec<u32>,
    pub(crate) values: Vec<Vec<u64>>,
}

impl Samples {
    /// No samples yet, with room for a value of each of `metrics` metrics.
    pub fn new(metrics: usize) -> Self {
        Self { values: vec![Vec::new(); metrics], ..Self::default() }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.stacks.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    /// Appends a sample. `values` follows the order of the metrics; those left out are 0.
    pub fn push(&mut self, sample: Sample, values: impl IntoIterator<Item = u64>) {
        self.stacks.push(sample.stack);
        self.threads.push(sample.thread);
        self.states.push(sample.state);
        self.times.push(sample.time);
        self.observations.push(sample.observations);
        let mut values = values.into_iter();
        for column in &mut self.values {
            column.push(values.next().unwrap_or(0));
        }
    }

    /// Adds further observations and their values to the sample at `index`.
    pub fn add(&mut self, index: usize, observations: u32, values: impl IntoIterator<Item = u64>) {
        self.observations[index] = self.observations[index].saturating_add(observations);
        for (column, value) in self.values.iter_mut().zip(values) {
            column[index] += value;
        }
    }

    /// The sample at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Sample {
        Sample {
            stack: self.stacks[index],
            thread: self.threads[index],
            state: self.states[index],
            time: self.times[index],
            observations: self.observations[index],
        }
    }

    /// Every sample, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Sample> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Each sample's value of one metric.
    pub fn values(&self, metric: MetricId) -> &[u64] {
        &self.values[metric.index()]
    }

    /// One sample's value of each metric.
    pub fn row(&self, index: usize) -> impl Iterator<Item = u64> {
        self.values.iter().map(move |column| column[index])
    }

    /// The stack column, for moving samples to a rewritten stack tree.
    pub fn stacks_mut(&mut self) -> &mut [StackId] {
        &mut self.stacks
    }
}
