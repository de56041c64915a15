//! The code that counts blocks and logs [events](crate::tally::events).

use std::arch::x86_64::_mm_crc32_u8;

use iced_x86::Register::{self, RAX, RCX, RDI, RSI, RSP};
use iced_x86::{Code, Instruction, MemoryOperand, Mnemonic, UsedMemory};

use super::assembler::{Assembler, Spills, at, context, context_at, memory};
use super::decode::plain_base;
use crate::tally::events::{Kind, Repeat, Transfer};
use crate::tally::{Entry, TOTAL_LANES};
use crate::thread::{Exit, Reason, offsets};

const WORD: i64 = 8;
/// This byte of the cursor is 0 only once the buffer is full.
const CURSOR_SIGN: i64 = offsets::CURSOR + 3;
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

/// Word `index` of the event that is being written at `cursor`.
fn event_word(cursor: Register, index: usize) -> MemoryOperand {
    context_at(cursor, offsets::EVENTS + WORD * index as i64)
}

fn total_lane(counter: u32) -> MemoryOperand {
    context(offsets::TOTALS + WORD * i64::from(counter % TOTAL_LANES as u32))
}

/// Inline counting.
impl Assembler {
    /// Counts a run of a block, at the cost of the flags.
    pub fn count(&mut self, counter: u32, instructions: usize) {
        self.increment(context(offsets::counter(counter)));
        self.add(total_lane(counter), instructions as i8);
    }

    /// Counts a run of a block, at the cost of `rax`.
    pub fn count_keeping_flags(&mut self, counter: u32, instructions: usize) {
        self.borrow(RAX);
        let sums = [(context(offsets::counter(counter)), 1), (total_lane(counter), instructions as i64)];
        for (cell, amount) in sums.into_iter().filter(|&(_, amount)| amount > 0) {
            self.load(RAX, cell);
            self.load_address(RAX, at(RAX, amount));
            self.store(cell, RAX);
        }
    }
}

/// Events.
impl Assembler {
    /// Borrows `cursor`, and points it at the next event.
    pub fn begin_event(&mut self, cursor: Register) {
        self.borrow(cursor);
        self.load(cursor, context(offsets::CURSOR));
    }

    pub fn tag_event(&mut self, cursor: Register, kind: Kind, number: u32) {
        self.store_half(event_word(cursor, 0), kind.tag(number));
    }

    pub fn end_event(&mut self, cursor: Register, words: usize) {
        self.load_address(cursor, at(cursor, WORD * words as i64));
        self.store(context(offsets::CURSOR), cursor);
    }

    /// Logs the address of the access with this index in its block, by way of `scratch`.
    pub fn log_address(&mut self, [cursor, scratch]: [Register; 2], index: usize, used: &UsedMemory) {
        if let Some(base) = plain_base(used) {
            return self.store(event_word(cursor, 1 + index), base);
        }
        self.borrow(scratch);
        match (used.base(), used.index()) {
            (Register::None, Register::None) => self.set(scratch, used.displacement()),
            (base, index) => {
                let offset = i64::from(used.displacement() as i32);
                self.load_address(scratch, memory(base, index, used.scale(), offset));
            }
        }
        if used.segment() == Register::FS {
            self.load(cursor, context(offsets::FS));
            self.load_address(scratch, memory(scratch, cursor, 1, 0));
            self.begin_event(cursor);
        }
        self.store(event_word(cursor, 1 + index), scratch);
    }

    /// Logs a call, a tail call or a return whose return address is at `rsp + offset`. It costs `rax` and `rcx`.
    pub fn log_transfer(&mut self, traced: bool, kind: Kind, entry: Option<Entry>, offset: i64) {
        self.borrow(RAX);
        self.borrow(RCX);
        if !traced {
            self.load(RAX, total_lane(0));
            for lane in 1..TOTAL_LANES as u32 {
                self.load(RCX, total_lane(lane));
                self.load_address(RAX, memory(RAX, RCX, 1, 0));
            }
        }
        self.begin_event(RCX);
        if !traced {
            self.store(event_word(RCX, 2), RAX);
        }
        self.tag_event(RCX, kind, entry.map_or(0, |entry| entry.arc));
        if let Some(entry) = entry {
            self.store_half(context_at(RCX, offsets::EVENTS + WORD / 2), entry.function);
        }
        if offset != 0 {
            self.load_address(RAX, at(RSP, offset));
        }
        self.store(event_word(RCX, 1), if offset == 0 { RSP } else { RAX });
        self.end_event(RCX, Transfer::WORDS);
        if !traced {
            // Every event is a whole number of transfers, so the cursor cannot pass 0.
            self.settle_if_rcx_is_zero();
        }
    }

    /// Logs the registers before a string instruction.
    pub fn begin_repeat(&mut self, counter: u32) {
        self.begin_event(RAX);
        self.tag_event(RAX, Kind::Repeat, counter);
        (1..).zip([RCX, RSI, RDI]).for_each(|(index, register)| self.store(event_word(RAX, index), register));
        self.give_back(RAX);
    }

    pub fn end_repeat(&mut self) {
        self.begin_event(RAX);
        self.store(event_word(RAX, Repeat::WORDS - 1), RCX);
        self.end_event(RAX, Repeat::WORDS);
        self.borrow(RCX);
        self.load_byte(RCX, context(CURSOR_SIGN));
        self.settle_if_rcx_is_zero();
    }

    /// Writes the exit of [`make_room`](Self::make_room), which must lie just before the trace's entry.
    pub fn exit_when_full(&mut self) -> u64 {
        let start = self.here();
        self.assume_borrowed(Spills::of([RCX]));
        self.give_back(RCX);
        self.call_out(Reason::Full);
        start
    }

    /// Has a full buffer settled, at the start of a trace that logs its blocks.
    pub fn make_room(&mut self, exit: u64) {
        self.borrow(RCX);
        self.load_byte(RCX, context(CURSOR_SIGN));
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
        let (same, borrowed) = (self.if_rcx_is_zero(), self.borrowed());
        self.give_all_back();
        self.exit(stale);
        self.land(same);
        self.assume_borrowed(borrowed);
        self.give_all_back();
    }
}
