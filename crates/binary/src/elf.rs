//! One ELF file.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{Architecture, LittleEndian, Object, ObjectSection, ObjectSegment};

use crate::mapped;

/// Why a file cannot be used as a binary.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is something else, or damaged.
    #[error("it is not an x86-64 ELF file")]
    NotElf,
}

pub(crate) struct Elf {
    pub object: ElfFile64<'static, LittleEndian>,
    segments: Vec<Segment>,
}

struct Segment {
    address: u64,
    offset: u64,
    bytes: &'static [u8],
    executable: bool,
}

impl Elf {
    pub fn parse(bytes: &'static [u8]) -> Result<Self, OpenError> {
        let object = ElfFile64::parse(bytes).map_err(|_| OpenError::NotElf)?;
        if object.architecture() != Architecture::X86_64 {
            return Err(OpenError::NotElf);
        }
        let segments = object.segments().map(|segment| Segment {
            address: segment.address(),
            offset: segment.file_range().0,
            bytes: segment.data().unwrap_or_default(),
            executable: segment.permissions().executable(),
        });
        Ok(Self { segments: segments.collect(), object })
    }

    pub fn open(path: &Path) -> Result<Self, OpenError> {
        // Opening a FIFO that a debug link names would block for ever.
        if !path.metadata()?.is_file() {
            return Err(OpenError::NotElf);
        }
        Self::parse(mapped::map(&File::open(path)?)?)
    }

    pub fn build_id(&self) -> &'static [u8] {
        self.object.build_id().ok().flatten().unwrap_or_default()
    }

    /// The addresses of a section.
    pub fn section_range(&self, name: &str) -> Option<Range<u64>> {
        let section = self.object.section_by_name(name)?;
        Some(section.address()..section.address().saturating_add(section.size()))
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.object.section_by_name(name).is_some_and(|section| section.file_range().is_some())
    }

    /// The content of a section, decompressed on each call. A section that is missing is empty.
    pub fn section(&self, name: &str) -> &'static [u8] {
        let old_style = || self.object.section_by_name(&name.replacen(".debug_", ".zdebug_", 1));
        match self.object.section_by_name(name).or_else(old_style).map(|section| section.uncompressed_data())
        {
            Some(Ok(Cow::Borrowed(bytes))) => bytes,
            Some(Ok(Cow::Owned(bytes))) => bytes.leak(),
            Some(Err(_)) | None => &[],
        }
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> &'static [u8] {
        let rest = |segment: &Segment| segment.bytes.get(address.checked_sub(segment.address)? as usize..);
        self.segments.iter().filter_map(rest).find(|bytes| !bytes.is_empty()).unwrap_or_default()
    }

    /// The distance from the file's addresses to a mapping's. A mapping can begin before its segment.
    pub fn load_bias(&self, mapped: Range<u64>, offset: u64) -> Option<u64> {
        let end = offset + (mapped.end - mapped.start);
        let is_mapped =
            |it: &&Segment| it.executable && it.offset < end && offset < it.offset + it.bytes.len() as u64;
        let segment = self.segments.iter().find(is_mapped)?;
        Some(mapped.start.wrapping_sub(offset).wrapping_add(segment.offset).wrapping_sub(segment.address))
    }

    /// The address at which the start of the file is loaded.
    pub fn base(&self) -> Option<u64> {
        self.segments.first().and_then(|first| first.address.checked_sub(first.offset))
    }

    /// The address of the code at an offset in the file.
    pub fn code_address(&self, offset: u64) -> Option<u64> {
        self.segments.iter().filter(|segment| segment.executable).find_map(|segment| {
            let within =
                offset.checked_sub(segment.offset).filter(|&within| within < segment.bytes.len() as u64)?;
            segment.address.checked_add(within)
        })
    }
}
