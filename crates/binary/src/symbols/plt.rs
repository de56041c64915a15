//! Names the stubs and slots through which a binary calls other libraries.

use std::cell::OnceCell;
use std::ops::Range;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use rustc_hash::FxHashMap;

use super::demangle::demangle;
use crate::Binary;
use crate::arch::flow;
use crate::elf::Elf;

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const STUB_BYTES: u64 = 16;
/// The stubs that need no lazy binding can be half the size.
const SHORT_STUB_BYTES: u64 = 8;

pub(crate) fn stub_sections(elf: &Elf) -> Vec<Range<u64>> {
    SECTIONS.iter().filter_map(|name| elf.section_range(name)).collect()
}

/// The addresses of the stub around `address`.
pub(super) fn stub(binary: &Binary, address: u64) -> Option<Range<u64>> {
    let section = binary.stub_sections.iter().find(|range| range.contains(&address))?;
    let around = |size: u64| {
        let start = address - (address - section.start) % size;
        start..start + size
    };
    let (short, long) = (around(SHORT_STUB_BYTES), around(STUB_BYTES));
    let jumps = |start: u64| flow::jump_slot(&binary.elf, start..start + 1).is_some();
    Some(if jumps(section.start) && (jumps(section.start + SHORT_STUB_BYTES) || short.end >= section.end) {
        short
    } else {
        long
    })
}

pub(crate) fn is_stub(binary: &Binary, address: u64) -> bool {
    stub(binary, address).is_some()
}

/// The slot through which the stub around `address` jumps.
pub(super) fn slot(binary: &Binary, address: u64) -> Option<u64> {
    flow::jump_slot(&binary.elf, stub(binary, address)?)
}

/// What the dynamic loader puts into a slot.
#[derive(Clone, Copy)]
enum Content {
    Import(&'static [u8]),
    Address(u64),
}

/// The slots of the global offset table.
#[derive(Default)]
pub(super) struct Slots(OnceCell<FxHashMap<u64, Content>>);

impl Slots {
    /// The name of the function in a slot.
    pub fn name(&self, binary: &Binary, slot: u64) -> Option<String> {
        let name = match *self.0.get_or_init(|| read_slots(binary)).get(&slot)? {
            Content::Import(name) => name,
            Content::Address(address) => binary.symbols().find(binary, address)?.name?,
        };
        Some(demangle(name))
    }
}

fn read_slots(binary: &Binary) -> FxHashMap<u64, Content> {
    let (object, tables) =
        (&binary.elf.object, [".got", ".got.plt"].map(|name| binary.elf.section_range(name)));
    let relocations = object.dynamic_relocations().into_iter().flatten();
    let in_tables = relocations.filter(|(slot, _)| tables.iter().flatten().any(|table| table.contains(slot)));
    let content = |(slot, relocation): (u64, object::Relocation)| match relocation.target() {
        RelocationTarget::Symbol(index) => {
            let name = object.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name_bytes().ok()?;
            Some((slot, Content::Import(name)))
        }
        _ => Some((slot, Content::Address(relocation.addend().cast_unsigned()))),
    };
    in_tables.filter_map(content).collect()
}
