//! What LLVM calls an instruction's place: the linker's names, line offsets and discriminators, from DWARF.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, fs, io};

use addr2line::Context;
use gimli::{AttributeValue, DebuggingInformationEntry, EndianSlice, LittleEndian, UnitRef};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::{Error, Result};

/// An inlined copy leads to its abstract function, and that to a declaration.
const MOST_REFERENCES: usize = 4;
/// Code that is inlined more deeply than this is left out.
const DEEPEST_INLINING: usize = 1000;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// A place within a function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// The lines since the function's first. LLVM lets it wrap round.
    offset: u16,
    discriminator: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.discriminator {
            0 => write!(f, "{}", self.offset),
            discriminator => write!(f, "{}.{discriminator}", self.offset),
        }
    }
}

/// One of the functions that an instruction is in.
pub(super) struct Scope {
    pub name: String,
    /// Where in it the instruction or the inlined call is.
    pub place: Place,
    /// How many turns of the source's loop one execution stands for, after unrolling or vectorizing.
    pub copies: u64,
}

pub(super) struct DebugData<'a> {
    context: Context<Slice<'a>>,
    /// The rows of all line tables, as address and discriminator, in order.
    rows: Vec<(u64, u64)>,
    /// The start and the end of each function, in order.
    extents: Vec<(u64, u64)>,
}

/// The path comes from a profile, so it may name a pipe or a device.
pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    if fs::metadata(path)?.is_file() { fs::read(path) } else { Err(io::Error::other("it is not a file")) }
}

/// Lets `visit` see the debug data of an ELF file, which must have this build-id if that is known.
pub(super) fn open(bytes: &[u8], build_id: &[u8], visit: impl FnOnce(&DebugData)) -> Result<()> {
    let file = ElfFile64::<object::LittleEndian>::parse(bytes).map_err(Error::new)?;
    if !build_id.is_empty() && file.build_id().ok().flatten() != Some(build_id) {
        return Err(Error::new("it is not the build that was counted"));
    }
    let section = |name| file.section_by_name(name).map_or(Ok(Cow::default()), |it| it.uncompressed_data());
    let sections = gimli::DwarfSections::load(|id| section(id.name())).map_err(Error::new)?;
    let dwarf = sections.borrow(|bytes| Slice::new(bytes, LittleEndian));
    let functions = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let mut extents: Vec<_> =
        functions.map(|it| (it.address(), it.address().saturating_add(it.size()))).collect();
    extents.sort_unstable();
    let rows = rows(&dwarf).map_err(Error::new)?;
    visit(&DebugData { context: Context::from_dwarf(dwarf).map_err(Error::new)?, rows, extents });
    Ok(())
}

fn rows(dwarf: &gimli::Dwarf<Slice>) -> gimli::Result<Vec<(u64, u64)>> {
    let (mut units, mut found) = (dwarf.units(), Vec::new());
    while let Some(header) = units.next()? {
        let Some(mut rows) = dwarf.unit(header)?.line_program.map(|program| program.rows()) else { continue };
        // The linker moves the functions that it discards to address 0, where they would overlap real ones.
        let mut start = None;
        while let Some((_, row)) = rows.next_row()? {
            if row.end_sequence() {
                start = None;
            } else if *start.get_or_insert(row.address()) != 0 {
                found.push((row.address(), row.discriminator()));
            }
        }
    }
    found.sort_by_key(|&(address, _)| address);
    Ok(found)
}

impl DebugData<'_> {
    /// The functions at an address, outermost first, or none unless the debug data describes them all.
    pub fn scopes(&self, address: u64) -> Vec<Scope> {
        self.try_scopes(address).unwrap_or_default()
    }

    fn try_scopes(&self, address: u64) -> Option<Vec<Scope>> {
        let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let (_, mut discriminator) =
            *self.rows[..self.rows.partition_point(|row| row.0 <= address)].last()?;
        let mut scopes = Vec::new();
        while let Some(frame) = frames.next().ok().filter(|_| scopes.len() < DEEPEST_INLINING)? {
            let entry = unit.entry(frame.dw_die_offset?).ok()?;
            let first = first_line(unit, entry.clone(), MOST_REFERENCES)?;
            let (base, rest) = take_component(discriminator);
            let line = frame.location.and_then(|location| location.line).unwrap_or(0);
            let offset = u64::from(line).wrapping_sub(first) as u16;
            scopes.push(Scope {
                name: frame.function?.raw_name().ok()?.replace(char::is_control, " "),
                place: Place { offset, discriminator: base },
                copies: take_component(rest).0.max(1),
            });
            let of_call = entry.attr_value(gimli::DW_AT_GNU_discriminator);
            discriminator = of_call.and_then(|value| value.udata_value()).unwrap_or(0);
        }
        scopes.reverse();
        Some(scopes)
    }

    /// The addresses at which a row starts, in the functions that hold any of `addresses`.
    pub fn rows_around(&self, addresses: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
        let around = |address| self.extents[..self.extents.partition_point(|it| it.0 <= address)].last();
        let extents: BTreeSet<_> = addresses.filter_map(around).collect();
        let first_from = |address| self.rows.partition_point(|row| row.0 < address);
        extents
            .into_iter()
            .flat_map(move |&(start, end)| &self.rows[first_from(start)..first_from(end)])
            .map(|row| row.0)
    }
}

/// The line on which a function is defined. After link-time optimization another unit may say it.
fn first_line<'a>(
    unit: UnitRef<Slice<'a>>,
    entry: DebuggingInformationEntry<Slice<'a>>,
    references: usize,
) -> Option<u64> {
    if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
        return line.udata_value();
    }
    let references = references.checked_sub(1)?;
    match entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification))? {
        AttributeValue::UnitRef(offset) => first_line(unit, unit.entry(offset).ok()?, references),
        AttributeValue::DebugInfoRef(offset) => {
            let mut headers = unit.dwarf.units();
            let (header, offset) = std::iter::from_fn(|| headers.next().ok()?)
                .find_map(|header| Some((header, offset.to_unit_offset(&header)?)))?;
            let other = unit.dwarf.unit(header).ok()?;
            first_line(other.unit_ref(unit.dwarf), other.entry(offset).ok()?, references)
        }
        _ => None,
    }
}

/// Splits off the first of the numbers that LLVM packs into a discriminator: the base, then the copies.
///
/// A lowest bit of 1 stands for 0. Otherwise five bits follow, then a flag for seven more.
fn take_component(packed: u64) -> (u64, u64) {
    let low = packed >> 1 & 0x1f;
    match (packed & 1, packed >> 6 & 1) {
        (1, _) => (0, packed >> 1),
        (_, 0) => (low, packed >> 7),
        _ => (low | (packed >> 7 & 0x7f) << 5, packed >> 14),
    }
}
