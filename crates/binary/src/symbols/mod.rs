//! Turns addresses into functions, files and lines.
//!
//! An out-of-line function takes its name from the symbol table, which has the public alias and the whole
//! C++ name. DWARF adds the functions inlined into it, and the lines. Code that no symbol covers is named
//! after the start of its unwind-table entry.

mod demangle;
mod dwarf;
mod kernel;
mod outline;
mod plt;
mod sources;
mod table;

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use dwell_profile::{Builder, Code, Frame, Function, FunctionId, Location, ModuleId, SourceSpan, Target};
use rustc_hash::FxHashMap;

pub use kernel::KernelSymbols;
pub use outline::Routine;
pub(crate) use plt::{is_stub, stub_sections};
pub(crate) use table::SymbolTable;

use self::demangle::demangle;
use self::dwarf::{Dwarf, RawFrame};
use self::sources::Sources;
use crate::Binary;
use crate::arch::flow;

/// A longer stretch of code is no function that anyone wrote.
const MAX_FUNCTION_BYTES: u64 = 4 << 20;

/// Describes the addresses of one binary in one profile.
pub struct Symbolizer {
    binary: Arc<Binary>,
    module: ModuleId,
    /// Loaded on first use, which Go code never makes.
    dwarf: OnceCell<Option<Dwarf>>,
    slots: plt::Slots,
    sources: Sources,
    /// By the address of the out-of-line function or 0, and the identity of the DWARF entry or 0.
    functions: FxHashMap<(u64, dwarf::EntryKey), FunctionId>,
}

impl Symbolizer {
    /// Adds the binary's module to the profile.
    pub fn new(binary: Arc<Binary>, builder: &mut Builder) -> Self {
        let (slots, sources, functions) = Default::default();
        Self {
            module: builder.module(binary.module()),
            dwarf: OnceCell::new(),
            binary,
            slots,
            sources,
            functions,
        }
    }

    /// The addresses of the out-of-line function around `address`, where its end is known.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        self.binary.symbols().find(&self.binary, address).map(|symbol| symbol.range)
    }

    /// Every function in the symbol table, as its address and demangled name.
    pub fn functions(&self) -> impl Iterator<Item = (u64, String)> {
        self.binary.symbols().all().map(|(address, name)| (address, demangle(name)))
    }

    /// Describes an address.
    pub fn location(&mut self, address: u64, builder: &mut Builder) -> Location {
        Location { module: Some(self.module), address, frames: self.frames(address, builder) }
    }

    /// The instructions of the function around `address`, with their lines and the names of their targets.
    pub fn code(&mut self, address: u64, builder: &mut Builder) -> Option<Code> {
        let range = self.extent(address).filter(|range| range.end - range.start <= MAX_FUNCTION_BYTES)?;
        let bytes =
            self.binary.elf.bytes_from(range.start).get(..(range.end - range.start) as usize)?.to_vec();
        let mut starts = match self.binary.go().and_then(|go| go.find(address)) {
            Some(function) => function.row_starts(),
            None => self.dwarf().map(|dwarf| dwarf.row_starts(range.clone())).unwrap_or_default(),
        };
        starts.retain(|start| range.contains(start));
        starts.extend([range.start, range.end]);
        starts.sort_unstable();
        starts.dedup();
        let mut spans = Vec::<SourceSpan>::new();
        for pair in starts.windows(2) {
            let (length, frames) = ((pair[1] - pair[0]) as u32, self.frames(pair[0], builder));
            match spans.last_mut() {
                Some(last) if last.frames == frames => last.length += length,
                _ => spans.push(SourceSpan { length, frames }),
            }
        }
        let named = |address| Some(Target { address, name: self.target_name(address)? });
        let targets = flow::targets(&self.binary.elf, range.clone()).into_iter().filter_map(named).collect();
        Some(Code { module: self.module, start: range.start, bytes, spans, targets })
    }

    fn dwarf(&self) -> Option<Dwarf> {
        *self.dwarf.get_or_init(|| Dwarf::load(&self.binary))
    }

    fn target_name(&self, address: u64) -> Option<String> {
        let code = || self.extent(address).map(|_| self.outer_name(address, None));
        code().or_else(|| self.slots.name(&self.binary, address))
    }

    /// The name of the out-of-line function. `described` is what DWARF calls it.
    fn outer_name(&self, address: u64, described: Option<&[u8]>) -> String {
        let symbol = self.binary.symbols().find(&self.binary, address);
        let stub = || Some(self.slots.name(&self.binary, plt::slot(&self.binary, address)?)? + "@plt");
        let name = symbol.as_ref().and_then(|symbol| symbol.name).or(described).map(demangle).or_else(stub);
        name.unwrap_or_else(|| {
            let start =
                symbol.map_or_else(|| self.binary.symbols().gap_start(address), |symbol| symbol.range.start);
            format!("{}+{start:#x}", self.binary.name())
        })
    }

    fn frames(&mut self, address: u64, builder: &mut Builder) -> Vec<Frame> {
        let mut raw = match self.binary.go().and_then(|go| go.find(address)) {
            Some(function) => function.frames(address).into_iter().map(RawFrame::from).collect(),
            None => self.dwarf().map(|dwarf| dwarf.frames(&self.binary, address)).unwrap_or_default(),
        };
        if raw.is_empty() {
            raw.push(RawFrame::default());
        }
        // gcc splits a function and inlines the rest back into it, with a call on the line of its definition.
        if matches!(&raw[..], [outer, inner, ..] if outer.name == inner.name && outer.line > 0 && outer.line == inner.declaration().1)
        {
            raw.remove(0);
        }
        let start = self.extent(address).map_or(address, |range| range.start);
        let mut frames = Vec::with_capacity(raw.len());
        for frame in raw {
            let file = frame.file.map(|path| self.sources.file(path, &self.binary, builder));
            let key = (if frames.is_empty() { start } else { 0 }, frame.entry_key());
            let function = self.functions.get(&key).copied().unwrap_or_else(|| {
                let name = match frame.name {
                    Some(name) if !frames.is_empty() => demangle(name),
                    name => self.outer_name(address, name),
                };
                let (path, line) = frame.declaration();
                let declared = path.map(|path| self.sources.file(&path, &self.binary, builder));
                builder.function(Function { name, module: Some(self.module), file: declared, line })
            });
            self.functions.insert(key, function);
            frames.push(Frame { function, file, line: frame.line });
        }
        frames
    }
}
