//! Java Flight Recorder files, from the JDK (8u262 and later) and from async-profiler.
//!
//! A file is a series of chunks, each complete in itself. A chunk describes its own types (`schema`), and its
//! events refer to entries in pools of constants (`chunk`). So fields are found by name, and no layout is
//! assumed. One chunk is in memory at a time.

mod chunk;
mod events;
mod schema;
mod stacks;
mod wire;

use std::io::{BufRead, Read};

use dwell_profile::Profile;

use self::chunk::{Chunk, Header};
use self::events::Recording;
use crate::limits::WHOLE_BYTES;
use crate::{Error, Input, Place, Result, Symbols};

const MAGIC: &[u8] = b"FLR\0";

/// Whether a file that begins with these bytes is a flight recording.
pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// Reads the samples of CPU time, wall time, allocations and locks.
pub fn read(input: &mut Input, _: &mut dyn Symbols) -> Result<Profile> {
    let (mut recording, mut data, mut offset) = (Recording::default(), Vec::new(), 0);
    while !input.fill_buf()?.is_empty() {
        data.clear();
        input.take(Header::BYTES).read_to_end(&mut data)?;
        let header = Header::parse(&data, offset)?;
        let size = header.size;
        if !(Header::BYTES..=WHOLE_BYTES).contains(&size) {
            let limit = WHOLE_BYTES >> 30;
            return Err(Error::at_byte(
                offset,
                format!("a chunk claims {size} bytes; the limit is {limit} GiB"),
            ));
        }
        input.take(size - Header::BYTES).read_to_end(&mut data)?;
        if (data.len() as u64) < size {
            let cause =
                format!("the file is cut short inside a chunk of {size} bytes that starts at {offset}");
            return Err(Error::at_byte(offset + data.len() as u64, cause));
        }
        let added = Chunk::parse(&data, offset, header).and_then(|chunk| recording.add(&chunk));
        added.map_err(|error| error.at(Place::Byte(offset)))?;
        offset += size;
    }
    recording.finish()
}
