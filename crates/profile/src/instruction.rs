//! A decoded instruction of a [`Code`](crate::Code), in terms that hold for any architecture.

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// The address of its first byte.
    pub address: u64,
    /// How many bytes it has.
    pub length: usize,
    /// Its name, after any prefixes.
    pub mnemonic: String,
    /// Its operands.
    pub operands: String,
    /// What runs after it.
    pub flow: Flow,
    /// Where it calls or jumps, if the instruction itself says so.
    pub target: Option<u64>,
    /// The address that it reads, writes or takes relative to its own, such as a slot that it calls through.
    pub reference: Option<u64>,
    /// Why it may take long, if its kind is known to.
    pub delay: Option<Delay>,
}

/// What runs after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// The next instruction.
    Next,
    /// A function, then the next instruction.
    Call,
    /// Either its target or the next instruction.
    Branch,
    /// Its target.
    Jump,
    /// Nothing in this function: it returns or traps.
    Stop,
}

/// A kind of instruction that can keep the processor waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    /// It reads memory.
    Load,
    /// It divides or takes a root.
    Division,
    /// It locks memory, orders accesses or pauses.
    Synchronization,
    /// It enters the kernel.
    SystemCall,
}

impl Delay {
    /// What a listing calls such an instruction.
    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Division => "division",
            Self::Synchronization => "synchronization",
            Self::SystemCall => "system call",
        }
    }
}
