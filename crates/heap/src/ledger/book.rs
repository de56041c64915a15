//! Sums by stack, thread and period, with what each held at the peak of them all.
//!
//! A growing heap reaches a new peak with every allocation, so the rows cannot be copied each time. Peaks are
//! numbered instead, and a row saves what it holds just before its first change since the latest one.

use std::ops::{AddAssign, SubAssign};

use dwell_profile::{StackId, ThreadId};

/// Bytes or a count, and the number of observed blocks behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub value: u64,
    pub blocks: u64,
}

impl Amount {
    pub fn one(value: u64) -> Self {
        Self { value, blocks: 1 }
    }
}

// The program can send anything, and sums that wrap are refused when the file is read.
impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = Self { value: self.value.wrapping_add(other.value), blocks: self.blocks + other.blocks };
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        *self = Self {
            value: self.value.wrapping_sub(other.value),
            blocks: self.blocks.saturating_sub(other.blocks),
        };
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowId(u32);

/// The allocations of one stack and thread in one period.
pub struct Row {
    pub stack: StackId,
    pub thread: ThreadId,
    /// When the first was made.
    pub time: u64,
    pub allocated: Amount,
    pub count: u64,
    pub temporary: Amount,
    pub live: Amount,
    /// Its process has ended, so `live` is what that left behind.
    pub closed: bool,
    saved: Amount,
    saved_for: u64,
}

#[derive(Default)]
pub struct Book {
    pub rows: Vec<Row>,
    pub total: u64,
    pub peak: u64,
    pub peak_time: u64,
    /// The time of the events that are being entered.
    pub now: u64,
    peaks: u64,
}

impl Book {
    pub fn open(&mut self, stack: StackId, thread: ThreadId) -> RowId {
        let (allocated, count, temporary, live, closed, saved) = Default::default();
        let (time, saved_for) = (self.now, self.peaks);
        self.rows.push(Row {
            stack,
            thread,
            time,
            allocated,
            count,
            temporary,
            live,
            closed,
            saved,
            saved_for,
        });
        RowId(self.rows.len() as u32 - 1)
    }

    #[inline]
    fn changing(&mut self, id: RowId) -> &mut Row {
        let row = &mut self.rows[id.0 as usize];
        if row.saved_for != self.peaks {
            (row.saved, row.saved_for) = (row.live, self.peaks);
        }
        row
    }

    #[inline]
    pub fn acquire(&mut self, id: RowId, bytes: Amount) -> &mut Row {
        self.changing(id).live += bytes;
        self.total = self.total.wrapping_add(bytes.value);
        if self.total > self.peak {
            (self.peak, self.peak_time, self.peaks) = (self.total, self.now, self.peaks + 1);
        }
        &mut self.rows[id.0 as usize]
    }

    #[inline]
    pub fn release(&mut self, id: RowId, bytes: Amount) -> &mut Row {
        self.total = self.total.wrapping_sub(bytes.value);
        let row = self.changing(id);
        row.live -= bytes;
        row
    }

    /// Takes a row out of the total, because its process has ended.
    pub fn close(&mut self, id: RowId) {
        let row = self.changing(id);
        row.closed = true;
        let left = row.live.value;
        self.total = self.total.wrapping_sub(left);
    }

    /// What a row held at the peak.
    pub fn at_peak(&self, row: &Row) -> Amount {
        if row.saved_for == self.peaks { row.saved } else { row.held() }
    }

    /// The stacks that have any of `amount`. One can appear several times.
    pub fn holders(&self, amount: impl Fn(&Row) -> Amount) -> Vec<(StackId, u64)> {
        self.rows.iter().map(|row| (row.stack, amount(row).value)).filter(|&(_, bytes)| bytes > 0).collect()
    }
}

impl Row {
    /// Its part of the book's total.
    pub fn held(&self) -> Amount {
        if self.closed { Amount::default() } else { self.live }
    }
}

#[cfg(test)]
mod tests {
    use dwell_profile::Id;

    use super::*;

    #[test]
    fn the_rows_at_the_peak_match_a_copy_made_at_every_new_peak() {
        for seed in 0..50 {
            let (mut random, mut book) = (fastrand::Rng::with_seed(seed), Book::default());
            let (mut open, mut blocks, mut copy) = (Vec::new(), Vec::new(), Vec::new());
            for _ in 0..400 {
                match random.u8(..20) {
                    0 => open.push(book.open(StackId::new(0), ThreadId::new(0))),
                    1 if open.len() > 2 => {
                        let row = open.swap_remove(random.usize(..open.len()));
                        blocks.retain(|&(owner, _)| owner != row);
                        book.close(row);
                    }
                    2..10 if !blocks.is_empty() => {
                        let (row, bytes) = blocks.swap_remove(random.usize(..blocks.len()));
                        book.release(row, Amount::one(bytes));
                    }
                    _ if !open.is_empty() => {
                        let (row, bytes) = (open[random.usize(..open.len())], random.u64(..1000));
                        blocks.push((row, bytes));
                        book.acquire(row, Amount::one(bytes));
                    }
                    _ => {}
                }
                let sum = |blocks: &[(RowId, u64)]| blocks.iter().map(|&(_, bytes)| bytes).sum::<u64>();
                if sum(&blocks) > sum(&copy) {
                    copy.clone_from(&blocks);
                }
            }
            for (index, row) in book.rows.iter().enumerate() {
                let own = copy.iter().filter(|(owner, _)| owner.0 as usize == index);
                assert_eq!(book.at_peak(row).value, own.map(|&(_, bytes)| bytes).sum::<u64>(), "seed {seed}");
            }
        }
    }
}
