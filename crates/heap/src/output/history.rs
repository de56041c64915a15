//! Keeps memory over time small: a bounded number of snapshots, each with a bounded number of stacks.

use std::cmp::Reverse;

use dwell_analysis::memory::Sites;
use dwell_profile::{Builder, MemorySnapshot, StackId, marker};
use rustc_hash::FxHashMap;

/// At twice this many snapshots, they are thinned to this many.
const SNAPSHOTS: u64 = 100;
/// A snapshot keeps this many stacks whole, and sums up the others by their site.
const WHOLE_STACKS: usize = 500;

#[derive(Default)]
pub struct History {
    snapshots: Vec<MemorySnapshot>,
    sites: Sites,
}

impl History {
    pub fn add(&mut self, snapshot: MemorySnapshot, builder: &mut Builder) {
        let (live, span) = (self.condense(snapshot.live, builder), snapshot.time / SNAPSHOTS + 1);
        self.snapshots.push(MemorySnapshot { live, ..snapshot });
        if self.snapshots.len() as u64 > 2 * SNAPSHOTS {
            let size = |it: &MemorySnapshot| {
                (it.resident + it.mapped + it.live.iter().map(|(_, bytes)| bytes).sum::<u64>(), it.time)
            };
            let spans = self.snapshots.chunk_by(|a, b| a.time / span == b.time / span);
            self.snapshots =
                spans.filter_map(|alike| alike.iter().max_by_key(|it| size(it)).cloned()).collect();
        }
    }

    /// The snapshots, and among them the peak, with the other sizes of the nearest moment.
    pub fn with_peak(
        &mut self,
        time: u64,
        live: Vec<(StackId, u64)>,
        builder: &mut Builder,
    ) -> Vec<MemorySnapshot> {
        let mut all = self.snapshots.clone();
        if !live.is_empty() {
            let nearest = all.iter().min_by_key(|it| it.time.abs_diff(time));
            let (resident, mapped) = nearest.map_or((0, 0), |it| (it.resident, it.mapped));
            // A snapshot with the same time was taken after all the events of that round.
            let time = time.saturating_sub(1);
            let peak = MemorySnapshot { time, resident, mapped, live: self.condense(live, builder) };
            all.insert(all.partition_point(|it| it.time < time), peak);
        }
        all
    }

    fn condense(&mut self, live: Vec<(StackId, u64)>, builder: &mut Builder) -> Vec<(StackId, u64)> {
        let mut live = summed(live);
        if live.len() > WHOLE_STACKS {
            self.sites.catch_up(&builder.profile);
            let small = live
                .split_off(WHOLE_STACKS)
                .into_iter()
                .map(|(stack, bytes)| (self.sites.of(stack).location, bytes));
            let marker = builder.named_location(marker::SMALL_STACKS);
            let root = Some(builder.stack(None, marker));
            live.extend(summed(small).into_iter().map(|(site, bytes)| (builder.stack(root, site), bytes)));
        }
        live
    }
}

/// One entry for each key, largest first.
fn summed<K: Copy + Ord + std::hash::Hash>(entries: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = FxHashMap::default();
    entries.into_iter().for_each(|(key, bytes)| *sums.entry(key).or_default() += bytes);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by_key(|&(key, bytes)| (Reverse(bytes), key));
    sums
}
