//! Writes the translation of a trace.
//!
//! Each block has one counter. The block after a branch is reached only by falling through, so the branch
//! was taken as often as the two counters differ.

mod ending;
mod instruction;

use iced_x86::Register::{RAX, RCX};

use super::assembler::Assembler;
use super::cache::Patch;
use super::decode::{Block, Flow, Plan, ignores_flags};
use super::instrument::overwrites_flags;
use super::{Link, Mark, Progress, Trace, Translator};
use crate::board::{self, Counter, Ending};
use crate::tally::Entry;
use crate::tally::events::Kind;
use crate::thread::{Exit, KEPT, Reason};

struct Emitter<'t> {
    translator: &'t mut Translator,
    plan: &'t Plan,
    code: Assembler,
    /// Where a fault in the code being written would leave the guest.
    position: (u64, Progress),
    /// Branches that enter another function, and so have an event to log when taken.
    tail_calls: Vec<(Patch, Entry, u64)>,
    /// The words that the blocks so far have logged.
    logged: usize,
}

impl Translator {
    /// Adds a trace to the cache. It returns that, and its direct jumps, which are still to be connected.
    pub(super) fn emit(&mut self, plan: &Plan) -> (Trace, Vec<(Patch, u64)>) {
        let (code, position) = (self.cache.assembler(), (plan.source.start, Progress::Between));
        let mut emitter =
            Emitter { translator: self, plan, code, position, tail_calls: Vec::new(), logged: 0 };
        let (entry, after_poll) = emitter.prologue();
        plan.blocks.iter().fold(None, |follows, block| Some(emitter.block(block, follows)));
        for (patch, entry, target) in std::mem::take(&mut emitter.tail_calls) {
            emitter.code.land_far(patch);
            emitter.code.log_transfer(Kind::Jump, Some(entry));
            emitter.code.link(target);
        }
        let code = emitter.code;
        self.cache.add(&code);
        (Trace { entry, after_poll, end: plan.end(), incoming: Vec::new() }, code.links)
    }
}

/// Blocks.
impl Emitter<'_> {
    /// Returns the entries with and without the poll for signals.
    fn prologue(&mut self) -> (u64, u64) {
        let keeps_flags = self.code.target.traced.then(|| !ignores_flags(&self.plan.source));
        let full = keeps_flags.map(|keeping| (self.code.exit_when_full(keeping), keeping));
        let entry = self.code.here();
        self.mark();
        self.code.poll();
        let after_poll = self.code.here();
        full.into_iter().for_each(|(exit, keeping_flags)| self.code.make_room(exit, keeping_flags));
        if self.plan.source.mutable {
            let start = self.plan.source.start;
            let stale = self.exit_at(Reason::Stale, start);
            self.code.borrow(RAX);
            self.code.borrow(RCX);
            self.mark();
            self.code.verify(start, self.plan.bytes(start, self.plan.end()), stale);
        }
        (entry, after_poll)
    }

    /// Writes a block, and returns its counter.
    fn block(&mut self, block: &Block, follows: Option<u32>) -> u32 {
        let mut definition = self.describe(block, follows);
        // The accesses of a string instruction are those of its iterations.
        if block.flow == Flow::Repeat {
            definition.accesses.clear();
        }
        let counter = self.translator.registry.block(Counter::Block, definition, block.start);
        let copied = block.instructions.len() - usize::from(block.flow != Flow::Plain);
        match self.code.target.traced {
            true => self.logged_body(block, copied, counter),
            false => self.counted_body(block, copied, counter),
        }
        match block.instructions.get(copied) {
            Some(last) => {
                self.reach(block, copied, counter, true);
                self.ending(block, last);
            }
            None => self.code.link(block.end()),
        }
        counter
    }

    fn describe(&mut self, block: &Block, follows: Option<u32>) -> board::Block {
        let Translator { regions, registry, .. } = &mut *self.translator;
        let jump = block.instructions.last().filter(|_| matches!(block.flow, Flow::Branch | Flow::Jump));
        board::Block {
            start: regions.place(block.start, registry),
            lengths: block.instructions.iter().map(|instruction| instruction.len() as u8).collect(),
            follows,
            ending: match block.flow {
                Flow::Branch => Ending::Conditional,
                Flow::IndirectJump | Flow::IndirectCall => Ending::Indirect,
                _ => Ending::Certain,
            },
            target: jump.map(|jump| regions.place(jump.near_branch64(), registry)),
            accesses: block.accesses.iter().map(|(access, _)| *access).collect(),
        }
    }

    /// Copies the first instructions of a block, and counts it where the flags are free, or else at its end.
    fn counted_body(&mut self, block: &Block, copied: usize, counter: u32) {
        let body = &block.instructions[..copied];
        self.code.add_to_total(block.instructions.len());
        let free = body.iter().rposition(overwrites_flags);
        for (index, instruction) in body.iter().enumerate() {
            if free == Some(index) {
                self.code.count(counter);
            }
            self.reach(block, index, counter, free.is_some_and(|free| free <= index));
            self.copy(instruction);
        }
        match free {
            Some(_) => {}
            None if self.leaves_flags_unused(block) => self.code.count(counter),
            None => self.code.count_keeping_flags(counter),
        }
        self.code.reclaim();
    }

    /// Whether the code that the block goes on to, in the same binary, has no use for the flags.
    fn leaves_flags_unused(&mut self, block: &Block) -> bool {
        const LOOK_AHEAD_BYTES: usize = 48;
        let Translator { regions, registry, .. } = &mut *self.translator;
        let next = match (block.flow, block.instructions.last()) {
            (Flow::Call | Flow::Jump, Some(last)) => last.near_branch64(),
            (Flow::Plain, _) => block.end(),
            _ => return false,
        };
        let module = regions.place(block.start, registry).module;
        module.is_some()
            && regions.place(next, registry).module == module
            && ignores_flags(&regions.fetch(next, LOOK_AHEAD_BYTES, registry))
    }

    /// Copies the first instructions of a block, and adds it and its addresses to the logged path.
    fn logged_body(&mut self, block: &Block, copied: usize, counter: u32) {
        let mut unused = block.registers.others().rev();
        let [scratch, spare] = [(); 2].map(|()| unused.next().expect("a block leaves two registers unused"));
        let accesses = if block.flow == Flow::Repeat { &[] } else { &block.accesses[..] };
        let tag_words = usize::from(self.logged == 0);
        let registers = [if block.registers.has(KEPT) { spare } else { KEPT }, scratch];
        if block.registers.has(KEPT) {
            self.code.borrow(spare);
            self.code.assign(spare, KEPT);
            self.code.lend();
        }
        for (index, instruction) in block.instructions.iter().enumerate() {
            for (slot, (_, used)) in
                accesses.iter().enumerate().filter(|(_, it)| usize::from(it.0.instruction) == index)
            {
                self.code.log_address(registers, (tag_words + slot) as i64, used);
            }
            if index < copied {
                self.reach(block, index, counter, false);
                self.copy(instruction);
            }
        }
        self.code.reclaim();
        self.code.tag_path(self.logged, self.translator.registry.in_events(counter));
        self.code.end_event(KEPT, tag_words + accesses.len());
        self.logged += tag_words + accesses.len();
        self.code.give_all_back();
    }
}

/// The way back to the guest.
impl Emitter<'_> {
    /// Notes that the instruction with this index comes next.
    fn reach(&mut self, block: &Block, index: usize, counter: u32, counted: bool) {
        let instructions = [index as u8, (block.instructions.len() - index) as u8];
        self.position = (block.instructions[index].ip(), Progress::Within { counter, instructions, counted });
    }

    /// Notes that the next instruction may fault.
    fn mark(&mut self) {
        let (guest, progress) = self.position;
        self.translator.marks.push(Mark {
            host: self.code.here(),
            guest,
            spills: self.code.borrowed(),
            progress,
        });
    }

    fn exit_at(&mut self, reason: Reason, address: u64) -> Exit {
        Exit {
            reason,
            detail: self.translator.add_link(Link { patch: None, target: address, is_forward: false }),
        }
    }
}
