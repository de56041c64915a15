//! What the guest learns of the processor: all but the extensions that cannot be translated.

use std::arch::x86_64::__cpuid_count;

use iced_x86::Register::{self, RAX, RBX, RCX, RDX};

use crate::thread::Cpu;

const EXTENDED_FEATURES: u32 = 7;
/// The subleaf of the extended features, the register and the bit.
const HIDDEN: [(u32, Register, u32); 6] = [
    (0, RBX, 4),  // HLE, and
    (0, RBX, 11), // RTM: an aborted transaction would jump unseen.
    (0, RCX, 7),  // Shadow stacks: the processor never sees the guest's calls.
    (1, RAX, 31), // MOVRS,
    (1, RDX, 19), // AVX10, and
    (1, RDX, 21), // APX: the decoder does not know them.
];

/// Carries out the guest's `cpuid`.
pub fn answer(cpu: &mut Cpu) {
    let (leaf, subleaf) = (cpu[RAX] as u32, cpu[RCX] as u32);
    let real = __cpuid_count(leaf, subleaf);
    for (register, value) in [(RAX, real.eax), (RBX, real.ebx), (RCX, real.ecx), (RDX, real.edx)] {
        cpu[register] = value.into();
    }
    for (_, register, bit) in
        HIDDEN.into_iter().filter(|hidden| (leaf, subleaf) == (EXTENDED_FEATURES, hidden.0))
    {
        cpu[register] &= !(1 << bit);
    }
}
