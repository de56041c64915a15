//! Named helpers for the few instructions that the translator adds. Only `increment` and `compare` change flags.
//!
//! The guest owns every register and its red zone. A register is therefore *borrowed*: its value goes to a
//! slot in the thread's context, and the assembler keeps track of which are out. One register, [`KEPT`], is
//! borrowed for good, and *lent* back within the blocks that use it.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

use super::cache::Patch;
use crate::process::OrStop;
use crate::thread::{Exit, KEPT, Reason, offsets};

/// The processor fetches at least this many aligned bytes at once.
const FETCH_BYTES: u64 = 16;
/// A segment prefix that does nothing, and unlike a `nop` keeps a comparison and its branch fused.
const IDLE_PREFIX: u8 = 0x2e;
/// Makes iced use 64-bit addressing for an operand without a base.
const ABSOLUTE: u32 = 8;

/// A set of general registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spills(u16);

impl Spills {
    pub fn of(registers: impl IntoIterator<Item = Register>) -> Self {
        let general = registers.into_iter().filter(|register| register.is_gpr());
        Self(general.fold(0, |set, register| set | 1 << register.full_register().number()))
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn has(self, register: Register) -> bool {
        self.0 & Self::of([register]).0 != 0
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Register> {
        (0..16).filter(move |number| self.0 >> number & 1 != 0).map(|number: i32| Register::RAX + number)
    }

    /// The registers that are not in the set and can be borrowed.
    pub fn others(self) -> impl DoubleEndedIterator<Item = Register> {
        Self(!self.with(Self::of([Register::RSP, KEPT])).0).iter()
    }
}

/// `gs:[offset]`.
pub fn context(offset: i64) -> MemoryOperand {
    MemoryOperand::new(Register::None, Register::None, 1, offset, ABSOLUTE, false, Register::GS)
}

/// `gs:[base + offset]`.
pub fn context_at(base: Register, offset: i64) -> MemoryOperand {
    MemoryOperand::new(base, Register::None, 1, offset, 1, false, Register::GS)
}

/// `[base + index * scale + offset]`.
pub fn memory(base: Register, index: Register, scale: u32, offset: i64) -> MemoryOperand {
    let size = match base {
        Register::None if index.is_gpr32() => 4,
        Register::None => ABSOLUTE,
        _ => (offset != 0).into(),
    };
    MemoryOperand::new(base, index, scale, offset, size, false, Register::None)
}

/// `[base + offset]`.
pub fn at(base: Register, offset: i64) -> MemoryOperand {
    memory(base, Register::None, 1, offset)
}

/// A short jump forwards whose target is yet to come.
#[must_use]
pub struct Forward(usize);

/// What all code in the cache has in common.
#[derive(Clone, Copy)]
pub struct Target {
    pub cache_start: u64,
    /// Every path is logged.
    pub traced: bool,
}

pub struct Assembler {
    pub target: Target,
    origin: u64,
    bytes: Vec<u8>,
    encoder: Encoder,
    borrowed: Spills,
    is_lent: bool,
    /// The checks for a full buffer that still need their exit, each with the place to resume at.
    overflows: Vec<(Forward, u64)>,
    /// The direct jumps so far, each with its guest target.
    pub links: Vec<(Patch, u64)>,
}

impl Assembler {
    pub fn new(target: Target, origin: u64) -> Self {
        let (bytes, borrowed, is_lent, overflows, links) = Default::default();
        Self { target, origin, bytes, encoder: Encoder::new(64), borrowed, is_lent, overflows, links }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn here(&self) -> u64 {
        self.origin + self.bytes.len() as u64
    }

    pub fn copy(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn encode(&mut self, instruction: Result<Instruction, IcedError>) {
        let here = self.here();
        self.encoder.set_buffer(std::mem::take(&mut self.bytes));

        instruction
            .and_then(|instruction| self.encoder.encode(&instruction, here))
            .or_stop("encode an instruction");
        self.bytes = self.encoder.take_buffer();
    }
}

/// Registers.
impl Assembler {
    /// The registers whose guest values are in their slots.
    pub fn borrowed(&self) -> Spills {
        self.borrowed.with(Spills::of((!self.is_lent).then_some(KEPT)))
    }

    /// Notes that the code which jumps here has borrowed these.
    pub fn assume_borrowed(&mut self, registers: Spills) {
        self.borrowed = registers;
    }

    pub fn borrow(&mut self, register: Register) {
        if !self.borrowed.has(register) {
            self.store(context(offsets::spill(register)), register);
            self.borrowed = self.borrowed.with(Spills::of([register]));
        }
    }

    /// Gives a borrowed register its guest value for a moment.
    pub fn reload(&mut self, register: Register) {
        if self.borrowed.has(register) {
            self.load(register, context(offsets::spill(register)));
        }
    }

    pub fn give_back(&mut self, register: Register) {
        self.reload(register);
        self.borrowed.0 &= !Spills::of([register]).0;
    }

    pub fn give_all_back(&mut self) {
        self.borrowed.iter().for_each(|register| self.give_back(register));
    }

    /// Gives [`KEPT`] its guest value.
    pub fn lend(&mut self) {
        if !std::mem::replace(&mut self.is_lent, true) {
            self.store(context(offsets::KEPT), KEPT);
            self.load(KEPT, context(offsets::spill(KEPT)));
        }
    }

    /// Takes it back, as every block must before it ends.
    pub fn reclaim(&mut self) {
        if std::mem::take(&mut self.is_lent) {
            self.store(context(offsets::spill(KEPT)), KEPT);
            self.load(KEPT, context(offsets::KEPT));
        }
    }
}

/// Data.
impl Assembler {
    pub fn load(&mut self, register: Register, from: MemoryOperand) {
        self.encode(Instruction::with2(Code::Mov_r64_rm64, register, from));
    }

    pub fn assign(&mut self, register: Register, from: Register) {
        self.encode(Instruction::with2(Code::Mov_r64_rm64, register, from));
    }

    pub fn load_address(&mut self, register: Register, of: MemoryOperand) {
        self.encode(Instruction::with2(Code::Lea_r64_m, register, of));
    }

    pub fn set(&mut self, register: Register, value: u64) {
        self.encode(match u32::try_from(value) {
            Ok(small) => Instruction::with2(Code::Mov_r32_imm32, register.full_register32(), small),
            Err(_) => Instruction::with2(Code::Mov_r64_imm64, register, value),
        });
    }

    pub fn store(&mut self, to: MemoryOperand, register: Register) {
        self.encode(Instruction::with2(Code::Mov_rm64_r64, to, register));
    }

    pub fn store_half(&mut self, to: MemoryOperand, value: u32) {
        self.encode(Instruction::with2(Code::Mov_rm32_imm32, to, value));
    }

    pub fn push(&mut self, register: Register) {
        self.encode(Instruction::with1(Code::Push_r64, register));
    }

    pub fn increment(&mut self, cell: MemoryOperand) {
        self.encode(Instruction::with1(Code::Inc_rm64, cell));
    }

    pub fn compare(&mut self, register: Register, cell: MemoryOperand) {
        self.encode(Instruction::with2(Code::Cmp_r64_rm64, register, cell));
    }
}

/// Control.
impl Assembler {
    /// A `jmp`, or a conditional jump, whose target is patched in later.
    pub fn far(&mut self, code: Code) -> Patch {
        let opcode_bytes = if code == Code::Jmp_rel32_64 { 1 } else { 2 };
        while (self.here() + opcode_bytes) % FETCH_BYTES > FETCH_BYTES - 4 {
            self.bytes.push(IDLE_PREFIX);
        }
        self.encode(Instruction::with_branch(code, self.here()));
        Patch(self.here() - 4)
    }

    /// Makes a [far](Self::far) jump in this code lead here.
    pub fn land_far(&mut self, Patch(at): Patch) {
        let distance = (self.here() - at - 4) as u32;
        self.bytes[(at - self.origin) as usize..][..4].copy_from_slice(&distance.to_le_bytes());
    }

    pub fn short(&mut self, code: Code) -> Forward {
        self.encode(Instruction::with_branch(code, self.here()));
        Forward(self.bytes.len())
    }

    /// Jumps if `rcx` is 0. It is the one test that leaves the flags alone.
    pub fn if_rcx_is_zero(&mut self) -> Forward {
        self.short(Code::Jrcxz_rel8_64)
    }

    pub fn land(&mut self, Forward(from): Forward) {
        self.bytes[from - 1] = i8::try_from(self.bytes.len() - from).or_stop("reach a label").cast_unsigned();
    }

    /// Jumps to translated code.
    pub fn jump(&mut self, host: u64) {
        self.encode(Instruction::with_branch(Code::Jmp_rel32_64, host));
    }

    pub fn jump_through(&mut self, cell: MemoryOperand) {
        self.encode(Instruction::with1(Code::Jmp_rm64, cell));
        self.add_overflow_exits();
    }

    /// Goes on at a guest address, with all registers given back.
    pub fn link(&mut self, target: u64) {
        self.give_all_back();
        let patch = self.far(Code::Jmp_rel32_64);
        self.links.push((patch, target));
        self.add_overflow_exits();
    }

    /// Says why the code will exit, if it does.
    pub fn prepare_exit(&mut self, exit: Exit) {
        self.store_half(context(offsets::EXIT), exit.encode());
    }

    pub fn exit(&mut self, exit: Exit) {
        self.prepare_exit(exit);
        self.encode(Instruction::with1(Code::Jmp_rm64, context(offsets::LEAVE)));
    }

    /// Exits to Rust, which resumes right after.
    pub fn call_out(&mut self, reason: Reason) {
        let start = self.bytes.len();
        self.exit(Exit { reason, detail: 0 });
        let after = self.here();
        self.bytes.truncate(start);
        self.exit(Exit { reason, detail: (after - self.target.cache_start) as u32 });
    }

    /// Exits to Rust and resumes here if `rcx` is 0. An unconditional jump must follow soon.
    pub fn settle_if_rcx_is_zero(&mut self) {
        let jump = self.if_rcx_is_zero();
        self.overflows.push((jump, self.here()));
    }

    fn add_overflow_exits(&mut self) {
        for (jump, resume) in std::mem::take(&mut self.overflows) {
            self.land(jump);
            self.exit(Exit { reason: Reason::Full, detail: (resume - self.target.cache_start) as u32 });
        }
    }
}
