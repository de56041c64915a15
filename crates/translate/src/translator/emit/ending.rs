//! Writes the last instruction of a block, which decides where the guest goes on.

use iced_x86::Register::{RAX, RCX, RSP};
use iced_x86::{Code, Instruction, Mnemonic};

use super::Emitter;
use crate::board::Counter;
use crate::tally::Entry;
use crate::tally::events::Kind;
use crate::thread::Reason;
use crate::translator::assembler::at;
use crate::translator::decode::{Block, Flow};
use crate::translator::indirect::Transfer;
use crate::translator::{Progress, Translator};

impl Emitter<'_> {
    pub fn ending(&mut self, block: &Block, last: &Instruction) {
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
        self.code.begin_repeat(self.translator.registry.in_events(counter));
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
