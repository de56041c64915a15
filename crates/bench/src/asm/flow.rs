//! What x86-64 code takes from the code before it, and leaves for the code after it.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess, Register};

/// Registers are the widest of their family: `rax` stands for `eax` too.
#[derive(Default)]
pub struct Flow {
    pub instructions: usize,
    /// The decoder does not know one of the instructions, so the rest is incomplete.
    pub undecoded: bool,
    /// Registers that are read before they are written.
    pub inputs: BTreeSet<Register>,
    pub outputs: BTreeSet<Register>,
    input_flags: u32,
    output_flags: u32,
    loads: bool,
    stores: bool,
}

fn reads(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::Write | OpAccess::NoMemAccess)
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

impl Flow {
    pub fn new(code: &[u8]) -> Self {
        let (mut flow, mut factory) = (Self::default(), InstructionInfoFactory::new());
        for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
            let info = factory.info(&instruction);
            for used in info.used_registers() {
                let register = used.register();
                // Writing the low 8 or 16 bits keeps the rest, and so depends on it.
                let merges = register.is_gpr8() || register.is_gpr16();
                if (reads(used.access()) || merges) && !flow.outputs.contains(&register.full_register()) {
                    flow.inputs.insert(register.full_register());
                }
            }
            let written = info.used_registers().iter().filter(|used| writes(used.access()));
            flow.outputs.extend(written.map(|used| used.register().full_register()));
            flow.input_flags |= instruction.rflags_read() & !flow.output_flags;
            flow.output_flags |= instruction.rflags_modified();
            flow.loads |= info.used_memory().iter().any(|used| reads(used.access()));
            flow.stores |= info.used_memory().iter().any(|used| writes(used.access()));
            flow.undecoded |= instruction.is_invalid();
            flow.instructions += 1;
        }
        flow
    }

    /// What this code may have to wait for when it follows `earlier`, in words.
    pub fn waits_for(&self, earlier: &Self) -> Vec<String> {
        let others = [
            (self.input_flags & earlier.output_flags != 0, "the flags"),
            (self.loads && earlier.stores, "memory"),
            (self.undecoded, "an instruction that dwell cannot decode"),
        ];
        let others = others.into_iter().filter(|(applies, _)| *applies).map(|(_, what)| what.to_owned());
        self.inputs.intersection(&earlier.outputs).map(|&register| name(register)).chain(others).collect()
    }
}

/// A register as the assembler spells it.
pub fn name(register: Register) -> String {
    let name = format!("{register:?}").to_lowercase();
    // The decoder's `r8l` is the assembler's `r8b`.
    if register >= Register::R8L && register <= Register::R15L { name.replace('l', "b") } else { name }
}
