//! Puts records in order of time.
//!
//! perf copies one CPU's ring after another's, and marks the end of each round over all of them. Whatever
//! is older than the newest record of the round before can have nothing still to come before it.

use std::collections::VecDeque;

/// Past this much, as in a file without rounds, the older half goes ahead anyway.
const MAX_WAITING_BYTES: usize = 192 << 20;

pub struct Order<T> {
    /// Each with its time and size.
    waiting: VecDeque<(u64, usize, T)>,
    /// How many at the front may go.
    ripe: usize,
    bytes: usize,
    newest: u64,
    newest_before_round: u64,
    /// Some are out of order.
    shuffled: bool,
}

impl<T> Order<T> {
    pub fn new() -> Self {
        Self {
            waiting: VecDeque::new(),
            ripe: 0,
            bytes: 0,
            newest: 0,
            newest_before_round: 0,
            shuffled: false,
        }
    }

    /// Adds a record that owns `bytes` more. One without a time stays behind all before it.
    pub fn push(&mut self, time: Option<u64>, bytes: usize, record: T) {
        let (time, bytes) = (time.unwrap_or(self.newest), bytes + size_of::<T>());
        self.shuffled |= time < self.newest;
        self.newest = self.newest.max(time);
        self.bytes += bytes;
        self.waiting.push_back((time, bytes, record));
        if self.bytes > MAX_WAITING_BYTES {
            self.release(0);
            self.ripe = self.waiting.len().div_ceil(2);
        }
    }

    pub fn end_round(&mut self) {
        self.release(self.newest_before_round);
        self.newest_before_round = self.newest;
    }

    /// Lets the records up to this time go.
    pub fn release(&mut self, horizon: u64) {
        // Each ring's records are in order already, which a stable sort makes use of.
        if std::mem::take(&mut self.shuffled) {
            self.waiting.make_contiguous().sort_by_key(|&(time, ..)| time);
        }
        self.ripe = self.waiting.partition_point(|&(time, ..)| time <= horizon);
    }

    /// The next record whose turn has come.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.ripe = self.ripe.checked_sub(1)?;
        let (_, bytes, record) = self.waiting.pop_front()?;
        self.bytes -= bytes;
        Some(record)
    }
}
