//! Rules cut down to `rsp` and `rbp`, for a program that unwinds its own stack.

use dwell_profile::LocationId;
use gimli::Operation;

use super::rule::{Cfa, Exit, Rule, Saved};
use super::{AddressSpace, Host, Unwinder};
use crate::arch::Register;
use crate::slice;

/// The way to the caller's stack pointer, below which the return address lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compact {
    /// It is a register plus an offset.
    Offset {
        /// The register is `rbp`, and not `rsp`.
        from_base: bool,
        /// The offset.
        bytes: u64,
        /// How far below it the caller's `rbp` lies, or 0 if the register still holds that.
        saved_base: u64,
    },
    /// It is stored this far below `rbp`, which points to the caller's `rbp`. GCC realigns stacks so.
    Realigned(u64),
    /// All registers are in the kernel's `ucontext_t` at the stack pointer.
    Signal,
    /// There is no caller.
    Root,
    /// There is no rule, or it needs other registers.
    Unknown,
}

impl Unwinder {
    /// The place of `pc` and the way out of it, or none if nothing executable is mapped there.
    pub fn compact(
        &mut self,
        space: &mut AddressSpace,
        host: &mut dyn Host,
        pc: u64,
        returned_to: bool,
    ) -> Option<(LocationId, Compact)> {
        let location = self.locate(space, host, pc, returned_to)?;
        let compact = match &self.known[location].exit {
            Exit::Table(rule) | Exit::Inferred(rule) => rule.compact(),
            Exit::FramePointer | Exit::Interpreter => Rule::frame_pointer().compact(),
            Exit::Root | Exit::RootUnless(_) | Exit::OtherStack(_) => Some(Compact::Root),
            Exit::Unknown => None,
        };
        Some((location, compact.unwrap_or(Compact::Unknown)))
    }
}

impl Rule {
    fn compact(&self) -> Option<Compact> {
        if self.interrupted {
            return Some(Compact::Signal);
        }
        let below_cfa = |wanted| match self.saved.iter().find(|(register, _)| *register == wanted) {
            Some(&(_, Saved::AtCfa(offset @ ..0))) => offset.unsigned_abs(),
            _ => 0,
        };
        match self.cfa {
            _ if below_cfa(Register::RIP) != 8 => None,
            Cfa::Offset(base @ (Register::RSP | Register::RBP), bytes) => Some(Compact::Offset {
                from_base: base == Register::RBP,
                bytes: bytes.try_into().ok()?,
                saved_base: below_cfa(Register::RBP),
            }),
            Cfa::Offset(..) => None,
            Cfa::Expression(code) => slot_below_base(code).map(Compact::Realigned),
        }
    }
}

/// The distance, if all that an expression does is to read a word below `rbp`.
fn slot_below_base(code: &'static [u8]) -> Option<u64> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut operations = gimli::Expression(slice(code)).operations(encoding);
    match [(); 3].map(|()| operations.next().ok().flatten()) {
        [
            Some(Operation::RegisterOffset { register: gimli::X86_64::RBP, offset: offset @ ..0, .. }),
            Some(Operation::Deref { .. }),
            None,
        ] => Some(offset.unsigned_abs()),
        _ => None,
    }
}
