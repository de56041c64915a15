//! An executable or library, with its tables loaded when they are first needed.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::time::SystemTime;

use dwell_profile::{Module, last_component};

use crate::debug_files::{DebugSearch, Found};
use crate::elf::{Elf, OpenError};
use crate::go::GoTable;
use crate::mapped;
use crate::symbols::{SymbolTable, stub_sections};
use crate::unwind::cfi::Cfi;

/// An executable or shared library. Addresses are those of the ELF file, not of any process.
pub struct Binary {
    pub(crate) path: String,
    pub(crate) elf: Elf,
    pub(crate) modified: Option<SystemTime>,
    pub(crate) search: DebugSearch,
    pub(crate) cfi: Cfi,
    pub(crate) stub_sections: Vec<Range<u64>>,
    debug_file: OnceLock<Found>,
    symbols: OnceLock<SymbolTable>,
    go: OnceLock<Option<GoTable>>,
}

impl Binary {
    /// Opens the file at `path`.
    pub fn open(path: &Path, search: DebugSearch) -> Result<Self, OpenError> {
        let modified = path.metadata()?.modified().ok();
        Ok(Self::new(Elf::open(path)?, &path.to_string_lossy(), modified, search))
    }

    /// Reads an open file that a process knows as `path`.
    pub fn from_file(file: &File, path: &str, search: DebugSearch) -> Result<Self, OpenError> {
        Ok(Self::new(Elf::parse(mapped::map(file)?)?, path, file.metadata()?.modified().ok(), search))
    }

    /// Reads an image that has no file, such as the vdso.
    pub fn from_bytes(bytes: &'static [u8], name: &str) -> Result<Self, OpenError> {
        Ok(Self::new(Elf::parse(bytes)?, name, None, DebugSearch::default()))
    }

    fn new(elf: Elf, path: &str, modified: Option<SystemTime>, search: DebugSearch) -> Self {
        let (debug_file, symbols, go) = Default::default();
        let (cfi, stub_sections) = (Cfi::new(&elf), stub_sections(&elf));
        Self { path: path.to_owned(), cfi, stub_sections, elf, modified, search, debug_file, symbols, go }
    }

    /// The same binary with this debug file, if that is of the same build.
    pub(crate) fn with_debug_file(&self, path: &Path) -> Option<Self> {
        let debug = Elf::open(path).ok().filter(|debug| debug.build_id() == self.elf.build_id())?;
        let binary = Self::new(
            Elf::parse(self.elf.object.data()).ok()?,
            &self.path,
            self.modified,
            self.search.clone(),
        );
        Some(Self {
            debug_file: Found { file: Some((path.to_owned(), debug)), refused: None }.into(),
            ..binary
        })
    }

    /// Whether it or a debug file has lines and inlined functions.
    pub fn has_debug_data(&self) -> bool {
        [".debug_info", ".zdebug_info"].iter().any(|name| self.debug_file().1.has_section(name))
    }

    pub(crate) fn go(&self) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::new(&self.elf)).as_ref()
    }

    /// Its entry in a profile.
    pub fn module(&self) -> Module {
        Module { path: self.path.clone(), build_id: self.elf.build_id().to_vec() }
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        last_component(&self.path)
    }

    /// The address of the code at an offset in the file.
    pub fn code_address(&self, offset: u64) -> Option<u64> {
        self.elf.code_address(offset)
    }

    /// The address at which the start of the file is loaded.
    pub fn base(&self) -> Option<u64> {
        self.elf.base()
    }

    /// Whether it runs without a dynamic loader, so that nothing can be preloaded into it.
    pub fn is_static(&self) -> bool {
        use object::read::elf::ProgramHeader;
        let is_loader =
            |header: &_| ProgramHeader::p_type(header, object::LittleEndian) == object::elf::PT_INTERP;
        // Go can ask for a loader and still bypass the C library.
        let bypasses = self.go().is_some() && object::Object::dynamic_symbols(&self.elf.object).count() < 8;
        bypasses || !self.elf.object.elf_program_headers().iter().any(is_loader)
    }

    fn found(&self) -> &Found {
        self.debug_file.get_or_init(|| match self.elf.has_section(".debug_info") {
            true => Found::default(),
            false => self.search.debug_file(&self.elf, Path::new(&self.path)),
        })
    }

    /// The file that holds its debug data, which may be the binary itself, and that file's path.
    pub(crate) fn debug_file(&self) -> (&Path, &Elf) {
        self.found().file.as_ref().map_or((Path::new(&self.path), &self.elf), |(path, file)| (path, file))
    }

    /// A debug file that was passed over because it belongs to another build.
    pub fn refused_debug_file(&self) -> Option<&Path> {
        self.found().refused.as_deref()
    }

    pub(crate) fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| SymbolTable::new(&self.elf, self.debug_file().1, self.go()))
    }

    /// The addresses of the function around `address`, by the unwind tables.
    pub(crate) fn unwind_range(&self, address: u64) -> Option<Range<u64>> {
        self.cfi.entry(self, address).map(|entry| entry.range())
    }
}
