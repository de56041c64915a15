//! Call frame information: `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry,
    ParsedEhFrameHdr, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};
use object::read::elf::ProgramHeader;

use super::rule::{Cfa, Exit, Rule, Saved};
use crate::arch::Register;
use crate::elf::Elf;
use crate::{Binary, Slice, slice};

type Fde = FrameDescriptionEntry<Slice>;

pub(crate) struct Cfi {
    bases: BaseAddresses,
    eh_frame: EhFrame<Slice>,
    /// The linker's search table. Static programs often have none, and get `eh_index` instead.
    header: Option<ParsedEhFrameHdr<Slice>>,
    eh_index: OnceLock<Index>,
    debug_frame: OnceLock<(DebugFrame<Slice>, Index)>,
}

/// The start address and section offset of every entry, in order of address.
struct Index(Vec<(u64, usize)>);

/// The entry for one function.
pub(crate) struct Entry<'c> {
    cfi: &'c Cfi,
    fde: Fde,
    debug_frame: Option<&'c DebugFrame<Slice>>,
}

impl Cfi {
    pub fn new(elf: &Elf) -> Self {
        let endian = object::LittleEndian;
        let mut headers = elf.object.elf_program_headers().iter();
        let at =
            headers.find(|it| it.p_type(endian) == object::elf::PT_GNU_EH_FRAME).map(|it| it.p_vaddr(endian));
        let bases = BaseAddresses::default().set_eh_frame_hdr(at.unwrap_or(0));
        let header = at.and_then(|at| EhFrameHdr::from(slice(elf.bytes_from(at))).parse(&bases, 8).ok());
        let header = header.filter(|header| header.table().is_some());
        let (start, bytes) = match header.as_ref().and_then(|header| header.eh_frame_ptr().direct().ok()) {
            Some(start) => (start, elf.bytes_from(start)),
            None => (elf.section_range(".eh_frame").unwrap_or_default().start, elf.section(".eh_frame")),
        };
        let (eh_index, debug_frame) = Default::default();
        Self {
            bases: bases.set_eh_frame(start),
            eh_frame: slice(bytes).into(),
            header,
            eh_index,
            debug_frame,
        }
    }

    pub fn entry(&self, binary: &Binary, address: u64) -> Option<Entry<'_>> {
        let (section, bases) = (&self.eh_frame, &self.bases);
        let found = match self.header.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(table) => table.fde_for_address(section, bases, address, EhFrame::cie_from_offset).ok(),
            None => self.eh_index.get_or_init(|| Index::new(section, bases)).find(section, bases, address),
        };
        if let Some(fde) = found {
            return Some(Entry { cfi: self, fde, debug_frame: None });
        }
        let (section, index) = self.debug_frame.get_or_init(|| {
            let file =
                if binary.elf.has_section(".debug_frame") { &binary.elf } else { binary.debug_file().1 };
            let section = DebugFrame::from(slice(file.section(".debug_frame")));
            (section, Index::new(&section, bases))
        });
        Some(Entry { cfi: self, fde: index.find(section, bases, address)?, debug_frame: Some(section) })
    }
}

impl Index {
    fn new<S: UnwindSection<Slice>>(section: &S, bases: &BaseAddresses) -> Self {
        let (mut entries, mut starts) = (section.entries(bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(S::cie_from_offset)
                // The linker leaves the entries of discarded functions at address 0.
                && fde.initial_address() != 0
                && fde.len() > 0
            {
                starts.push((fde.initial_address(), fde.offset()));
            }
        }
        starts.sort_unstable();
        Self(starts)
    }

    fn find<S: UnwindSection<Slice>>(&self, section: &S, bases: &BaseAddresses, address: u64) -> Option<Fde> {
        let (_, offset) = *self.0[..self.0.partition_point(|&(start, _)| start <= address)].last()?;
        section
            .fde_from_offset(bases, offset.into(), S::cie_from_offset)
            .ok()
            .filter(|fde| fde.contains(address))
    }
}

impl Entry<'_> {
    pub fn range(&self) -> Range<u64> {
        self.fde.initial_address()..self.fde.end_address()
    }

    pub fn exit(&self, address: u64, context: &mut UnwindContext<usize>) -> Option<Exit> {
        match self.debug_frame {
            Some(section) => self.exit_in(section, address, context),
            None => self.exit_in(&self.cfi.eh_frame, address, context),
        }
    }

    fn exit_in<S: UnwindSection<Slice>>(
        &self,
        section: &S,
        address: u64,
        context: &mut UnwindContext<usize>,
    ) -> Option<Exit> {
        let row = self.fde.unwind_info_for_address(section, &self.cfi.bases, context, address).ok()?;
        let code = |expression: UnwindExpression<usize>| Some(expression.get(section).ok()?.0.slice());
        let cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Offset(Register::from_dwarf(register)?, offset)
            }
            CfaRule::Expression(expression) => Cfa::Expression(code(expression)?),
        };
        if matches!(row.register(gimli::X86_64::RA), None | Some(RegisterRule::Undefined)) {
            return Some(Exit::Root);
        }
        let saved = row.registers().filter_map(|(register, rule)| {
            let register = Register::from_dwarf(*register)?;
            let saved = match *rule {
                RegisterRule::SameValue => Saved::In(register),
                RegisterRule::Offset(offset) => Saved::AtCfa(offset),
                RegisterRule::ValOffset(offset) => Saved::CfaPlus(offset),
                RegisterRule::Register(other) => Register::from_dwarf(other).map_or(Saved::Lost, Saved::In),
                RegisterRule::Expression(expression) => code(expression).map_or(Saved::Lost, Saved::At),
                RegisterRule::ValExpression(expression) => {
                    code(expression).map_or(Saved::Lost, Saved::Computed)
                }
                _ => Saved::Lost,
            };
            Some((register, saved))
        });
        Some(Exit::Table(Rule { cfa, saved: saved.collect(), interrupted: self.fde.is_signal_trampoline() }))
    }
}
