//! Writes the guest's instructions so that their operands mean what they did at their own address.

use iced_x86::Register::{self, RAX, RCX};
use iced_x86::{Code, Instruction, OpKind};

use super::Emitter;
use crate::thread::KEPT;
use crate::translator::assembler::{at, memory};
use crate::translator::decode::named_registers;

/// How far from the code an operand may lie and still be addressed relative to it.
const REACH: u64 = i32::MAX as u64 - 4096;

impl Emitter<'_> {
    pub fn copy(&mut self, instruction: &Instruction) {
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
    pub fn load_target(&mut self, transfer: &Instruction) {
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

    pub fn push_return_address(&mut self, call: &Instruction) {
        if let Ok(small) = i32::try_from(call.next_ip()) {
            self.mark();
            return self.code.encode(Instruction::with1(Code::Pushq_imm32, small));
        }
        self.code.borrow(RCX);
        self.code.set(RCX, call.next_ip());
        self.mark();
        self.code.push(RCX);
    }
}
