//! The code that counts blocks and logs [events](crate::tally::events).

use std::arch::x86_64::_mm_crc32_u8;

use iced_x86::Register::{self, RAX, RCX, RDI, RSI, RSP};
use iced_x86::{Code, Instruction, MemoryOperand, Mnemonic, UsedMemory};

use super::assembler::{Assembler, Spills, at, context, context_at, memory};
use super::decode::plain_base;
use crate::tally::Entry;
use crate::tally::events::{Kind, Repeat, Transfer};
use crate::thread::{Exit, KEPT, Reason, offsets};

const WORD: i64 = 8;
/// The forms of `crc32`, by the bytes that they take in.
const CHECKSUM_STEPS: [(usize, Code, Register); 4] = [
    (8, Code::Crc32_r64_rm64, RCX),
    (4, Code::Crc32_r32_rm32, Register::ECX),
    (2, Code::Crc32_r32_rm16, Register::ECX),
    (1, Code::Crc32_r32_rm8, Register::ECX),
];

/// Whether the instruction sets every status flag and reads none, so that they are free just before it.
pub fn overwrites_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Add | Sub
            | Cmp
            | Test
            | And
            | Or
            | Xor
            | Neg
            | Comiss
            | Comisd
            | Ucomiss
            | Ucomisd
            | Vcomiss
            | Vcomisd
            | Vucomiss
            | Vucomisd
    )
}

/// Inline counting. [`KEPT`] holds the running total.
impl Assembler {
    pub fn add_to_total(&mut self, instructions: usize) {
        if instructions > 0 {
            self.load_address(KEPT, at(KEPT, instructions as i64));
        }
    }

    /// Adds 1 to a counter, at the cost of the flags.
    pub fn count(&mut self, counter: u32) {
        self.increment(context(offsets::counter(counter)));
    }

    /// Adds 1 to a counter, at the cost of `rcx`.
    pub fn count_keeping_flags(&mut self, counter: u32) {
        self.borrow(RCX);
        self.load(RCX, context(offsets::counter(counter)));
        self.load_address(RCX, at(RCX, 1));
        self.store(context(offsets::counter(counter)), RCX);
    }
}

/// Events. If every path is one, [`KEPT`] holds the address of the next. Else its offset is in memory.
impl Assembler {
    /// Returns the register that leads to the next event, which is `spare` unless all paths are logged.
    pub fn begin_event(&mut self, spare: Register) -> Register {
        self.reclaim();
        if self.target.traced {
            return KEPT;
        }
        self.borrow(spare);
        self.load(spare, context(offsets::CURSOR));
        spare
    }

    /// The place `offset` bytes into the event that is being written at `cursor`.
    fn in_event(&self, cursor: Register, offset: i64) -> MemoryOperand {
        if self.target.traced { at(cursor, offset) } else { context_at(cursor, offsets::EVENTS + offset) }
    }

    fn log_word(&mut self, cursor: Register, index: i64, value: Register) {
        self.store(self.in_event(cursor, WORD * index), value);
    }

    pub fn tag_event(&mut self, cursor: Register, kind: Kind, number: u32) {
        self.store_half(self.in_event(cursor, 0), kind.tag(number));
    }

    pub fn end_event(&mut self, cursor: Register, words: usize) {
        if words > 0 {
            self.load_address(cursor, at(cursor, WORD * words as i64));
        }
        if !self.target.traced {
            self.store(context(offsets::CURSOR), cursor);
        }
    }

    /// Tags the path whose event began `words` ago.
    pub fn tag_path(&mut self, words: usize, shape: u32) {
        self.store_half(at(KEPT, -WORD * words as i64), Kind::Path.tag(shape));
    }

    /// Logs the address of an access `index` words after the cursor, by way of `scratch`.
    pub fn log_address(&mut self, [cursor, scratch]: [Register; 2], index: i64, used: &UsedMemory) {
        if let Some(base) = plain_base(used) {
            return self.log_word(cursor, index, base);
        }
        self.borrow(scratch);
        let offset = i64::from(used.displacement() as i32);
        match (used.segment(), used.base(), used.index()) {
            (Register::FS, base, index) => {
                self.load(scratch, context(offsets::FS));
                self.load_address(scratch, memory(base.full_register(), scratch, 1, offset));
                self.load_address(scratch, memory(scratch, index.full_register(), used.scale(), 0));
            }
            (_, Register::None, Register::None) => self.set(scratch, used.displacement()),
            (_, base, index) => self.load_address(scratch, memory(base, index, used.scale(), offset)),
        }
        self.log_word(cursor, index, scratch);
    }

    /// Logs a call, a tail call or a return whose return address is at `rsp`. It costs `rcx`.
    pub fn log_transfer(&mut self, kind: Kind, entry: Option<Entry>) {
        self.log_transfer_at(RSP, kind, entry);
    }

    /// Logs a jump that has moved the stack pointer as the return which it stands for. It costs `rax` too.
    pub fn log_unwinding(&mut self) {
        self.borrow(RAX);
        self.load_address(RAX, at(RSP, -WORD));
        self.log_transfer_at(RAX, Kind::Return, None);
    }

    fn log_transfer_at(&mut self, sp: Register, kind: Kind, entry: Option<Entry>) {
        let cursor = self.begin_event(RCX);
        self.tag_event(cursor, kind, entry.map_or(0, |entry| entry.arc));
        if let Some(entry) = entry {
            self.store_half(self.in_event(cursor, WORD / 2), entry.function);
        }
        self.log_word(cursor, 1, sp);
        if !self.target.traced {
            self.log_word(cursor, 2, KEPT);
        }
        self.end_event(cursor, Transfer::WORDS);
        if !self.target.traced {
            // Every event is a whole number of transfers, so the cursor cannot pass 0.
            self.settle_if_rcx_is_zero();
        }
    }

    /// Logs the registers before a string instruction.
    pub fn begin_repeat(&mut self, number: u32) {
        let cursor = self.begin_event(RAX);
        self.tag_event(cursor, Kind::Repeat, number);
        (1..).zip([RCX, RSI, RDI]).for_each(|(index, register)| self.log_word(cursor, index, register));
        self.give_back(RAX);
    }

    pub fn end_repeat(&mut self) {
        let cursor = self.begin_event(RAX);
        self.log_word(cursor, Repeat::WORDS as i64 - 1, RCX);
        self.end_event(cursor, Repeat::WORDS);
        if !self.target.traced {
            self.borrow(RCX);
            self.assign(RCX, cursor);
            self.keep_sign_in_rcx();
            self.settle_if_rcx_is_zero();
        }
    }

    /// Leaves 0 in `rcx` unless it held a negative offset into the buffer.
    fn keep_sign_in_rcx(&mut self) {
        self.encode(Instruction::with1(Code::Bswap_r32, Register::ECX));
        self.encode(Instruction::with2(Code::Movzx_r32_rm8, Register::ECX, Register::CL));
    }

    /// Writes the exit of [`make_room`](Self::make_room), which must lie just before the trace's entry.
    pub fn exit_when_full(&mut self, keeping_flags: bool) -> u64 {
        let start = self.here();
        self.assume_borrowed(Spills::of(keeping_flags.then_some(RCX)));
        self.give_back(RCX);
        self.call_out(Reason::Full);
        start
    }

    /// Has a full buffer settled, at the start of a trace that logs its paths.
    pub fn make_room(&mut self, exit: u64, keeping_flags: bool) {
        if !keeping_flags {
            self.compare(KEPT, context(offsets::FULL));
            return self.encode(Instruction::with_branch(Code::Jae_rel8_64, exit));
        }
        self.borrow(RCX);
        self.load(RCX, context(offsets::FULL));
        self.encode(Instruction::with1(Code::Not_rm64, RCX));
        self.load_address(RCX, memory(RCX, KEPT, 1, 1));
        self.keep_sign_in_rcx();
        self.encode(Instruction::with_branch(Code::Jrcxz_rel8_64, exit));
        self.give_back(RCX);
    }
}

/// Checks.
impl Assembler {
    /// Faults if a signal is waiting, because its handler has protected the page.
    pub fn poll(&mut self) {
        self.store(context(offsets::POLL), RAX);
    }

    /// Exits unless the guest's memory at `address` still holds `bytes`. `rax` and `rcx` must be borrowed.
    pub fn verify(&mut self, address: u64, bytes: &[u8], stale: Exit) {
        self.set(RAX, address);
        self.set(RCX, 0);
        // Each read is aligned, since a JVM runs such code with the processor's alignment check on.
        let mut offset = 0;
        while offset < bytes.len() {
            let fits = |&(size, ..): &(usize, _, _)| {
                (address as usize + offset).is_multiple_of(size) && offset + size <= bytes.len()
            };
            let (size, code, sum) = CHECKSUM_STEPS.into_iter().find(fits).expect("a byte always fits");
            self.encode(Instruction::with2(code, sum, at(RAX, offset as i64)));
            offset += size;
        }
        // SAFETY: every processor with the `fsgsbase` instructions, which the loader has required, has SSE 4.2.
        let expected = bytes.iter().fold(0, |sum, &byte| unsafe { _mm_crc32_u8(sum, byte) });
        self.encode(Instruction::with2(
            Code::Lea_r32_m,
            Register::ECX,
            at(RCX, expected.wrapping_neg().cast_signed().into()),
        ));
        let same = self.if_rcx_is_zero();
        self.give_all_back();
        self.exit(stale);
        self.land(same);
        self.assume_borrowed(Spills::of([RAX, RCX]));
        self.give_all_back();
    }
}
