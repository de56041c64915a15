//! ELF symbol tables, merged and sorted by address.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::plt;
use crate::arch::flow;
use crate::elf::Elf;
use crate::go::GoTable;
use crate::{Binary, debug_files};

/// How many symbols can lie inside a function and still not hide it.
const NESTED_SYMBOLS: usize = 16;

pub(crate) struct SymbolTable {
    entries: Vec<Entry>,
    /// Local functions are listed too, so a gap between symbols hides no other function.
    complete: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    size: u64,
    name: &'static [u8],
    local: bool,
}

/// The function around an address.
pub(crate) struct Symbol {
    pub range: Range<u64>,
    /// The name for the linker, unless the function is known only from the unwind tables.
    pub name: Option<&'static [u8]>,
}

impl SymbolTable {
    pub fn new(binary: &Elf, debug: &Elf, go: Option<&GoTable>) -> Self {
        let full = [debug, binary].into_iter().find(|file| file.has_section(".symtab"));
        let mini = if full.is_none() { debug_files::mini_debug_info(binary) } else { None };
        let mut entries = Vec::new();
        for (file, dynamic) in
            full.or(mini.as_ref()).map(|file| (file, false)).into_iter().chain([(binary, true)])
        {
            let symbols = if dynamic { file.object.dynamic_symbols() } else { file.object.symbols() };
            entries.extend(symbols.filter_map(|symbol| {
                // Assembly often leaves its labels without a type.
                let in_text = || {
                    file.object
                        .section_by_index(symbol.section_index()?)
                        .ok()
                        .map(|it| it.kind() == SectionKind::Text)
                };
                let is_code =
                    symbol.kind() == SymbolKind::Text || (symbol.kind() == SymbolKind::Unknown && in_text()?);
                let name = symbol
                    .name_bytes()
                    .ok()
                    .filter(|name| is_code && symbol.address() != 0 && !name.is_empty())?;
                Some(Entry { address: symbol.address(), size: symbol.size(), name, local: symbol.is_local() })
            }));
        }
        if let Some(go) = go {
            entries.retain(|entry| go.find(entry.address).is_none());
            entries.extend(go.all().filter_map(|it| {
                Some(Entry {
                    address: it.range.start,
                    size: it.range.end.checked_sub(it.range.start)?,
                    name: it.name()?,
                    local: false,
                })
            }));
        }
        // Of the aliases for one address, the public and plain one is what the programmer wrote.
        let underscores = |entry: &Entry| entry.name.iter().take_while(|&&byte| byte == b'_').count();
        let rank = |entry: &Entry| {
            (
                entry.size == 0,
                entry.local,
                underscores(entry),
                entry.name.contains(&b'@'),
                entry.name.len(),
                entry.name,
            )
        };
        entries.sort_unstable_by(|a, b| a.address.cmp(&b.address).then_with(|| rank(a).cmp(&rank(b))));
        entries.dedup_by_key(|entry| entry.address);
        Self { entries, complete: full.is_some() }
    }

    pub fn all(&self) -> impl Iterator<Item = (u64, &'static [u8])> {
        self.entries.iter().map(|entry| (entry.address, entry.name))
    }

    fn up_to(&self, address: u64) -> &[Entry] {
        &self.entries[..self.entries.partition_point(|entry| entry.address <= address)]
    }

    pub fn find(&self, binary: &Binary, address: u64) -> Option<Symbol> {
        let before = self.up_to(address);
        if let Some(entry) =
            before.iter().rev().take(NESTED_SYMBOLS).find(|entry| address - entry.address < entry.size)
        {
            return Some(Symbol {
                range: entry.address..entry.address.saturating_add(entry.size),
                name: Some(entry.name),
            });
        }
        if let Some(range) = plt::stub(binary, address) {
            return Some(Symbol { range, name: None });
        }
        if let Some(range) = binary.unwind_range(address) {
            let starting = self
                .up_to(range.start)
                .last()
                .filter(|entry| entry.address == range.start && entry.size == 0);
            // The vdso exports stubs that jump to its real functions, which it leaves unnamed.
            let forwards =
                |entry: &&Entry| flow::forwards_to(&binary.elf, entry.address) == Some(range.start);
            let forwarding = || (binary.path == "[vdso]").then(|| self.entries.iter().find(forwards))?;
            return Some(Symbol { name: starting.or_else(forwarding).map(|entry| entry.name), range });
        }
        // A label without a size reaches to the next one, but only if no name was stripped in between.
        let label = before.last().filter(|label| self.complete && label.size == 0)?;
        let end = self.entries.get(before.len()).map_or(address + 1, |next| next.address);
        Some(Symbol { range: label.address..end, name: Some(label.name) })
    }

    /// Where the stretch of code without symbols around `address` starts.
    pub fn gap_start(&self, address: u64) -> u64 {
        self.up_to(address).last().map_or(0, |entry| entry.address.saturating_add(entry.size))
    }
}
