//! Turns x86-64 machine code into text.

use dwell_profile::{Code, Delay, Flow, Instruction};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, InstructionInfoFactory, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpAccess, OpKind, Register,
};

const DIVISIONS: &[Mnemonic] = {
    use Mnemonic::*;
    &[
        Div, Idiv, Divss, Divsd, Divps, Divpd, Vdivss, Vdivsd, Vdivps, Vdivpd, Fdiv, Fdivp, Sqrtss, Sqrtsd,
        Sqrtps, Sqrtpd, Vsqrtss, Vsqrtsd, Vsqrtps, Vsqrtpd, Fsqrt,
    ]
};
const BARRIERS: &[Mnemonic] = {
    use Mnemonic::*;
    &[Pause, Mfence, Lfence, Sfence, Cpuid, Rdtsc, Rdtscp]
};

/// How instructions are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// The destination first: `mov eax, 1`.
    Intel,
    /// The destination last: `mov $1, %eax`.
    Att,
}

/// Decodes a function. A byte that starts no known instruction is listed as `(bad)`, so none is lost.
pub fn disassemble(code: &Code, syntax: Syntax) -> Vec<Instruction> {
    let mut formatter = formatter(syntax);
    let mut decoder = Decoder::with_ip(64, &code.bytes, code.start, DecoderOptions::NONE);
    let (mut instructions, mut effects) = (Vec::new(), InstructionInfoFactory::new());
    while decoder.can_decode() {
        let (position, decoded) = (decoder.position(), decoder.decode());
        let (mut mnemonic, mut operands) = (String::new(), String::new());
        formatter.format_mnemonic(&decoded, &mut mnemonic);
        formatter.format_all_operands(&decoded, &mut operands);
        if decoded.is_invalid() {
            decoder.set_position(position + 1).expect("the byte just read is within the code");
            decoder.set_ip(decoded.ip() + 1);
        }
        instructions.push(Instruction {
            address: decoded.ip(),
            length: decoder.position() - position,
            mnemonic,
            operands,
            flow: flow(&decoded),
            target: (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch_target()),
            reference: decoded.is_ip_rel_memory_operand().then(|| decoded.ip_rel_memory_address()),
            delay: delay(&decoded, &mut effects),
        });
    }
    instructions
}

fn formatter(syntax: Syntax) -> Box<dyn Formatter> {
    let mut formatter: Box<dyn Formatter> = match syntax {
        Syntax::Intel => Box::new(IntelFormatter::new()),
        Syntax::Att => Box::new(GasFormatter::new()),
    };
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    options.set_space_after_operand_separator(true);
    options.set_memory_size_options(MemorySizeOptions::Default);
    formatter
}

fn flow(decoded: &iced_x86::Instruction) -> Flow {
    match decoded.flow_control() {
        _ if decoded.is_invalid() || decoded.mnemonic() == Mnemonic::Syscall => Flow::Next,
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
        FlowControl::ConditionalBranch => Flow::Branch,
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump,
        FlowControl::Return | FlowControl::Exception => Flow::Stop,
        FlowControl::Next | FlowControl::Interrupt | FlowControl::XbeginXabortXend => Flow::Next,
    }
}

fn delay(decoded: &iced_x86::Instruction, effects: &mut InstructionInfoFactory) -> Option<Delay> {
    // The stack is nearly always in the nearest cache.
    let loads = effects.info(decoded).used_memory().iter().any(|memory| {
        memory.base() != Register::RSP && matches!(memory.access(), OpAccess::Read | OpAccess::ReadWrite)
    });
    match decoded.mnemonic() {
        Mnemonic::Syscall => Some(Delay::SystemCall),
        mnemonic if DIVISIONS.contains(&mnemonic) => Some(Delay::Division),
        mnemonic if BARRIERS.contains(&mnemonic) || decoded.has_lock_prefix() => Some(Delay::Synchronization),
        Mnemonic::Xchg if loads => Some(Delay::Synchronization),
        _ => (loads && flow(decoded) == Flow::Next).then_some(Delay::Load),
    }
}
