//! Decodes guest code, and plans where the blocks of a trace begin and end.

use iced_x86::{
    Code, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    Register, UsedMemory,
};

use super::NoCode;
use super::assembler::Spills;
use super::instrument::overwrites_flags;
use super::regions::Source;
use crate::board::{Access, Settings};
use crate::process::stop;

pub const MAX_TRACE_BYTES: usize = 384;
/// Each further block saves a jump if it runs, and is translated in vain if it does not.
const MAX_BRANCHES: usize = 6;
const MAX_BLOCK_INSTRUCTIONS: usize = 32;
/// Logging a block takes this many registers that the block does not use.
const LOGGING_REGISTERS: usize = 2;
/// Of a larger access, such as saving all vector registers, only this much is simulated.
const MAX_ACCESS_BYTES: usize = 64;

/// How an instruction must be translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// It is copied, and the next one follows.
    Plain,
    /// It is copied, and faults.
    Halt,
    Branch,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    /// A string instruction with a `rep` prefix. It is a block by itself.
    Repeat,
    Syscall,
    Cpuid,
    Breakpoint,
}

pub struct Block {
    pub start: u64,
    pub instructions: Vec<Instruction>,
    /// That of its last instruction.
    pub flow: Flow,
    /// The registers that it uses, if it is to be logged.
    pub registers: Spills,
    /// Its uses of memory, if caches are simulated.
    pub accesses: Vec<(Access, UsedMemory)>,
}

impl Block {
    fn at(start: u64) -> Self {
        let (instructions, registers, accesses) = Default::default();
        Self { start, instructions, flow: Flow::Plain, registers, accesses }
    }

    pub fn end(&self) -> u64 {
        self.instructions.last().map_or(self.start, Instruction::next_ip)
    }
}

/// A trace. A branch is always followed by another block, if only an empty one, to count its falling through.
pub struct Plan {
    pub source: Source,
    pub blocks: Vec<Block>,
}

impl Plan {
    pub fn end(&self) -> u64 {
        self.blocks.last().map_or(self.source.start, Block::end)
    }

    pub fn bytes(&self, from: u64, to: u64) -> &[u8] {
        &self.source.bytes[(from - self.source.start) as usize..(to - self.source.start) as usize]
    }
}

pub struct Decoder {
    facts: InstructionInfoFactory,
    traced: bool,
    simulated: bool,
}

impl Decoder {
    pub fn new(settings: &Settings) -> Self {
        Self {
            facts: InstructionInfoFactory::new(),
            traced: settings.is_traced(),
            simulated: settings.caches.is_some(),
        }
    }

    pub fn plan(&mut self, source: Source) -> Result<Plan, NoCode> {
        let mut decoder = iced_x86::Decoder::with_ip(64, &source.bytes, source.start, DecoderOptions::NONE);
        let (mut blocks, mut block) = (Vec::new(), Block::at(source.start));
        // What follows a branch in writable memory may be data, and change without ever running.
        let mut branches_left = if source.mutable { 1 } else { MAX_BRANCHES };
        while branches_left > 0 && block.flow == Flow::Plain {
            let instruction = decoder.decode();
            let flow = match flow(&instruction) {
                Ok(flow) => flow,
                // It may never run. If it does, it will be the first of a trace.
                Err(_) if instruction.ip() != source.start => break,
                Err(_) if decoder.last_error() == DecoderError::NoMoreBytes => {
                    return Err(NoCode(source.start + source.bytes.len() as u64));
                }
                Err(what) => unsupported(what, &source),
            };
            let registers = if self.traced { self.registers(&instruction) } else { Spills::default() };
            let is_full = block.instructions.len() == MAX_BLOCK_INSTRUCTIONS
                || block.registers.with(registers).others().count() < LOGGING_REGISTERS;
            if (is_full || flow == Flow::Repeat) && !block.instructions.is_empty() {
                break;
            }
            self.add(&mut block, instruction, flow, registers);
            if flow == Flow::Branch {
                blocks.push(std::mem::replace(&mut block, Block::at(instruction.next_ip())));
                branches_left -= 1;
            } else if source.mutable && self.may_write_code(&instruction) {
                break;
            }
        }
        blocks.push(block);
        Ok(Plan { source, blocks })
    }

    pub fn registers(&mut self, instruction: &Instruction) -> Spills {
        Spills::of(self.facts.info(instruction).used_registers().iter().map(|used| used.register()))
    }

    fn add(&mut self, block: &mut Block, instruction: Instruction, flow: Flow, registers: Spills) {
        if self.simulated {
            // The addresses of a gather or scatter are in a vector register, and are left out.
            let has_address = |used: &&UsedMemory| {
                used.index() == Register::None || used.index().is_gpr32() || used.index().is_gpr64()
            };
            let uses = self.facts.info(&instruction).used_memory().iter().filter(has_address);
            block.accesses.extend(uses.filter(|used| used.access() != OpAccess::NoMemAccess).map(|used| {
                let size = if flow == Flow::Repeat { instruction.memory_size() } else { used.memory_size() };
                let access = Access {
                    instruction: block.instructions.len() as u8,
                    bytes: size.size().clamp(1, MAX_ACCESS_BYTES) as u8,
                    writes: writes(used.access()),
                    offset: plain_base(used).map_or(0, |_| used.displacement() as i32),
                };
                (access, *used)
            }));
        }
        (block.flow, block.registers) = (flow, block.registers.with(registers));
        block.instructions.push(instruction);
    }

    fn may_write_code(&mut self, instruction: &Instruction) -> bool {
        let uses = self.facts.info(instruction).used_memory();
        uses.iter().any(|used| writes(used.access()) && used.base() != Register::RSP)
    }
}

/// The general registers in an instruction's operands.
pub fn named_registers(instruction: &Instruction) -> Spills {
    let operands = (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
    Spills::of(operands.chain([instruction.memory_base(), instruction.memory_index()]))
}

/// The register of an access whose address is only that and a displacement.
pub fn plain_base(used: &UsedMemory) -> Option<Register> {
    Some(used.base())
        .filter(|base| base.is_gpr64() && used.index() == Register::None && used.segment() != Register::FS)
}

/// Whether the code sets every flag before it reads any or goes elsewhere.
pub fn ignores_flags(source: &Source) -> bool {
    let code = iced_x86::Decoder::with_ip(64, &source.bytes, source.start, DecoderOptions::NONE);
    let mut blind =
        code.into_iter().take_while(|it| it.flow_control() == FlowControl::Next && it.rflags_read() == 0);
    !source.mutable && blind.any(|instruction| overwrites_flags(&instruction))
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// How to translate an instruction, or why it cannot be.
fn flow(instruction: &Instruction) -> Result<Flow, &'static str> {
    const LEGACY_SYSCALL: u8 = 0x80;
    let sets_gs = instruction.op_count() > 0 && instruction.op0_register() == Register::GS;
    let uses_gs = instruction.segment_prefix() == Register::GS && instruction.mnemonic() != Mnemonic::Nop;
    let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    Ok(match instruction.code() {
        Code::INVALID => return Err("an instruction that dwell cannot decode"),
        _ if uses_gs
            || sets_gs
            || matches!(instruction.mnemonic(), Mnemonic::Rdgsbase | Mnemonic::Wrgsbase | Mnemonic::Lgs) =>
        {
            return Err("the gs register, which dwell needs for itself");
        }
        Code::Int_imm8 if instruction.immediate8() == LEGACY_SYSCALL => return Err("a 32-bit system call"),
        Code::Xbegin_rel16 | Code::Xbegin_rel32 => return Err("transactional memory"),
        Code::Syscall => Flow::Syscall,
        Code::Cpuid => Flow::Cpuid,
        Code::Int3 => Flow::Breakpoint,
        Code::Hlt => Flow::Halt,
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => Flow::Jump,
        Code::Jmp_rm64 => Flow::IndirectJump,
        Code::Call_rel32_64 => Flow::Call,
        Code::Call_rm64 => Flow::IndirectCall,
        Code::Retnq | Code::Retnq_imm16 => Flow::Return,
        _ if repeats && instruction.is_string_instruction() => Flow::Repeat,
        _ => match instruction.flow_control() {
            FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Plain,
            FlowControl::ConditionalBranch => Flow::Branch,
            FlowControl::Exception | FlowControl::Interrupt => Flow::Halt,
            _ => return Err("a far jump, call or return"),
        },
    })
}

fn unsupported(what: &str, source: &Source) -> ! {
    const SHOWN_BYTES: usize = 8;
    let bytes: Vec<_> = source.bytes.iter().take(SHOWN_BYTES).map(|byte| format!("{byte:02x}")).collect();
    stop(format_args!("it uses {what} (bytes {} at {:#x})", bytes.join(" "), source.start))
}
