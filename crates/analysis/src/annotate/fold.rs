//! Chooses what to show of a long listing.

use std::cmp::Reverse;
use std::ops::Range;

use super::Annotation;

/// Entries or lines shown on each side of a costly one. Those before it matter more, as they feed it.
const BEFORE: usize = 2;
const AFTER: usize = 1;
/// A fold takes a line itself, so fewer than this are shown instead.
const SHORTEST_FOLD: usize = 3;
/// A block up to this long is shown whole if it has this part of the function's self cost.
const SHORT_BLOCK: usize = 24;
const HOT_BLOCK: f64 = 0.05;

/// Neighbouring entries or lines that are all shown or all folded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stretch {
    /// Which they are.
    pub range: Range<usize>,
    /// Whether they are shown.
    pub shown: bool,
}

/// The neighbourhood of `index` that helps to read it.
pub(super) fn around(index: usize) -> Range<usize> {
    index.saturating_sub(BEFORE)..index + AFTER + 1
}

/// Cuts `range` where `shown` changes, and opens the folds that would save nothing.
pub(super) fn stretches(range: Range<usize>, shown: impl Fn(usize) -> bool) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    let mut start = range.start;
    while start < range.end {
        let end = (start..range.end).find(|&index| shown(index) != shown(start)).unwrap_or(range.end);
        let shown = shown(start) || end - start < SHORTEST_FOLD;
        match stretches.last_mut() {
            Some(last) if last.shown && shown => last.range.end = end,
            _ => stretches.push(Stretch { range: start..end, shown }),
        }
        start = end;
    }
    stretches
}

impl Annotation {
    /// For each part, what to show so that about `room` instructions cover as much cost as they can.
    pub fn fold(&self, room: Option<usize>) -> Vec<Vec<Stretch>> {
        let mut shown: Vec<_> = self.entries.iter().map(|entry| !entry.frames.is_empty()).collect();
        if let Some(room) = room.filter(|&room| shown.iter().filter(|&&shown| shown).count() > room) {
            shown = self.costliest(room);
        }
        self.parts.iter().map(|part| stretches(part.entries.clone(), |index| shown[index])).collect()
    }

    fn costliest(&self, room: usize) -> Vec<bool> {
        let entries = &self.entries;
        // Self cost is what a listing is opened for, so it is weighed against the self cost alone.
        let worth = |index: usize| {
            let entry = &entries[index];
            entry.own.fraction_of(self.row.own) + entry.under_call() as f64 / self.row.inclusive.value as f64
        };
        let mut ranked: Vec<_> =
            (0..entries.len()).filter(|&index| entries[index].inclusive.value > 0).collect();
        ranked.sort_by_key(|&index| Reverse(worth(index).to_bits()));
        let (mut shown, mut used) = (vec![false; entries.len()], 0);
        for index in ranked {
            let block = &self.blocks[self.blocks.partition_point(|block| block.entries.end <= index)];
            let whole =
                block.entries.len() <= SHORT_BLOCK && block.own.fraction_of(self.row.own) >= HOT_BLOCK;
            // A call says what it does by itself.
            let is_call = entries[index].under_call() > entries[index].own.value;
            let near = if is_call { index..index + 1 } else { around(index) };
            let range = match whole {
                true => block.entries.clone(),
                false => near.start.max(block.entries.start)..near.end.min(block.entries.end),
            };
            used += shown[range.clone()].iter().filter(|&&shown| !shown).count();
            shown[range].fill(true);
            if used >= room {
                break;
            }
        }
        shown
    }
}
