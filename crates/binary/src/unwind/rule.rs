//! How to get from one frame's registers to its caller's.

use std::borrow::Cow;

use gimli::{EvaluationResult, Location, Value};

use super::Memory;
use crate::arch::{Register, Registers};
use crate::slice;

/// Where `ucontext_t` keeps the general registers.
const SIGNAL_REGISTERS_OFFSET: i64 = 40;
const MAX_EXPRESSION_STEPS: u32 = 200;

/// How to compute the canonical frame address: the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cfa {
    Offset(Register, i64),
    Expression(&'static [u8]),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Saved {
    Lost,
    AtCfa(i64),
    CfaPlus(i64),
    In(Register),
    At(&'static [u8]),
    Computed(&'static [u8]),
}

/// One row of an unwind table. Callee-saved registers that it does not list keep their values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    pub cfa: Cfa,
    pub saved: Cow<'static, [(Register, Saved)]>,
    /// The caller was interrupted by a signal, so its address is an instruction and not a return address.
    pub interrupted: bool,
}

/// The return address and the caller's frame pointer, where a call and `push rbp` put them.
static LINKS: [(Register, Saved); 2] =
    [(Register::RBP, Saved::AtCfa(-16)), (Register::RIP, Saved::AtCfa(-8))];

/// The way from a place to its caller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Exit {
    /// A rule from an unwind table.
    Table(Rule),
    /// A rule that was worked out, whose result is to be checked.
    Inferred(Rule),
    /// A rule that leads to another stack, or to nothing.
    OtherStack(Rule),
    /// The frame pointer; but the innermost function may have no frame of its own.
    FramePointer,
    /// A frame of HotSpot's interpreter.
    Interpreter,
    /// There is no caller.
    Root,
    /// There is no caller if the frames below lie outside this library and the rule finds none.
    RootUnless(Option<Rule>),
    /// There is no rule.
    Unknown,
}

/// Why a rule could not be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Needs(Register),
    Unreadable,
    Malformed,
}

impl Rule {
    /// For a function that keeps the caller's frame pointer and the return address at `rbp`.
    pub const fn frame_pointer() -> Self {
        Self { cfa: Cfa::Offset(Register::RBP, 16), saved: Cow::Borrowed(&LINKS), interrupted: false }
    }

    /// For a frame of this many bytes that ends with the same two.
    pub const fn sized(bytes: i64) -> Self {
        Self { cfa: Cfa::Offset(Register::RSP, bytes), saved: Cow::Borrowed(&LINKS), interrupted: false }
    }

    /// For a function that has pushed nothing.
    pub const fn frameless() -> Self {
        Self {
            cfa: Cfa::Offset(Register::RSP, 8),
            saved: Cow::Borrowed(LINKS.split_at(1).1),
            interrupted: false,
        }
    }

    /// For HotSpot's interpreter, which extends its caller's frame and notes where that ended before.
    pub const fn interpreter() -> Self {
        static SAVED: [(Register, Saved); 3] = [LINKS[0], LINKS[1], (Register::RSP, Saved::AtCfa(-24))];
        Self { cfa: Cfa::Offset(Register::RBP, 16), saved: Cow::Borrowed(&SAVED), interrupted: false }
    }

    /// For the stub to which a signal handler returns, with the kernel's `ucontext_t` on top of the stack.
    pub fn signal_frame() -> Self {
        let slots = (0..).step_by(8).map(Saved::AtCfa);
        let saved = Register::SIGNAL_ORDER.into_iter().zip(slots).collect();
        Self { cfa: Cfa::Offset(Register::RSP, SIGNAL_REGISTERS_OFFSET), saved, interrupted: true }
    }

    /// Turns a frame's registers into its caller's. If it [needs](Fault::Needs) one, it leaves them alone.
    #[inline]
    pub fn apply(&self, frame: &mut Registers, memory: &mut impl Memory) -> Result<(), Fault> {
        let cfa = match self.cfa {
            Cfa::Offset(base, offset) => {
                frame.get(base).ok_or(Fault::Needs(base))?.wrapping_add_signed(offset)
            }
            Cfa::Expression(code) => evaluate(code, None, frame, memory)?,
        };
        // A copy would take longer than all the rest, and few rules need one.
        let reads_registers =
            |(_, saved): &(_, _)| matches!(saved, Saved::In(_) | Saved::At(_) | Saved::Computed(_));
        let (sp, before) = (frame.sp(), self.saved.iter().any(reads_registers).then(|| Box::new(*frame)));
        frame.keep_preserved();
        frame.set(Register::RSP, Some(cfa));
        for &(register, saved) in self.saved.iter() {
            let mut computed = |code| evaluate(code, Some(cfa), before.as_ref()?, memory).ok();
            let value = match saved {
                Saved::Lost => None,
                // Compilers do not update the table as an epilogue pops: the register is already restored.
                Saved::AtCfa(offset)
                    if (cfa.wrapping_add_signed(offset).wrapping_add(1)..cfa).contains(&sp) =>
                {
                    continue;
                }
                Saved::AtCfa(offset) => memory.word(cfa.wrapping_add_signed(offset)),
                Saved::CfaPlus(offset) => Some(cfa.wrapping_add_signed(offset)),
                Saved::In(other) => before.as_ref().and_then(|before| before.get(other)),
                Saved::At(code) => computed(code).and_then(|at| memory.word(at)),
                Saved::Computed(code) => computed(code),
            };
            frame.set(register, value);
        }
        frame.get(Register::RIP).and(frame.get(Register::RSP)).map(drop).ok_or(Fault::Unreadable)
    }
}

fn evaluate(
    code: &'static [u8],
    cfa: Option<u64>,
    frame: &Registers,
    memory: &mut impl Memory,
) -> Result<u64, Fault> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Expression(slice(code)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut progress = evaluation.evaluate();
    loop {
        progress = match progress.map_err(|_| Fault::Malformed)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.word(address).ok_or(Fault::Unreadable)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let register = Register::from_dwarf(register).ok_or(Fault::Malformed)?;
                evaluation
                    .resume_with_register(Value::Generic(frame.get(register).ok_or(Fault::Needs(register))?))
            }
            _ => return Err(Fault::Malformed),
        };
    }
    match evaluation.as_result().first().map(|piece| &piece.location) {
        Some(&Location::Address { address }) => Ok(address),
        _ => Err(Fault::Malformed),
    }
}
