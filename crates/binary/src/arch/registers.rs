//! The general registers, under their DWARF numbers.

/// A register, by its number in the x86-64 psABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(u8);

#[allow(missing_docs, reason = "the names are the processor's")]
impl Register {
    pub const RAX: Self = Self(0);
    pub const RDX: Self = Self(1);
    pub const RCX: Self = Self(2);
    pub const RBX: Self = Self(3);
    pub const RSI: Self = Self(4);
    pub const RDI: Self = Self(5);
    pub const RBP: Self = Self(6);
    pub const RSP: Self = Self(7);
    pub const R8: Self = Self(8);
    pub const R9: Self = Self(9);
    pub const R10: Self = Self(10);
    pub const R11: Self = Self(11);
    pub const R12: Self = Self(12);
    pub const R13: Self = Self(13);
    pub const R14: Self = Self(14);
    pub const R15: Self = Self(15);
    pub const RIP: Self = Self(16);

    /// The order in which the kernel stores them in a signal's `ucontext_t`.
    pub const SIGNAL_ORDER: [Self; COUNT] = {
        use Register as R;
        [
            R::R8,
            R::R9,
            R::R10,
            R::R11,
            R::R12,
            R::R13,
            R::R14,
            R::R15,
            R::RDI,
            R::RSI,
            R::RBP,
            R::RBX,
            R::RDX,
            R::RAX,
            R::RCX,
            R::RSP,
            R::RIP,
        ]
    };

    pub(crate) fn from_dwarf(register: gimli::Register) -> Option<Self> {
        (usize::from(register.0) < COUNT).then_some(Self(register.0 as u8))
    }

    const fn bit(self) -> u32 {
        1 << self.0
    }
}

const COUNT: usize = 17;
const CALLEE_SAVED: u32 = Register::RBX.bit()
    | Register::RBP.bit()
    | Register::R12.bit()
    | Register::R13.bit()
    | Register::R14.bit()
    | Register::R15.bit();

/// The registers of one frame. The instruction and stack pointers are always known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    values: [u64; COUNT],
    known: u32,
}

impl Registers {
    /// A frame of which only the instruction and stack pointers are known.
    pub fn new(pc: u64, sp: u64) -> Self {
        [(Register::RIP, pc), (Register::RSP, sp)].into_iter().collect()
    }

    /// The instruction pointer.
    pub fn pc(&self) -> u64 {
        self.values[usize::from(Register::RIP.0)]
    }

    /// The stack pointer.
    pub fn sp(&self) -> u64 {
        self.values[usize::from(Register::RSP.0)]
    }

    /// A register's value, if it is known.
    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        (self.known & register.bit() != 0).then(|| self.values[usize::from(register.0)])
    }

    /// Sets a register, or forgets it.
    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = if value.is_some() { self.known | register.bit() } else { self.known & !register.bit() };
    }

    /// Whether the thread is in a system call or just back from one, which leaves the address in `rcx`.
    pub fn in_system_call(&self) -> bool {
        self.get(Register::RCX) == Some(self.pc())
    }

    /// Forgets the registers that a call does not preserve.
    pub(crate) fn keep_preserved(&mut self) {
        self.known &= CALLEE_SAVED;
    }
}

impl FromIterator<(Register, u64)> for Registers {
    fn from_iter<I: IntoIterator<Item = (Register, u64)>>(values: I) -> Self {
        let mut registers = Self::default();
        values.into_iter().for_each(|(register, value)| registers.set(register, Some(value)));
        registers
    }
}
