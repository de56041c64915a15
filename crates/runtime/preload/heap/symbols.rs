//! Looks at loaded ELF files, this library among them.

use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;

use crate::sys::{self, Call, Next, Place, dladdr};

const PT_LOAD: u32 = 1;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;

#[repr(C)]
struct FileHeader {
    _start: [u64; 4],
    segments_at: usize,
    _middle: [u64; 2],
    segments: u16,
}

#[repr(C)]
struct SegmentHeader {
    kind: u32,
    flags: u32,
    _offset: usize,
    address: usize,
    _physical_address_and_file_bytes: [usize; 2],
    bytes: usize,
    _alignment: usize,
}

#[repr(C)]
struct Symbol {
    name: u32,
    _kind_and_visibility: u16,
    section: u16,
    value: usize,
    _bytes: usize,
}

unsafe extern "C" {
    safe static __ehdr_start: FileHeader;
    safe static _DYNAMIC: [usize; 2];
}

fn loaded(file: &FileHeader) -> impl Iterator<Item = &SegmentHeader> {
    let start = (&raw const *file as usize + file.segments_at) as *const SegmentHeader;
    // SAFETY: a loaded file has its segment headers in its first page.
    unsafe { core::slice::from_raw_parts(start, file.segments.into()) }.iter().filter(|it| it.kind == PT_LOAD)
}

fn extent(file: &FileHeader) -> Range<usize> {
    let base = &raw const *file as usize;
    base..base + loaded(file).map(|segment| segment.address + segment.bytes).max().unwrap_or(0)
}

/// The addresses of this library.
pub fn own_extent() -> Range<usize> {
    extent(&__ehdr_start)
}

/// The addresses of the library that `address` lies in.
pub fn extent_around(address: usize) -> Range<usize> {
    let mut place = Place::default();
    // SAFETY: after a success, the base is where the file's header is mapped.
    if dladdr(address, &mut place) == 0 { 0..0 } else { extent(unsafe { &*(place[1] as *const FileHeader) }) }
}

/// Whether a function is really defined at the address that `dlsym` gave for it.
pub fn is_definition(address: usize) -> bool {
    const RTLD_DL_SYMENT: c_int = 1;
    static DLADDR1: Next = Next::new(c"dladdr1");
    type Find = extern "C" fn(usize, &mut Place, &mut Option<&Symbol>, c_int) -> c_int;
    let mut symbol = None;
    if DLADDR1.address() != 0 {
        // SAFETY: this is the function's type.
        unsafe { DLADDR1.get::<Find>()(address, &mut Place::default(), &mut symbol, RTLD_DL_SYMENT) };
    }
    symbol.is_some_and(|symbol| symbol.section != 0)
}

/// Hides exports of this library from all later lookups, by giving them the value 0, which loaders skip.
///
/// Otherwise a C++ library that a C program opens later would get an `operator new` with nothing behind it,
/// and a program that looks for `mallocx` would believe that it has jemalloc.
pub fn withdraw(unwanted: impl Fn(&CStr) -> bool) {
    const WRITE: usize = 2;
    let base = own_extent().start;
    let table = |tag| {
        // SAFETY: the dynamic section ends with a zero tag.
        let entries = (0..).map(|index| unsafe { *(&raw const _DYNAMIC).add(index) });
        let [_, at] = entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?;
        // glibc relocates these entries, and musl does not.
        Some(if at < base { at + base } else { at })
    };
    let (Some(hashes), Some(names), Some(symbols), Some(segment)) =
        (table(DT_HASH), table(DT_STRTAB), table(DT_SYMTAB), loaded(&__ehdr_start).next())
    else {
        return;
    };
    // The bits for reading and executing trade places between the two notations.
    let access = (segment.flags.reverse_bits() >> 29) as usize;
    // SAFETY: the tables are this library's, and lie in its first segment. The second word of the hash table
    // is the number of symbols.
    unsafe {
        if sys::call(Call::Mprotect, [base, segment.bytes, access | WRITE]).is_none() {
            return;
        }
        for index in 0..*(hashes as *const u32).add(1) as usize {
            let symbol = (symbols as *mut Symbol).add(index);
            if (*symbol).value != 0
                && unwanted(CStr::from_ptr((names + (*symbol).name as usize) as *const c_char))
            {
                (&raw mut (*symbol).value).write_volatile(0);
            }
        }
        sys::call(Call::Mprotect, [base, segment.bytes, access]);
    }
}
