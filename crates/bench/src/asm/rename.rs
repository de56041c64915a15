//! Makes copies of a sequence that do not wait for each other, by giving each its own registers.

use std::collections::BTreeMap;

use iced_x86::Register;
use regex_lite::{Captures, Regex};

use super::flow::{Flow, name};

/// Only AVX-512 can name the vector registers beyond these.
const COMMON_VECTORS: usize = 16;

/// For one copy, the register that stands in for each of the original's.
pub type Renaming = BTreeMap<Register, Register>;

/// As many renamings as there are spare registers for. The first changes nothing.
pub fn renamings(flow: &Flow, setup: &Flow) -> Vec<Renaming> {
    let used = |register: &Register| {
        [flow, setup].iter().any(|it| it.inputs.contains(register) || it.outputs.contains(register))
    };
    let movable = |it: &Register| {
        (it.is_gpr64() && *it != Register::RSP) || it.is_zmm() || it.is_mm() || (it.is_k() && it.number() > 0)
    };
    let carried: Vec<_> = flow.inputs.intersection(&flow.outputs).copied().filter(movable).collect();
    let mut spare: Vec<_> =
        Register::values().filter(|it| movable(it) && it.number() < COMMON_VECTORS && !used(it)).collect();
    let mut next = || -> Option<Renaming> {
        let renaming = carried.iter().map(|&old| {
            let place = spare.iter().position(|new| new.base() == old.base())?;
            Some((old, spare.remove(place)))
        });
        renaming.collect::<Option<Renaming>>().filter(|renaming| !renaming.is_empty())
    };
    [Renaming::new()].into_iter().chain(std::iter::from_fn(&mut next)).collect()
}

/// The text with each renamed register replaced by its stand-in of the same width.
pub fn apply(renaming: &Renaming, text: &str) -> String {
    let high_byte = |register: &Register| (Register::AH..=Register::BH).contains(register);
    let spellings: BTreeMap<_, _> = Register::values()
        .filter_map(|old| {
            let family = *renaming.get(&old.full_register())?;
            let alike = |new: &Register| new.full_register() == family && new.size() == old.size();
            let new = Register::values().filter(alike).find(|new| high_byte(new) == high_byte(&old))?;
            Some((name(old), name(new)))
        })
        .collect();
    let word = Regex::new(r"\w+").expect("the pattern is valid");
    let replace =
        |found: &Captures| spellings.get(&found[0].to_lowercase()).map_or(&found[0], |new| new).to_owned();
    word.replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_renamed_at_every_width() {
        let renaming = Renaming::from([(Register::RAX, Register::R9), (Register::ZMM0, Register::ZMM7)]);
        assert_eq!(
            apply(&renaming, "movzx EAX, al; vmovq xmm0, [rax+rbx]; add %ax, %bx"),
            "movzx r9d, r9b; vmovq xmm7, [r9+rbx]; add %r9w, %bx"
        );
    }
}
