//! Reads one thread's lane into the books.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use dwell_profile::{ProcessId, StackId, ThreadId};
use dwell_record::Task;
use dwell_runtime::heap::{CHUNK_WORDS, CUT_LOCATION, MAX_FRAMES, Op, Outcome, Paging, Segment};
use rustc_hash::FxHashMap;

use super::accounts::{Accounts, size_class};
use super::blocks::Block;
use super::book::{Amount, RowId};
use super::holdings::Holdings;

/// Stands where a size class would, for the rows of mappings.
const MAPPING: u8 = u8::MAX;
/// Entering this many words takes about as long as a fetch from memory.
const LOOKAHEAD: usize = 48;

pub struct Stream {
    pub lane: usize,
    pub task: Task,
    pub process: ProcessId,
    pub thread: ThreadId,
    /// The stamp of the next event.
    pub stamp: u64,
    /// The thread has ended.
    pub gone: bool,
    pub cursor: usize,
    head: usize,
    /// The thread's stack and its callers, from the root.
    path: Vec<StackId>,
    size: u64,
    /// The block that is being reallocated, and its address.
    detached: Option<(u64, Block)>,
    /// Whether the pages that are being remapped were anonymous, and if so whether they had any access.
    moving: Option<bool>,
    /// The rows of the current period, and the one that was used last.
    rows: FxHashMap<(StackId, u8), RowId>,
    latest: Option<((StackId, u8), RowId)>,
    period: u64,
}

/// A lane holds something that the library never writes.
pub struct Overwritten;

impl Stream {
    pub fn new(lane: usize, start: usize, task: Task, process: ProcessId, thread: ThreadId) -> Self {
        let (stamp, gone, path, size, detached, moving, rows, latest, period) = Default::default();
        let (cursor, head) = (start, start);
        Self {
            lane,
            task,
            process,
            thread,
            stamp,
            gone,
            cursor,
            head,
            path,
            size,
            detached,
            moving,
            rows,
            latest,
            period,
        }
    }

    /// Finds out how far the thread has got.
    pub fn refresh(&mut self, segment: &Segment) {
        self.head = segment.lanes[self.lane].head.load(Acquire) as usize;
    }

    pub fn is_drained(&self) -> bool {
        self.cursor == self.head
    }

    /// Enters events until the lane is drained, or the next has a stamp above `limit`.
    pub fn run(
        &mut self,
        segment: &Segment,
        limit: u64,
        holdings: &mut Holdings,
        accounts: &mut Accounts,
    ) -> Result<(), Overwritten> {
        if std::mem::replace(&mut self.period, accounts.period) != self.period {
            (self.rows, self.latest) = Default::default();
        }
        while !self.is_drained() && self.stamp <= limit {
            let (op, value) = Op::split(segment.words.get(self.cursor).ok_or(Overwritten)?.load(Relaxed));
            if holdings.blocks.is_large() {
                holdings.blocks.expect(self.coming_address(segment));
            }
            self.cursor += 1;
            match op.ok_or(Overwritten)? {
                Op::Next if self.cursor.is_multiple_of(CHUNK_WORDS) => {
                    segment.chunks_taken.clear(self.cursor / CHUNK_WORDS - 1);
                    self.cursor = value as usize;
                }
                Op::Stamp => self.stamp = value,
                Op::Keep => self.path.truncate(value as usize),
                Op::Frame if self.path.len() <= 2 * MAX_FRAMES && value < u32::MAX.into() => {
                    self.path.push(accounts.stack(self.path.last().copied(), value as u32));
                }
                Op::Next | Op::Frame => return Err(Overwritten),
                Op::Size => self.size = value,
                Op::Allocate => self.allocate(value, holdings, accounts),
                Op::Free => release(holdings.blocks.remove(value), false, accounts),
                Op::FreeTemporary => release(holdings.blocks.remove(value), true, accounts),
                Op::Detach => self.detached = holdings.blocks.remove(value).map(|block| (value, block)),
                Op::Settle if value == Outcome::Kept as u64 => {
                    _ = self.detached.take().map(|(address, block)| holdings.blocks.insert(address, block));
                }
                Op::Settle => release(
                    self.detached.take().map(|(_, block)| block),
                    value == Outcome::Temporary as u64,
                    accounts,
                ),
                Op::Pages => self.page(Paging::split(value).ok_or(Overwritten)?, holdings, accounts),
                Op::Leave => holdings.leaving = true,
            }
        }
        Ok(())
    }

    /// The block that a word a little further on is about, or 0. It may be a word of an earlier lane.
    #[inline]
    fn coming_address(&self, segment: &Segment) -> u64 {
        let word = segment.words.get(self.cursor + LOOKAHEAD).map_or(0, |word| word.load(Relaxed));
        let (op, value) = Op::split(word);
        let is_block = matches!(op, Some(Op::Allocate | Op::Free | Op::FreeTemporary | Op::Detach));
        std::hint::select_unpredictable(is_block, value, 0)
    }

    #[inline]
    fn row(&mut self, class: u8, holdings: &mut Holdings, accounts: &mut Accounts) -> RowId {
        let key = (self.path.last().copied().unwrap_or_else(|| accounts.stack(None, CUT_LOCATION)), class);
        if let Some((_, row)) = self.latest.filter(|&(latest, _)| latest == key) {
            return row;
        }
        let row = *self.rows.entry(key).or_insert_with(|| {
            let (book, owned) = match class {
                MAPPING => (&mut accounts.mapped, &mut holdings.mapped_rows),
                _ => (&mut accounts.heap, &mut holdings.heap_rows),
            };
            *owned.push_mut(book.open(key.0, self.thread))
        });
        self.latest = Some((key, row));
        row
    }

    #[inline]
    fn allocate(&mut self, address: u64, holdings: &mut Holdings, accounts: &mut Accounts) {
        // Intervals take the observations of a row to weigh alike.
        let class = if accounts.interval == 0 { 0 } else { size_class(self.size) };
        let (row, (count, bytes)) = (self.row(class, holdings, accounts), accounts.weigh(self.size));
        let block = Block { bytes, count: count.try_into().unwrap_or(u32::MAX), row };
        // A block that is still there was freed by a function that the library does not know.
        release(holdings.blocks.insert(address, block), false, accounts);
        let row = accounts.heap.acquire(row, Amount::one(bytes));
        row.allocated += Amount::one(bytes);
        row.count += count;
    }

    fn page(&mut self, (paging, start): (Paging, u64), holdings: &mut Holdings, accounts: &mut Accounts) {
        if paging == Paging::MovedFrom {
            self.moving = holdings.mapping_at(start).map(|owner| owner.is_some());
        }
        let range = start..start + self.size;
        let removed = holdings.unmap(range.clone(), &mut accounts.mapped);
        let (pieces, accessible) = match (paging, self.moving) {
            (Paging::Mapped, _) | (Paging::MovedTo, Some(true)) => (vec![(range, None)], true),
            (Paging::Reserved, _) | (Paging::MovedTo, Some(false)) => (vec![(range, None)], false),
            (Paging::Opened | Paging::Closed, _) => (removed, paging == Paging::Opened),
            (Paging::Unmapped | Paging::MovedFrom | Paging::MovedTo, _) => return,
        };
        for (piece, owner) in pieces {
            let owner = accessible.then(|| owner.unwrap_or_else(|| self.row(MAPPING, holdings, accounts)));
            holdings.map(piece, owner, &mut accounts.mapped);
        }
    }
}

#[inline]
fn release(block: Option<Block>, temporary: bool, accounts: &mut Accounts) {
    let Some(block) = block else { return };
    let row = accounts.heap.release(block.row, Amount::one(block.bytes));
    if temporary {
        row.temporary += Amount::one(block.count.into());
    }
}
