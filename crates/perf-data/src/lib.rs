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
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use dwell_binary::Binary;
use dwell_formats::{Error, Input, Result};
use dwell_profile::{Module, Profile};

use self::container::Records;
use self::header::Header;

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
/// In a folder, the file with the header. The others have a number after its name.
const MAIN_FILE: &str = "data";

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
        return reader::read(vec![Records::new(input, header::PIPE_BYTES as u64)], Header::default(), find);
    }
    // What the samples mean is written after them.
    let (header, records) = match file {
        Some(file) => open(file)?,
        None => open(Cursor::new(input.read_all()?))?,
    };
    if header.is_split {
        return Err(Error::new("`perf record --threads` has put the samples beside it; name the folder"));
    }
    reader::read(vec![records], header, find)
}

/// Whether this is a folder that `perf record --threads` or `--kcore` has written.
pub fn is_folder(path: &Path) -> bool {
    let mut head = [0; MAGIC.len()];
    let main = Some(path.join(MAIN_FILE)).filter(|main| main.is_file());
    main.is_some_and(|main| File::open(main).and_then(|mut file| file.read_exact(&mut head)).is_ok())
        && head == MAGIC
}

/// Reads such a folder. The caller validates the result.
pub fn read_folder(path: &Path, find: FindBinary) -> Result<Profile> {
    let (header, records) = open(File::open(path.join(MAIN_FILE))?)?;
    let mut streams = vec![records];
    for entry in path.read_dir()? {
        let part = entry?.path();
        if part.file_stem().is_some_and(|stem| stem == MAIN_FILE)
            && part.extension().is_some()
            && part.is_file()
        {
            streams.push(Records::new(File::open(part)?, 0));
        }
    }
    reader::read(streams, header, find)
}

fn open<'a>(mut file: impl Read + Seek + 'a) -> Result<(Header, Records<'a>)> {
    let (header, data) = Header::read(&mut file)?;
    file.seek(SeekFrom::Start(data.offset))?;
    Ok((header, Records::new(file.take(data.size), data.offset)))
}
