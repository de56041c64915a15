//! All that is summed over the whole recording.

use dwell_profile::{
    Id, LocationId, Metric, Sample, Samples, SizeClass, StackId, StackNode, StackTree, StateId, Unit,
};
use dwell_record::clock::MILLISECOND;

use super::book::{Amount, Book, Row};

/// Rows are kept apart by period. A period lasts this long, or this part of the time so far.
const SHORTEST_PERIOD: u64 = 20 * MILLISECOND;
const PERIOD_SHARE: f64 = 1.0 / 16.0;
/// With this many rows, each period is as long as all before it. That keeps memory and the file small.
const ROW_BUDGET: f64 = 2e6;
const SIZE_CLASSES: usize = u64::BITS as usize;

/// The metrics, in the order of the values of a sample.
pub fn metrics(exact: bool) -> [Metric; 6] {
    let metric = |name: &str, unit| Metric { name: name.to_owned(), unit, exact };
    [
        metric(Metric::PEAK_BYTES, Unit::Bytes),
        metric(Metric::LEAKED_BYTES, Unit::Bytes),
        metric(Metric::ALLOC_BYTES, Unit::Bytes),
        metric(Metric::ALLOC_COUNT, Unit::Count),
        metric(Metric::TEMPORARY_COUNT, Unit::Count),
        Metric::exact(Metric::MAPPED_BYTES, Unit::Bytes),
    ]
}

/// The exponent of the smallest power of two that is at least `size`.
pub fn size_class(size: u64) -> u8 {
    (u64::BITS - size.saturating_sub(1).leading_zeros()) as u8
}

pub struct Accounts {
    pub heap: Book,
    pub mapped: Book,
    /// When the current period began.
    pub period: u64,
    /// The nodes that the output has not had yet.
    pub new_nodes: Vec<StackNode>,
    /// The mean number of bytes between samples, or 0.
    pub interval: u64,
    tree: StackTree,
    /// The count and the bytes of each size class.
    sizes: [(u64, u64); SIZE_CLASSES],
    random: fastrand::Rng,
}

impl Accounts {
    pub fn new(interval: u64) -> Self {
        let (heap, mapped, period, new_nodes, tree, random) = Default::default();
        Self { heap, mapped, period, new_nodes, interval, tree, sizes: [(0, 0); SIZE_CLASSES], random }
    }

    /// Dates the events that follow.
    pub fn advance(&mut self, now: u64) {
        (self.heap.now, self.mapped.now) = (now, now);
        let share = PERIOD_SHARE.max(self.rows() as f64 / ROW_BUDGET);
        if now - self.period > SHORTEST_PERIOD.max((self.period as f64 * share) as u64) {
            self.period = now;
        }
    }

    pub fn rows(&self) -> usize {
        self.heap.rows.len() + self.mapped.rows.len()
    }

    #[inline]
    pub fn stack(&mut self, parent: Option<StackId>, location: u32) -> StackId {
        self.tree.child(parent, LocationId::new(location as usize), |node| self.new_nodes.push(node))
    }

    /// The count and the bytes that an observed block stands for, which go into the histogram too.
    #[inline]
    pub fn weigh(&mut self, size: u64) -> (u64, u64) {
        let (count, bytes) = if self.interval == 0 { (1, size) } else { self.estimate(size) };
        let class = &mut self.sizes[usize::from(size_class(size))];
        *class = (class.0 + count, class.1.wrapping_add(bytes));
        (count, bytes)
    }

    /// Divides by the chance of being sampled. Rounding at random keeps the whole numbers unbiased.
    fn estimate(&mut self, size: u64) -> (u64, u64) {
        let chance = -(-((size + 1) as f64) / self.interval as f64).exp_m1();
        let dither = self.random.f64();
        let scaled = |value: u64| value + (value as f64 * (1.0 / chance - 1.0) + dither) as u64;
        (scaled(1), scaled(size))
    }

    pub fn sizes(&self) -> Vec<SizeClass> {
        let classes = self.sizes.iter().enumerate().filter(|(_, (count, _))| *count > 0);
        classes.map(|(class, &(count, bytes))| SizeClass { bound: 1 << class, count, bytes }).collect()
    }

    /// The sums so far. Each metric rests on other blocks, and so has samples of its own.
    pub fn samples(&self) -> Samples {
        let mut samples = Samples::new(metrics(true).len());
        let mut push = |row: &Row, blocks: u64, values: [u64; 6]| {
            if values != [0; 6] {
                let (&Row { stack, thread, time, .. }, observations) =
                    (row, blocks.try_into().unwrap_or(u32::MAX));
                samples.push(Sample { stack, thread, state: StateId::new(0), time, observations }, values);
            }
        };
        for row in &self.heap.rows {
            let peak = self.heap.at_peak(row);
            push(row, peak.blocks, [peak.value, 0, 0, 0, 0, 0]);
            push(row, row.live.blocks, [0, row.live.value, 0, 0, 0, 0]);
            push(row, row.allocated.blocks, [0, 0, row.allocated.value, row.count, 0, 0]);
            push(row, row.temporary.blocks, [0, 0, 0, 0, row.temporary.value, 0]);
        }
        for row in &self.mapped.rows {
            let Amount { value, blocks } = self.mapped.at_peak(row);
            push(row, blocks, [0, 0, 0, 0, 0, value]);
        }
        samples
    }
}
