//! Adds the counters of one thread to the sums.

use dwell_profile::{LocationId, StackId, ThreadId};
use dwell_translate::board::{Block, Counter, Ending, Place};
use dwell_translate::tally::{Cost, Miss, Snapshot};

use crate::metrics::Costs;
use crate::places::{Origin, Places};
use crate::program::Program;
use crate::sums::Sums;

pub struct Reader<'a> {
    pub books: &'a Snapshot,
    pub program: &'a Program,
    pub thread: ThreadId,
    pub places: &'a mut Places,
    pub sums: &'a mut Sums,
}

impl Reader<'_> {
    pub fn read(mut self) {
        self.counters();
        self.arcs();
        self.totals();
        self.stacks();
    }

    fn location(&mut self, place: Place) -> LocationId {
        self.program.location(place, self.places)
    }

    fn counters(&mut self) {
        let (program, counts) = (self.program, self.books.counters());
        // How often each block's branch was not taken. What follows a block is always defined after it.
        let mut fell_through = vec![0u64; program.counters.len()];
        for (number, ((counter, first), &count)) in program.counters.iter().zip(counts).enumerate().rev() {
            let count = count.wrapping_add(if self.books.counts_paths() { fell_through[number] } else { 0 });
            let (block, length) = match *counter {
                _ if count.cast_signed() <= 0 => continue,
                Counter::Edge(from, to) => {
                    self.jump(from, to, count);
                    continue;
                }
                Counter::Block(ref block) | Counter::Iterations(ref block) => (block, block.lengths.len()),
                Counter::Prefix { block, instructions } => match program.block(block) {
                    Some(block) => (block, instructions.into()),
                    None => continue,
                },
            };
            if let Some(before) = block.follows.and_then(|before| fell_through.get_mut(before as usize)) {
                *before += count;
            }
            // The misses of a prefix are among those of its block.
            let is_whole = !matches!(counter, Counter::Prefix { .. });
            let misses =
                self.books.misses().get(*first..first + length).filter(|_| is_whole).unwrap_or_default();
            if let (Some(last), Some(target), true) =
                (self.block(block, length, count, misses), block.target, is_whole)
            {
                self.jump(last, target, count.saturating_sub(fell_through[number]));
            }
        }
    }

    /// Adds `count` runs of the first `length` instructions of a block, and returns the last of them.
    fn block(
        &mut self,
        block: &Block,
        length: usize,
        count: u64,
        misses: &[[u64; Miss::KINDS]],
    ) -> Option<Place> {
        let (mut place, mut last) = (block.start, None);
        for (index, &bytes) in block.lengths.iter().enumerate().take(length) {
            let location = self.location(place);
            let costs = self.sums.own(self.thread, location);
            costs.add(Cost::Instructions, count);
            for access in block.accesses.iter().filter(|access| usize::from(access.instruction) == index) {
                costs.add(if access.writes { Cost::Writes } else { Cost::Reads }, count);
            }
            if index + 1 == block.lengths.len() && block.ending != Ending::Certain {
                costs.add(Cost::Branches, count);
            }
            costs.add_from(Cost::Misses, misses.get(index).map_or(&[], |misses| misses));
            last = Some(place);
            place.address += u64::from(bytes);
        }
        last
    }

    fn jump(&mut self, from: Place, to: Place, taken: u64) {
        if taken > 0 {
            let key = (self.thread, self.location(from), self.location(to));
            *self.sums.jumps.entry(key).or_default() += taken;
        }
    }

    /// The site and the target of an arc. One into a stub of the PLT leads to the function behind that.
    fn ends(&mut self, arc: usize) -> Option<(Option<LocationId>, LocationId)> {
        let (site, _) = *self.program.arcs.get(arc)?;
        let (_, target) = *self.program.arcs.get(self.books.arc(arc)?.forwarded.unwrap_or(arc))?;
        Some((site.map(|site| self.location(site)), self.location(target)))
    }

    fn arcs(&mut self) {
        let books = self.books;
        for (number, arc) in (0..self.program.arcs.len()).map_while(|number| books.arc(number)).enumerate() {
            let costs = Costs::within(arc.costs, books.total());
            let is_used = arc.calls > 0 || costs.instructions() > 0;
            let Some((site, target)) = is_used.then(|| self.ends(number)).flatten() else { continue };
            if arc.calls > 0 {
                self.sums.own(self.thread, target).add(Cost::Calls, arc.calls);
            }
            if let Some(site) = site {
                let (calls, sum) =
                    self.sums.arcs.entry((self.thread, site, self.places.function(target))).or_default();
                *calls += arc.calls;
                sum.add_all(&costs);
            }
        }
    }

    fn totals(&mut self) {
        let (books, program) = (self.books, self.program);
        for (number, start) in program.functions.iter().enumerate() {
            let costs = books.function(number).map(|costs| Costs::within(costs, books.total()));
            if let Some((costs, start)) = costs.filter(|costs| costs.instructions() > 0).zip(*start) {
                let location = self.location(start);
                self.sums
                    .totals
                    .entry((self.thread, self.places.function(location)))
                    .or_default()
                    .add_all(&costs);
            }
        }
    }

    /// A sampled stack is the call sites of its arcs, and then the start of the innermost function.
    fn stacks(&mut self) {
        let mut callers = Vec::<Option<StackId>>::new();
        for (number, node) in self.books.nodes().iter().enumerate() {
            let ends = (number > 0).then(|| self.ends(node.arc as usize)).flatten();
            let outer = callers.get(node.parent as usize).copied().flatten();
            let sites =
                ends.and_then(|(site, _)| site).map(|site| self.places.builder.stack(outer, site)).or(outer);
            callers.push(sites);
            if node.instructions > 0 {
                let leaf =
                    ends.map_or_else(|| self.places.location(Origin::NO_STACK, 0), |(_, target)| target);
                let stack = self.places.builder.stack(sites, leaf);
                let (observations, instructions) = self.sums.stacks.entry((self.thread, stack)).or_default();
                *observations += node.observations;
                *instructions += node.instructions;
            }
        }
    }
}
