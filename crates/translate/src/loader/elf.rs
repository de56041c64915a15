//! Maps an ELF executable as the kernel would.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, LittleEndian as LE};

use super::executable;
use crate::guest;
use crate::process::stop;
use crate::sys::{self, Answer, Errno, PAGE};

type Segment = ProgramHeader64<LittleEndian>;

pub const SEGMENT_HEADER_BYTES: u64 = size_of::<Segment>() as u64;

/// What the start of an executable says.
pub struct Headers {
    file: FileHeader64<LittleEndian>,
    segments: Vec<Segment>,
    pub loader: Option<CString>,
}

/// An executable in memory.
pub struct Image {
    /// What was added to its addresses.
    pub bias: u64,
    pub entry: u64,
    /// The page after its last.
    pub end: u64,
    /// The address and number of its program headers.
    pub headers: (u64, u64),
    pub wants_executable_stack: bool,
}

/// Maps a program, and its dynamic loader if it names one.
pub fn load(program: File) -> Answer<(Image, Option<Image>)> {
    let headers = Headers::read(&program, c"the program")?;
    let image = headers.map(&program)?;
    let loader = headers.loader.map(|path| {
        let file = executable::open(&path)?;
        Headers::read(&file, &path)?.map(&file)
    });
    Ok((image, loader.transpose()?))
}

fn bytes_at(file: &File, offset: u64, length: u64) -> Answer<Vec<u8>> {
    const MOST: u64 = 64 << 10;
    let mut bytes = vec![0; length.min(MOST) as usize];
    file.read_exact_at(&mut bytes, offset).map_or(Err(Errno::ENOEXEC), |()| Ok(bytes))
}

impl Headers {
    pub fn read(file: &File, path: &CStr) -> Answer<Self> {
        let start = bytes_at(file, 0, size_of::<FileHeader64<LittleEndian>>() as u64)?;
        if let Ok(header) = elf::FileHeader32::<LittleEndian>::parse(&start[..])
            && [elf::EM_386, elf::EM_X86_64].contains(&header.e_machine(LE))
        {
            stop(format_args!("it runs {}, which is a 32-bit program", path.to_string_lossy()));
        }
        let header = *FileHeader64::<LittleEndian>::parse(&start[..]).map_err(|_| Errno::ENOEXEC)?;
        let table = bytes_at(file, header.e_phoff(LE), u64::from(header.e_phnum(LE)) * SEGMENT_HEADER_BYTES)?;
        let segments: Vec<Segment> =
            object::pod::slice_from_all_bytes(&table).map_err(|()| Errno::ENOEXEC)?.to_vec();
        let interpreter = segments.iter().find(|segment| segment.p_type(LE) == elf::PT_INTERP);
        let loader = interpreter.map(|segment| {
            let name = bytes_at(file, segment.p_offset(LE), segment.p_filesz(LE))?;
            CStr::from_bytes_until_nul(&name).map_or(Err(Errno::ENOEXEC), |name| Ok(name.to_owned()))
        });
        let headers = Self { file: header, loader: loader.transpose()?, segments };
        let is_program = header.e_machine(LE) == elf::EM_X86_64
            && [elf::ET_EXEC, elf::ET_DYN].contains(&header.e_type(LE));
        if is_program && headers.loaded().next().is_some() { Ok(headers) } else { Err(Errno::ENOEXEC) }
    }

    fn loaded(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    }

    fn map(&self, file: &File) -> Answer<Image> {
        let start = self.loaded().map(|segment| segment.p_vaddr(LE)).min().unwrap_or(0) & !(PAGE - 1);
        let end = self.loaded().map(|it| it.p_vaddr(LE).saturating_add(it.p_memsz(LE))).max().unwrap_or(0);
        let bytes = (end - start).checked_next_multiple_of(PAGE).ok_or(Errno::ENOMEM)?;
        let bias = if self.file.e_type(LE) == elf::ET_EXEC {
            // SAFETY: it replaces nothing.
            unsafe {
                sys::map(start, bytes, libc::PROT_NONE, sys::RESERVED | libc::MAP_FIXED_NOREPLACE, None)
            }? - start
        } else {
            let alignment = self.loaded().map(|segment| segment.p_align(LE)).fold(PAGE, u64::max);
            sys::reserve(0, bytes.saturating_add(alignment - PAGE), libc::PROT_NONE)?
                .next_multiple_of(alignment)
                .wrapping_sub(start)
        };
        self.loaded().try_for_each(|segment| map_segment(segment, bias, file))?;

        let offset = self.file.e_phoff(LE);
        let holder = self
            .loaded()
            .find(|it| offset.checked_sub(it.p_offset(LE)).is_some_and(|within| within < it.p_filesz(LE)));
        let headers = holder.map_or(0, |it| bias.wrapping_add(it.p_vaddr(LE)) + (offset - it.p_offset(LE)));
        let stack = self.segments.iter().find(|segment| segment.p_type(LE) == elf::PT_GNU_STACK);
        Ok(Image {
            bias,
            entry: bias.wrapping_add(self.file.e_entry(LE)),
            end: bias.wrapping_add(start) + bytes,
            headers: (headers, self.segments.len() as u64),
            wants_executable_stack: stack.is_some_and(|stack| access(stack) & libc::PROT_EXEC != 0),
        })
    }
}

fn access(segment: &Segment) -> i32 {
    let flags = [(elf::PF_R, libc::PROT_READ), (elf::PF_W, libc::PROT_WRITE), (elf::PF_X, libc::PROT_EXEC)];
    flags.into_iter().filter(|&(flag, _)| segment.p_flags(LE).contains(flag)).map(|(_, access)| access).sum()
}

/// Maps the part that is in the file, and zeros for the rest.
fn map_segment(segment: &Segment, bias: u64, file: &File) -> Answer<()> {
    let (start, access) = (bias.wrapping_add(segment.p_vaddr(LE)), access(segment));
    let (file_end, end) =
        (start + segment.p_filesz(LE).min(segment.p_memsz(LE)), start + segment.p_memsz(LE));
    let (first_page, flags) = (start - start % PAGE, libc::MAP_PRIVATE | libc::MAP_FIXED);
    let zeros = if file_end > start { file_end.next_multiple_of(PAGE) } else { first_page };
    // SAFETY: both ranges lie in what was just reserved for the image.
    unsafe {
        if file_end > start {
            let offset = segment.p_offset(LE).wrapping_sub(start % PAGE);
            sys::map(first_page, file_end - first_page, access, flags, Some((file, offset)))?;
        }
        if end > zeros {
            sys::map(zeros, end - zeros, access, flags | libc::MAP_ANONYMOUS, None)?;
        }
    }
    if end > file_end && zeros > file_end && access & libc::PROT_WRITE != 0 {
        guest::write_bytes(file_end, &vec![0; (zeros - file_end) as usize])?;
    }
    Ok(())
}
