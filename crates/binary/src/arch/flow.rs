//! Reads machine code to learn what the tables do not say about a frame.

use std::collections::VecDeque;
use std::ops::Range;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register as Reg};
use rustc_hash::FxHashSet;

use super::Register;
use crate::elf::Elf;
use crate::unwind::rule::{Cfa, Rule, Saved};

const LONGEST_CALL: u64 = 8;
/// The search for a function's return gives up after this many instructions.
const SEARCH_LIMIT: usize = 4000;
const RT_SIGRETURN: u64 = 15;

/// Machine code at known addresses.
pub(crate) trait Text {
    /// The bytes from `address` to the end.
    fn bytes_from(&self, address: u64) -> &[u8];
}

impl Text for Elf {
    fn bytes_from(&self, address: u64) -> &[u8] {
        self.bytes_from(address)
    }
}

impl Text for (u64, &[u8]) {
    fn bytes_from(&self, address: u64) -> &[u8] {
        self.1.get(address.wrapping_sub(self.0) as usize..).unwrap_or_default()
    }
}

/// The instructions from `address` on, up to the first that cannot be decoded.
pub(crate) fn instructions(text: &impl Text, address: u64) -> impl Iterator<Item = Instruction> {
    let decoder = Decoder::with_ip(64, text.bytes_from(address), address, DecoderOptions::NONE);
    decoder.into_iter().take_while(|instruction| !instruction.is_invalid())
}

/// What stands before a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Direct(u64),
    Indirect,
}

/// The call instruction that ends at `address`, if there is one.
pub(crate) fn call_before(elf: &Elf, address: u64) -> Option<Call> {
    let ending =
        |length| instructions(elf, address.checked_sub(length)?).next().filter(|it| it.next_ip() == address);
    let direct =
        ending(5).filter(Instruction::is_call_near).map(|call| Call::Direct(call.near_branch_target()));
    direct.or_else(|| {
        (2..=LONGEST_CALL).filter_map(ending).any(|it| it.is_call_near_indirect()).then_some(Call::Indirect)
    })
}

/// Whether the code at `address` is the stub to which signal handlers return.
pub(crate) fn is_signal_return(elf: &Elf, address: u64) -> bool {
    let mut code = instructions(elf, address);
    let number = |it: Instruction| {
        it.mnemonic() == Mnemonic::Mov && it.try_immediate(1).is_ok_and(|n| n == RT_SIGRETURN)
    };
    code.next().is_some_and(number) && code.next().is_some_and(|it| it.code() == Code::Syscall)
}

/// The slot through which the code in `range` first jumps, as a PLT entry does.
pub(crate) fn jump_slot(elf: &Elf, range: Range<u64>) -> Option<u64> {
    let mut code = instructions(elf, range.start).take_while(|it| it.ip() < range.end);
    code.find(is_slot_jump).map(|jump| jump.ip_rel_memory_address())
}

fn is_slot_jump(instruction: &Instruction) -> bool {
    instruction.is_jmp_near_indirect() && instruction.is_ip_rel_memory_operand()
}

/// Where the function at `address` goes, if it is nothing but a jump.
pub(crate) fn forwards_to(elf: &Elf, address: u64) -> Option<u64> {
    let first = instructions(elf, address).find(|it| it.code() != Code::Endbr64)?;
    first.is_jmp_short_or_near().then(|| first.near_branch_target())
}

/// The addresses outside `range` that its code calls or jumps to, and the slots that it calls through.
pub(crate) fn targets(elf: &Elf, range: Range<u64>) -> Vec<u64> {
    let code = instructions(elf, range.start).take_while(|it| it.ip() < range.end);
    let target = |it: Instruction| match it.op0_kind() {
        OpKind::NearBranch64 => Some(it.near_branch_target()),
        _ if it.is_call_near_indirect() || it.is_jmp_near_indirect() => {
            it.is_ip_rel_memory_operand().then(|| it.ip_rel_memory_address())
        }
        _ => None,
    };
    let mut targets: Vec<_> = code.filter_map(target).filter(|target| !range.contains(target)).collect();
    targets.sort_unstable();
    targets.dedup();
    targets
}

/// An address, as an offset from the value that a register had where the analysis began.
type Symbolic = Option<(Register, i64)>;

/// The effect of the instructions so far on the stack.
#[derive(Clone)]
struct Machine {
    sp: Symbolic,
    bp: Symbolic,
    /// The slot from which each register was last popped.
    popped: Vec<(Register, Symbolic)>,
    /// The stack pointer at the last call.
    called_at: Symbolic,
}

fn plus(value: Symbolic, offset: i64) -> Symbolic {
    value.map(|(base, at)| (base, at.wrapping_add(offset)))
}

impl Machine {
    fn new() -> Self {
        Self {
            sp: Some((Register::RSP, 0)),
            bp: Some((Register::RBP, 0)),
            popped: Vec::new(),
            called_at: None,
        }
    }

    fn value(&self, register: Reg) -> Symbolic {
        match register {
            Reg::RSP => self.sp,
            Reg::RBP => self.bp,
            _ => None,
        }
    }

    fn assign(&mut self, register: Reg, value: Symbolic) {
        match register.full_register() {
            Reg::RSP => self.sp = value,
            Reg::RBP => self.bp = value,
            _ => {}
        }
    }

    fn pop(&mut self, register: Reg) {
        let saved = [
            (Reg::RBX, Register::RBX),
            (Reg::RBP, Register::RBP),
            (Reg::R12, Register::R12),
            (Reg::R13, Register::R13),
            (Reg::R14, Register::R14),
            (Reg::R15, Register::R15),
        ];
        self.popped
            .extend(saved.iter().filter(|(name, _)| *name == register).map(|&(_, number)| (number, self.sp)));
        self.sp = plus(self.sp, 8);
        self.assign(register, None);
    }

    fn execute(&mut self, it: &Instruction) {
        let target = it.op0_register();
        let immediate = it.try_immediate(1).ok().map(u64::cast_signed);
        match it.mnemonic() {
            Mnemonic::Push | Mnemonic::Pushfq => self.sp = plus(self.sp, -8),
            Mnemonic::Pop | Mnemonic::Popfq => self.pop(target),
            Mnemonic::Leave => {
                self.sp = self.bp;
                self.pop(Reg::RBP);
            }
            Mnemonic::Add => self.assign(target, immediate.and_then(|n| plus(self.value(target), n))),
            Mnemonic::Sub => {
                self.assign(target, immediate.and_then(|n| plus(self.value(target), n.wrapping_neg())))
            }
            Mnemonic::Mov => self.assign(target, self.value(it.op1_register())),
            Mnemonic::Lea if it.memory_index() == Reg::None => {
                self.assign(
                    target,
                    plus(self.value(it.memory_base()), it.memory_displacement64().cast_signed()),
                );
            }
            Mnemonic::Call => self.called_at = self.sp,
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Jmp => {}
            _ => self.assign(target, None),
        }
    }

    /// The rule for the place where the analysis began, given that the function returns here.
    fn rule(&self) -> Option<Rule> {
        let (base, cfa) = plus(self.sp, 8)?;
        let slot = |&(register, slot): &(Register, Symbolic)| {
            slot.filter(|&(from, _)| from == base)
                .map(|(_, at)| (register, Saved::AtCfa(at.wrapping_sub(cfa))))
        };
        let saved = self.popped.iter().filter_map(slot).chain([(Register::RIP, Saved::AtCfa(-8))]);
        Some(Rule { cfa: Cfa::Offset(base, cfa), saved: saved.collect(), interrupted: false })
    }
}

/// A rule for code with no unwind data, and whether it is doubtful.
///
/// It follows the code from `pc` to a return, by the path that crosses the fewest calls, and adds up what
/// happens to the stack on the way. A call that never returns leads that path into the next function,
/// whose return then comes at the very depth of the call; such a result is the doubtful last resort.
pub(crate) fn rule_from_epilogue(text: &impl Text, pc: u64, after_call: bool) -> Option<(Rule, bool)> {
    let start = Machine::new();
    let mut paths = VecDeque::from([(pc, Machine { called_at: start.sp.filter(|_| after_call), ..start })]);
    let (mut seen, mut doubtful) = (FxHashSet::default(), None);
    while let Some((address, mut machine)) = paths.pop_front() {
        for it in instructions(text, address) {
            if !seen.insert(it.ip()) || seen.len() > SEARCH_LIMIT {
                break;
            }
            machine.execute(&it);
            if it.flow_control() == FlowControl::Return || is_slot_jump(&it) {
                match machine.rule() {
                    Some(rule) if machine.called_at != machine.sp => return Some((rule, false)),
                    rule => doubtful = doubtful.or(rule),
                }
                break;
            }
            match it.flow_control() {
                FlowControl::ConditionalBranch => {
                    paths.push_front((it.near_branch_target(), machine.clone()))
                }
                FlowControl::UnconditionalBranch => {
                    paths.push_front((it.near_branch_target(), machine));
                    break;
                }
                _ if it.mnemonic() == Mnemonic::Call => {
                    paths.push_back((it.next_ip(), machine));
                    break;
                }
                FlowControl::IndirectBranch | FlowControl::Exception | FlowControl::Interrupt => break,
                _ if it.code() == Code::Hlt => break,
                _ => {}
            }
        }
    }
    doubtful.map(|rule| (rule, true))
}

/// Whether the code at the start of `range` points `rbp` at its frame.
pub(crate) fn sets_frame_pointer(text: &impl Text, range: Range<u64>) -> bool {
    const PROLOGUE_INSTRUCTIONS: usize = 32;
    let mut prologue =
        instructions(text, range.start).take_while(|it| it.ip() < range.end).take(PROLOGUE_INSTRUCTIONS);
    prologue.any(|it| {
        it.mnemonic() == Mnemonic::Mov && (it.op0_register(), it.op1_register()) == (Reg::RBP, Reg::RSP)
    })
}

/// How far above the stack pointer a function keeps its frame pointer.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FrameSize {
    /// What the prologue reserves.
    pub bytes: u64,
    /// Nothing else in the function moves the stack pointer by an unknown amount.
    pub fixed: bool,
}

/// Reads the prologue of the function that occupies `range`.
pub(crate) fn frame_size(elf: &Elf, range: Range<u64>) -> FrameSize {
    let (mut machine, mut size) = (Machine::new(), None);
    let mut fixed = true;
    for it in instructions(elf, range.start).take_while(|it| it.ip() < range.end) {
        let framed = matches!(machine.bp, Some((Register::RSP, _)));
        if size.is_none() && framed && it.flow_control() != FlowControl::Next {
            size =
                Some(machine.bp.zip(machine.sp).map_or(0, |((_, bp), (_, sp))| bp.saturating_sub(sp).max(0)));
        }
        let resizes = matches!(it.mnemonic(), Mnemonic::And | Mnemonic::Sub | Mnemonic::Mov)
            && it.op0_register() == Reg::RSP;
        fixed &= !resizes
            || it.op1_register() == Reg::RBP
            || (it.mnemonic() == Mnemonic::Sub && it.try_immediate(1).is_ok());
        if size.is_none() && (fixed || !resizes) {
            machine.execute(&it);
        }
    }
    FrameSize { bytes: size.unwrap_or(0).cast_unsigned(), fixed: fixed && size.is_some() }
}
