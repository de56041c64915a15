//! The books that the threads with little CPU time keep together.

use super::ledger::{CARRIED, Row, STRETCH, divide};

/// The CPU time and the samples of all the threads that ran only a little.
///
/// A tick hits one in thirteen threads that live 300 µs. That one sample stands for all thirteen.
#[derive(Default)]
pub struct Pool {
    pub samples: Vec<Row>,
    pub owed: Vec<Row>,
}

impl Pool {
    pub fn settle(&mut self, closing: bool, rows: &mut Vec<Row>) {
        let sum = |rows: &[Row]| rows.iter().map(|row| row.amount).sum::<u64>();
        let (owed, nominal) = (sum(&self.owed), sum(&self.samples));

        let paid =
            divide(owed.min(STRETCH * nominal), self.samples.iter_mut().map(|row| &mut row.amount), nominal);
        divide(owed - paid, self.owed.iter_mut().map(|row| &mut row.amount), owed);
        self.owed.retain(|row| row.amount > 0);
        rows.extend(self.samples.drain(..).filter(|row| row.amount > 0));
        if closing || owed - paid > CARRIED {
            rows.append(&mut self.owed);
        }
    }
}
