//! Writes the translation of a trace.
//!
//! Each block has one counter. The block after a branch is reached only by falling through, so the branch
//! was taken as often as the two counters differ.

use iced_x86::Register::{self, RAX, RCX, RSP};
use iced_x86::{Code, Instruction, Mnemonic, OpKind};

use super::assembler::{Assembler, at, memory};
use super::cache::Patch;
use super::decode::{Block, Flow, Plan, ignores_flags, named_registers};
use super::indirect::Transfer;
use super::instrument::overwrites_flags;
use super::{Link, Mark, Progress, Trace, Translator};
use crate::board::{self, Counter, Ending};
use crate::tally::Entry;
use crate::tally::events::Kind;
use crate::thread::{Exit, KEPT, Reason};

/// How far from the code an operand may lie and still be addressed relative to it.
const REACH: u64 = i32::MAX as u64 - 4096;

struct Emitter<'t> {
    translator: &'t mut Translator,
    plan: &'t Plan,
    code: Assembler,
    /// Where a fault in the code being written would leave the guest.
    position: (u64, Progress),
    /// Branches that enter another function, and so have an event to log when taken.
    tail_calls: Vec<(Patch, Entry, u64)>,
}

impl Translator {
    /// Adds a trace to the cache. It returns that, and its direct jumps, which are still to be connected.
    pub(super) fn emit(&mut self, plan: &Plan) -> (Trace, Vec<(Patch, u64)>) {
        let (code, position) = (self.cache.assembler(), (plan.source.start, Progress::Between));
        let mut emitter = Emitter { translator: self, plan, code, position, tail_calls: Vec::new() };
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
                self.position =
                    (last.ip(), Progress::Within { counter, instructions: copied as u8, counted: true });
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
            let counted = free.is_some_and(|free| free <= index);
            self.position =
                (instruction.ip(), Progress::Within { counter, instructions: index as u8, counted });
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

    /// Copies the first instructions of a block, and logs it with its addresses.
    fn logged_body(&mut self, block: &Block, copied: usize, counter: u32) {
        let mut unused = block.registers.others().rev();
        let [scratch, spare] = [(); 2].map(|()| unused.next().expect("a block leaves two registers unused"));
        let accesses = if block.flow == Flow::Repeat { &[] } else { &block.accesses[..] };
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
                self.code.log_address(registers, slot, used);
            }
            if index < copied {
                self.position = (
                    instruction.ip(),
                    Progress::Within { counter, instructions: index as u8, counted: false },
                );
                self.copy(instruction);
            }
        }
        self.code.reclaim();
        self.code.tag_event(KEPT, Kind::Block, counter);
        self.code.end_event(KEPT, 1 + accesses.len());
        self.code.give_all_back();
    }
}

/// Instructions.
impl Emitter<'_> {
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

    fn copy(&mut self, instruction: &Instruction) {
        if named_registers(instruction).has(KEPT) {
            self.code.lend();
        }
        if instruction.is_ip_rel_memory_operand() {
            return self.relocate(*instruction);
        }
        self.mark();
        self.code.copy(self.plan.bytes(instruction.ip(), instruction.next_ip()));
    }

    /// Writes an instruction whose operand is relative to its original address.
    fn relocate(&mut self, mut instruction: Instruction) {
        let (target, mut base) = (instruction.memory_displacement64(), None);
        if target.abs_diff(self.code.here()) > REACH {
            if i32::try_from(target).is_err() {
                // The lowest numbers come first, and need no prefix that an operand such as `ah` would forbid.
                let used = self.translator.decoder.registers(&instruction).with(self.code.borrowed());
                let register = used.others().next().expect("an instruction leaves a register unused");
                self.code.borrow(register);
                self.code.set(register, target);
                instruction.set_memory_displacement64(0);
                instruction.set_memory_displ_size(1);
                base = Some(register);
            }
            instruction.set_memory_base(base.unwrap_or(Register::None));
        }
        self.mark();
        self.code.encode(Ok(instruction));
        base.into_iter().for_each(|register| self.code.give_back(register));
    }

    /// Loads the target of an indirect jump or call into `rax`.
    fn load_target(&mut self, transfer: &Instruction) {
        for register in named_registers(transfer).iter() {
            if register == KEPT { self.code.lend() } else { self.code.reload(register) }
        }
        self.code.borrow(RAX);
        let mut from = match transfer.op0_kind() {
            OpKind::Register => {
                return self.code.assign(RAX, transfer.op0_register());
            }
            _ if transfer.is_ip_rel_memory_operand() => {
                self.code.set(RAX, transfer.memory_displacement64());
                at(RAX, 0)
            }
            _ => {
                let offset = transfer.memory_displacement32().cast_signed().into();
                memory(transfer.memory_base(), transfer.memory_index(), transfer.memory_index_scale(), offset)
            }
        };
        if transfer.segment_prefix() == Register::FS {
            from.segment_prefix = Register::FS;
        }
        self.mark();
        self.code.load(RAX, from);
    }

    fn push_return_address(&mut self, call: &Instruction) {
        if let Ok(small) = i32::try_from(call.next_ip()) {
            self.mark();
            return self.code.encode(Instruction::with1(Code::Pushq_imm32, small));
        }
        self.code.borrow(RCX);
        self.code.set(RCX, call.next_ip());
        self.mark();
        self.code.push(RCX);
    }

    fn exit_at(&mut self, reason: Reason, address: u64) -> Exit {
        Exit {
            reason,
            detail: self.translator.add_link(Link { patch: None, target: address, is_forward: false }),
        }
    }
}

/// Ends of blocks.
impl Emitter<'_> {
    fn ending(&mut self, block: &Block, last: &Instruction) {
        // Transfers that log an event go on using `rcx`.
        if !matches!(
            block.flow,
            Flow::Jump | Flow::Call | Flow::IndirectJump | Flow::IndirectCall | Flow::Return
        ) {
            self.code.give_all_back();
        }
        match block.flow {
            Flow::Branch => return self.branch(last),
            Flow::Jump => return self.jump(last),
            Flow::Call => return self.call(last),
            Flow::IndirectJump => return self.jump_indirectly(last),
            Flow::IndirectCall => return self.call_indirectly(last),
            Flow::Return => return self.return_(last),
            Flow::Plain | Flow::Halt => {
                self.copy(last);
                self.code.reclaim();
            }
            Flow::Repeat => self.repeat(block, last),
            Flow::Cpuid => self.code.call_out(Reason::Cpuid),
            Flow::Syscall => {
                // The instruction does this too, and it tells Rust where the guest is.
                self.code.set(RCX, last.next_ip());
                self.code.call_out(Reason::Syscall);
            }
            Flow::Breakpoint => {
                let exit = self.exit_at(Reason::Breakpoint, last.ip());
                return self.code.exit(exit);
            }
        }
        self.code.link(last.next_ip());
    }

    /// The arc of a direct call, or of a direct jump if that enters another function.
    fn arc(&mut self, transfer: &Instruction) -> Option<Entry> {
        let Translator { regions, registry, .. } = &mut *self.translator;
        let site = regions.spot(transfer.next_ip() - 1, registry);
        let target = regions.spot(transfer.near_branch64(), registry);
        (transfer.is_call_near() || target.is_entered_from(Some(&site)))
            .then(|| registry.entry(Some(&site), &target))
    }

    fn branch(&mut self, branch: &Instruction) {
        let patch = if branch.is_jcc_short_or_near() {
            self.code.far(branch.code().as_near_branch())
        } else {
            // `loop` and `jrcxz` have only a short form.
            let (taken, not_taken) = (self.code.short(branch.code()), self.code.short(Code::Jmp_rel8_64));
            self.code.land(taken);
            let patch = self.code.far(Code::Jmp_rel32_64);
            self.code.land(not_taken);
            patch
        };
        match self.arc(branch) {
            Some(entry) => self.tail_calls.push((patch, entry, branch.near_branch64())),
            None => self.code.links.push((patch, branch.near_branch64())),
        }
    }

    fn jump(&mut self, jump: &Instruction) {
        if let Some(entry) = self.arc(jump) {
            self.code.log_transfer(Kind::Jump, Some(entry));
        }
        self.code.link(jump.near_branch64());
    }

    fn call(&mut self, call: &Instruction) {
        self.push_return_address(call);
        // A call of the next instruction only fetches its address.
        if call.near_branch64() != call.next_ip() {
            let entry = self.arc(call);
            self.code.log_transfer(Kind::Call, entry);
        }
        self.code.link(call.near_branch64());
    }

    fn call_indirectly(&mut self, call: &Instruction) {
        self.load_target(call);
        self.push_return_address(call);
        self.translator.look_up(&mut self.code, Transfer::Call, call);
    }

    fn jump_indirectly(&mut self, jump: &Instruction) {
        // `longjmp`, exceptions and coroutines set the stack pointer and then jump, in place of a return.
        if self.plan.blocks.iter().flat_map(|block| &block.instructions).any(sets_stack_pointer) {
            self.code.log_unwinding();
        }
        self.load_target(jump);
        self.translator.look_up(&mut self.code, Transfer::Jump, jump);
    }

    fn return_(&mut self, instruction: &Instruction) {
        // If the stack is bad, this faults before anything is logged.
        self.code.borrow(RAX);
        self.mark();
        self.code.load(RAX, at(RSP, 0));
        self.code.log_transfer(Kind::Return, None);
        self.code.load_address(RSP, at(RSP, instruction.stack_pointer_increment().into()));
        self.translator.look_up(&mut self.code, Transfer::Return, instruction);
    }

    fn repeat(&mut self, block: &Block, instruction: &Instruction) {
        let definition = self.describe(block, None);
        let counter = self.translator.registry.block(Counter::Iterations, definition, block.start);
        self.code.begin_repeat(counter);
        self.position.1 = Progress::Repeating;
        self.copy(instruction);
        self.code.end_repeat();
    }
}

fn sets_stack_pointer(instruction: &Instruction) -> bool {
    let sets =
        matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Xchg | Mnemonic::Pop);
    sets && instruction.op0_register() == RSP
}
