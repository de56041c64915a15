//! The blocks and mappings that one process holds.

use std::collections::BTreeMap;
use std::ops::Range;

use dwell_runtime::heap::Paging;

use super::accounts::Accounts;
use super::blocks::Blocks;
use super::book::{Amount, Book, RowId};

#[derive(Default)]
pub struct Holdings {
    /// A child of `fork` starts with none, so that what it inherits counts once.
    pub blocks: Blocks,
    /// The end of each anonymous mapping by its start, and its owner unless it is only reserved.
    pages: BTreeMap<u64, (u64, Option<RowId>)>,
    pub heap_rows: Vec<RowId>,
    pub mapped_rows: Vec<RowId>,
    /// It has announced an exit or an `exec`.
    pub leaving: bool,
}

impl Holdings {
    /// Takes everything out of the totals.
    pub fn close(self, accounts: &mut Accounts) {
        self.heap_rows.into_iter().for_each(|row| accounts.heap.close(row));
        self.mapped_rows.into_iter().for_each(|row| accounts.mapped.close(row));
    }

    /// The owner of the anonymous mapping at `address`, if there is such a mapping.
    pub fn mapping_at(&self, address: u64) -> Option<Option<RowId>> {
        let (_, &(end, owner)) = self.pages.range(..=address).next_back()?;
        (address < end).then_some(owner)
    }

    /// Enters a mapping at pages that are free.
    pub fn map(&mut self, range: Range<u64>, owner: Option<RowId>, book: &mut Book) {
        if let Some(row) = owner {
            book.acquire(row, Amount::one(range.end - range.start));
        }
        self.pages.insert(range.start, (range.end, owner));
    }

    /// Removes the pages that `range` touches, and returns the pieces that were anonymous.
    pub fn unmap(&mut self, range: Range<u64>, book: &mut Book) -> Vec<(Range<u64>, Option<RowId>)> {
        let range = range.start..range.end.next_multiple_of(Paging::PAGE_BYTES);
        let below_end =
            self.pages.range(..range.end).rev().map(|(&start, &(end, owner))| (start..end, owner));
        let mut pieces: Vec<_> =
            below_end.take_while(|(old, _)| old.end > range.start && !range.is_empty()).collect();
        for (old, owner) in &mut pieces {
            self.pages.remove(&old.start);
            if let Some(row) = *owner {
                book.release(row, Amount::one(old.end - old.start));
            }
            let rests = [old.start..range.start, range.end..old.end];
            rests.into_iter().filter(|rest| !rest.is_empty()).for_each(|rest| self.map(rest, *owner, book));
            *old = old.start.max(range.start)..old.end.min(range.end);
        }
        pieces
    }
}
