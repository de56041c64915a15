//! Go's own table of functions, which even a stripped binary keeps: names, lines, inlining and frame sizes.
//!
//! The layouts are those of the Go runtime's `pcHeader`, `_func`, `inlinedCall` and `moduledata`, from 1.18.

mod locate;

use std::ops::Range;

use crate::arch::Register;
use crate::elf::Elf;
use crate::unwind::rule::{Cfa, Exit, Rule, Saved};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// Flags of a function: it has no caller, or it moves to another stack.
const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;
/// Which of a function's optional tables describe inlining.
const INLINE_INDEX_TABLE: usize = 2;
const INLINE_TREE_DATA: usize = 3;
const MAX_INLINE_DEPTH: usize = 1000;

pub(crate) struct GoTable {
    /// It has the layout of Go 1.20 and later.
    modern: bool,
    text: u64,
    names: &'static [u8],
    units: &'static [u8],
    files: &'static [u8],
    programs: &'static [u8],
    /// Pairs of text offset and record offset, and after them the records.
    functions: &'static [u8],
    count: usize,
    /// What the offsets of a function's extra data count from.
    data: &'static [u8],
}

pub(crate) struct GoFunction<'t> {
    table: &'t GoTable,
    pub range: Range<u64>,
    record: &'static [u8],
}

/// One function at an address.
pub(crate) struct GoFrame {
    pub name: &'static [u8],
    pub file: Option<&'static str>,
    pub line: u32,
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_le_bytes)
}

fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}

fn text_at(bytes: &'static [u8], offset: u32) -> Option<&'static [u8]> {
    bytes.get(offset as usize..)?.split(|&byte| byte == 0).next()
}

impl GoTable {
    pub fn new(elf: &Elf) -> Option<Self> {
        let (header, module) = locate::find(elf)?;
        let part = |index| header.get(word(header, index)? as usize..);
        let modern = u32_at(header, 0)? == MAGIC_1_20;
        let (text, data) =
            (module(locate::TEXT)?, module(if modern { locate::DATA_1_20 } else { locate::DATA_1_18 })?);
        let (names, units, files, programs, functions) = (part(4)?, part(5)?, part(6)?, part(7)?, part(8)?);
        Some(Self {
            modern,
            text,
            names,
            units,
            files,
            programs,
            functions,
            count: word(header, 1)? as usize,
            data: elf.bytes_from(data),
        })
    }

    fn entries(&self) -> &'static [[u8; 8]] {
        self.functions.as_chunks().0.get(..=self.count).unwrap_or_default()
    }

    fn function(&self, index: usize) -> Option<GoFunction<'_>> {
        let field = |index: usize, offset| u32_at(self.entries().get(index)?.as_slice(), offset);
        let start = |index| Some(self.text.wrapping_add(field(index, 0)?.into()));
        let record = self.functions.get(field(index, 4)? as usize..)?;
        Some(GoFunction { table: self, range: start(index)?..start(index + 1)?, record })
    }

    pub fn find(&self, address: u64) -> Option<GoFunction<'_>> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        self.function(
            self.entries().partition_point(|entry| u32_at(entry, 0) <= Some(offset)).checked_sub(1)?,
        )
    }

    pub fn all(&self) -> impl Iterator<Item = GoFunction<'_>> {
        (0..self.count).map_while(|index| self.function(index))
    }
}

impl GoFunction<'_> {
    fn field(&self, index: usize) -> Option<u32> {
        u32_at(self.record, 4 * index)
    }

    /// The index of the word that ends the fixed fields. Go 1.20 put the start line before it.
    fn last_field(&self) -> usize {
        9 + usize::from(self.table.modern)
    }

    pub fn name(&self) -> Option<&'static [u8]> {
        text_at(self.table.names, self.field(1)?)
    }

    /// Runs one of the function's tables, which are pairs of a change in value and a number of bytes.
    fn steps(&self, program: Option<u32>) -> impl Iterator<Item = (u64, i64)> {
        let bytes = program
            .filter(|&offset| offset != 0)
            .and_then(|offset| self.table.programs.get(offset as usize..));
        let (mut reader, mut end, mut value) =
            (crate::slice(bytes.unwrap_or_default()), self.range.start, -1i64);
        std::iter::from_fn(move || {
            let mut number = || gimli::Reader::read_uleb128(&mut reader).ok();
            let change = number().filter(|&change| change != 0 || end == self.range.start)?;
            value = value.wrapping_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed());
            end = end.checked_add(number()?)?;
            Some((end, value))
        })
    }

    fn value_at(&self, program: Option<u32>, address: u64) -> Option<u32> {
        self.steps(program).find(|&(end, _)| address < end).and_then(|(_, value)| value.try_into().ok())
    }

    /// The addresses at which the line changes.
    pub fn row_starts(&self) -> Vec<u64> {
        self.steps(self.field(6)).map(|(end, _)| end).collect()
    }

    pub fn exit(&self, address: u64) -> Option<Exit> {
        let (name, flags) = (self.name()?, self.field(self.last_field())?.to_le_bytes()[1]);
        // These leave their goroutine behind for good.
        if flags & TOP_FRAME != 0
            || matches!(name, b"runtime.mcall" | b"runtime.morestack" | b"runtime.clone")
        {
            return Some(Exit::Root);
        }
        if flags & WRITES_SP != 0 {
            return Some(Exit::OtherStack(Rule::frame_pointer()));
        }
        let size = i64::from(self.value_at(self.field(4), address)?);
        let saved = [(Register::RIP, Saved::AtCfa(-8))]
            .into_iter()
            .chain((size > 0).then_some((Register::RBP, Saved::AtCfa(-16))));
        // A signal handler fakes these calls, with the interrupted instruction as the return address.
        let interrupted = matches!(name, b"runtime.asyncPreempt" | b"runtime.sigpanic");
        Some(Exit::Table(Rule {
            cfa: Cfa::Offset(Register::RSP, size + 8),
            saved: saved.collect(),
            interrupted,
        }))
    }

    /// The functions at `address`, outermost first.
    pub fn frames(&self, mut address: u64) -> Vec<GoFrame> {
        let mut frames = Vec::new();
        loop {
            let inlined = self.inlined_call(address).filter(|_| frames.len() < MAX_INLINE_DEPTH);
            let name = inlined.map(|(name, _)| name).or(self.name()).unwrap_or_default();
            frames.push(GoFrame {
                name,
                file: self.file(address),
                line: self.value_at(self.field(6), address).unwrap_or(0),
            });
            let Some((_, call)) = inlined else { break };
            address = call;
        }
        frames.reverse();
        frames
    }

    fn file(&self, address: u64) -> Option<&'static str> {
        let index = self.field(8)? as usize + self.value_at(self.field(5), address)? as usize;
        str::from_utf8(text_at(self.table.files, u32_at(self.table.units, 4 * index)?)?).ok()
    }

    /// The name of the innermost inlined function at `address`, and an address that stands for its call.
    fn inlined_call(&self, address: u64) -> Option<(&'static [u8], u64)> {
        let (first, tables) = (self.last_field() + 1, self.field(7)? as usize);
        let data_count = usize::from(self.field(self.last_field())?.to_le_bytes()[3]);
        (tables > INLINE_INDEX_TABLE && data_count > INLINE_TREE_DATA).then_some(())?;
        let index = self.value_at(self.field(first + INLINE_INDEX_TABLE), address)? as usize;
        let (size, name_offset) = if self.table.modern { (16, 4) } else { (20, 12) };
        let entry =
            self.table.data.get(self.field(first + tables + INLINE_TREE_DATA)? as usize + size * index..)?;
        let call = self.range.start + u64::from(u32_at(entry, name_offset + 4)?);
        Some((text_at(self.table.names, u32_at(entry, name_offset)?)?, call))
            .filter(|_| self.range.contains(&call))
    }
}
