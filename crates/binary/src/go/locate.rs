//! Finds Go's function table by way of the module's descriptor, whose first word points to it.
//!
//! Neither has a name in a stripped binary, and a C linker may have merged their sections into others.

use object::Object;
use rustc_hash::FxHashMap;

use super::{MAGIC_1_18, MAGIC_1_20, u32_at, word};
use crate::elf::Elf;

/// Positions of words in the descriptor.
pub(super) const TEXT: usize = 22;
pub(super) const DATA_1_18: usize = 38;
pub(super) const DATA_1_20: usize = 40;
const NAMES: usize = 1;
/// The position in the table's header of the offset of those same names.
const NAMES_OFFSET: usize = 4;

/// The table, and a function that gives the words of the descriptor.
pub(super) fn find(elf: &Elf) -> Option<(&'static [u8], impl Fn(usize) -> Option<u64>)> {
    elf.has_section(".go.buildinfo").then_some(())?;
    // In a position-independent program the pointers are filled in only at load time.
    let relocations = elf.object.dynamic_relocations().into_iter().flatten();
    let relocated: FxHashMap<_, _> =
        relocations.map(|(at, relocation)| (at, relocation.addend().cast_unsigned())).collect();
    let pointer = move |at: u64| relocated.get(&at).copied().or_else(|| word(elf.bytes_from(at), 0));
    let sections = [".go.module", ".noptrdata"].into_iter().filter_map(|name| elf.section_range(name));
    let (module, table) = sections
        .flat_map(|range| range.step_by(8).map_while(|at| Some((at, pointer(at)?))))
        .find(|&(at, table)| {
            let header = elf.bytes_from(table);
            matches!(u32_at(header, 0), Some(MAGIC_1_18 | MAGIC_1_20))
                && pointer(at + 8 * NAMES as u64)
                    == word(header, NAMES_OFFSET).map(|offset| table.wrapping_add(offset))
        })?;
    Some((elf.bytes_from(table), move |index| pointer(module + 8 * index as u64)))
}
