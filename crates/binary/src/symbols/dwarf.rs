//! Inlined functions and lines, from DWARF in the binary, a debug file, `.dwo` files or a `.dwp` package.

use std::cell::OnceCell;
use std::convert::Infallible;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{AttributeValue, DwarfPackage, SectionId, UnitOffset, UnitRef};

use crate::debug_files::path_of;
use crate::elf::Elf;
use crate::go::GoFrame;
use crate::{Binary, Slice, slice};

/// An inlined copy leads to its abstract function, and that to a declaration.
const MAX_REFERENCES: usize = 4;

/// Identifies a DWARF entry within one binary.
pub(super) type EntryKey = (usize, usize);

/// It lives as long as the process, like the sections that it points into.
#[derive(Clone, Copy)]
pub(super) struct Dwarf(&'static Loaded);

struct Loaded {
    context: Context<Slice>,
    package: OnceCell<Option<DwarfPackage<Slice>>>,
}

/// One function at an address, as DWARF describes it.
#[derive(Default)]
pub(super) struct RawFrame {
    pub name: Option<&'static [u8]>,
    pub file: Option<&'static str>,
    pub line: u32,
    entry: Option<(UnitRef<'static, Slice>, UnitOffset)>,
}

/// Sections about variables, types and macros are large, often compressed, and of no use here.
fn is_needed(id: SectionId) -> bool {
    use SectionId::*;
    !matches!(
        id,
        DebugLoc | DebugLocLists | DebugTypes | DebugMacro | DebugMacinfo | DebugNames | DebugTuIndex
    )
}

fn section(file: &Elf, id: SectionId, split: bool) -> Slice {
    let name = if split { id.dwo_name() } else { Some(id.name()) };
    // A package checks every section against its index, so it gets them all.
    slice(name.filter(|_| split || is_needed(id)).map_or(&[], |name| file.section(name)))
}

fn sections(file: &Elf, split: bool) -> gimli::Dwarf<Slice> {
    let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(section(file, id, split)));
    dwarf
}

impl Dwarf {
    pub fn load(binary: &Binary) -> Option<Self> {
        let (path, file) = binary.debug_file();
        if !binary.has_debug_data() {
            return None;
        }
        let mut dwarf = sections(file, false);
        if let Some(shared) = binary.search.shared_file(file, path) {
            dwarf.set_sup(sections(&shared, false));
        }
        let context = Context::from_dwarf(dwarf).ok()?;
        Some(Self(Box::leak(Box::new(Loaded { context, package: OnceCell::new() }))))
    }

    /// The functions at `address`, outermost first.
    pub fn frames(self, binary: &Binary, address: u64) -> Vec<RawFrame> {
        let Ok(mut found) = self.finish(binary, self.0.context.find_frames(address)) else {
            return Vec::new();
        };
        let unit = self.finish(binary, self.0.context.find_dwarf_and_unit(address));
        let mut frames = Vec::new();
        while let Ok(Some(frame)) = found.next() {
            frames.push(RawFrame {
                name: frame.function.map(|function| function.name.slice()),
                file: frame.location.as_ref().and_then(|location| location.file),
                line: frame.location.and_then(|location| location.line).unwrap_or(0),
                entry: unit.zip(frame.dw_die_offset),
            });
        }
        frames.reverse();
        frames
    }

    /// The addresses at which the line table starts a new row.
    pub fn row_starts(self, range: Range<u64>) -> Vec<u64> {
        let rows = self.0.context.find_location_range(range.start, range.end);
        rows.into_iter().flatten().map(|(address, _, _)| address).collect()
    }

    /// Completes a lookup, loading the split units that it asks for.
    fn finish<L: LookupContinuation<Buf = Slice>>(
        self,
        binary: &Binary,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(binary, &load).map(Arc::new));
                }
            }
        }
    }

    fn split_unit(self, binary: &Binary, load: &SplitDwarfLoad<Slice>) -> Option<gimli::Dwarf<Slice>> {
        let path = Path::new(&binary.path);
        let package = self.0.package.get_or_init(|| {
            let name = PathBuf::from(path.file_name()?).with_added_extension("dwp");
            let file = binary.search.beside(path, &name).iter().find_map(|path| Elf::open(path).ok())?;
            DwarfPackage::load(|id| Ok::<_, gimli::Error>(section(&file, id, true)), slice(&[])).ok()
        });
        if let Some(Ok(Some(unit))) =
            package.as_ref().map(|package| package.find_cu(load.dwo_id, &load.parent))
        {
            return Some(unit);
        }
        let name = path_of(load.path?.slice());
        let built_at = path_of(load.comp_dir.map_or(&[], |folder| folder.slice())).join(name);
        let paths =
            binary.search.views_of(&built_at).chain(binary.search.beside(path, name.file_name()?.as_ref()));
        paths.filter_map(|path| Elf::open(&path).ok()).find_map(|file| {
            let mut dwarf = sections(&file, true);
            dwarf.make_dwo(&load.parent);
            let id = dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id;
            (id == Some(load.dwo_id)).then_some(dwarf)
        })
    }
}

impl From<GoFrame> for RawFrame {
    fn from(frame: GoFrame) -> Self {
        Self { name: Some(frame.name), file: frame.file, line: frame.line, entry: None }
    }
}

impl RawFrame {
    pub fn entry_key(&self) -> EntryKey {
        self.entry.map_or((self.name.map_or(0, |name| name.as_ptr().addr()), 0), |(unit, offset)| {
            (std::ptr::from_ref(unit.unit).addr(), offset.0)
        })
    }

    /// The file and line that define the function. They tell apart functions that share a name.
    pub fn declaration(&self) -> (Option<String>, u32) {
        let Some((unit, start)) = self.entry else { return (None, 0) };
        let chain = std::iter::successors(unit.entry(start).ok(), |entry| {
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(offset) => unit.entry(offset).ok(),
                _ => None,
            }
        });
        let chain: Vec<_> = chain.take(MAX_REFERENCES).collect();
        let attribute = |name| chain.iter().find_map(|entry| entry.attr_value(name));
        let file = match attribute(gimli::DW_AT_decl_file) {
            Some(AttributeValue::FileIndex(index)) => file_path(unit, index),
            _ => None,
        };
        (file, attribute(gimli::DW_AT_decl_line).and_then(|line| line.udata_value()).unwrap_or(0) as u32)
    }
}

fn file_path(unit: UnitRef<'static, Slice>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let parts = folder.into_iter().chain([file.path_name()]).filter_map(|part| unit.attr_string(part).ok());
    let path: PathBuf = unit.comp_dir.into_iter().chain(parts).map(|part| path_of(part.slice())).collect();
    Some(path.to_string_lossy().into_owned())
}
