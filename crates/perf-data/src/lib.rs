//! Reads perf.data through dwell's unwinder.
//!
//! ```text
//! container ─ records ─▶ order ─▶ machine ─▶ stacks ─ spots ─▶ naming threads
//! file, pipe, zstd       by time  threads,   unwound or        binaries, kernel
//!                                 mappings   as given
//! ```
//!
//! The file is read once from front to back, and only a few of perf's rounds are in memory at a time.

#![forbid(unsafe_code)]

mod container;
mod events;
mod files;
mod header;
mod kernel;
mod machine;
mod naming;
mod order;
mod reader;
mod stacks;

use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::sync::Arc;

use dwell_binary::Binary;
use dwell_formats::{Error, Input, Result};
use dwell_profile::{Module, Profile};

use self::header::Header;

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";

/// Opens the recorded build of a module, if it is at hand. The flag says that it is a program, not a library.
pub type FindBinary<'a> = &'a mut dyn FnMut(&Module, bool) -> Option<Arc<Binary>>;

/// Whether a file that begins with these bytes is a perf.data.
pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC) || head.starts_with(BIG_ENDIAN_MAGIC)
}

/// Reads a perf.data. The caller validates the result.
///
/// `input` yields it from its first byte. `file` holds the same bytes, if they are in a regular file that is not
/// compressed; it shares its position with `input`.
pub fn read(input: &mut Input, file: Option<&File>, find: FindBinary) -> Result<Profile> {
    if !input.head().starts_with(MAGIC) {
        return Err(Error::at_byte(0, "only little-endian files can be read; convert it with `perf script`"));
    }
    if header::is_pipe(input.head()) {
        input.read_exact(&mut [0; header::PIPE_BYTES])?;
        return reader::read(input, header::PIPE_BYTES as u64, Header::default(), find);
    }
    // What the samples mean is written after them.
    match file {
        Some(file) => read_sections(file, find),
        None => read_sections(Cursor::new(input.read_all()?), find),
    }
}

fn read_sections(mut file: impl Read + Seek, find: FindBinary) -> Result<Profile> {
    let (header, data) = Header::read(&mut file)?;
    file.seek(std::io::SeekFrom::Start(data.offset))?;
    reader::read(&mut file.take(data.size), data.offset, header, find)
}
