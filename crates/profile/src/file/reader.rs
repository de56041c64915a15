//! Reads a `.dwell` file, keeping all that comes before a cut or damage.

use std::io::{self, Read};

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::record::Record;
use super::{MAGIC, MAX_CHUNK_BYTES, MAX_TOTAL_BYTES, VERSION};
use crate::{Invalid, Note, Profile};

const HEADER_BYTES: usize = MAGIC.len() + 4;
const CHUNK_HEADER_BYTES: usize = 8;

/// Why a file gave no profile at all.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// There are no bytes.
    #[error("the file is empty")]
    Empty,
    /// It does not begin with [`MAGIC`].
    #[error("it is not a dwell profile")]
    NotDwell,
    /// It is in a version that this release does not know.
    #[error("it has format version {0}, and this dwell reads version {VERSION}; upgrade dwell")]
    Version(u32),
    /// Not even the first chunk is whole.
    #[error("it is cut short or damaged before its first sample")]
    NoData,
    /// It is past a limit on size.
    #[error("it expands to more than {} MiB in one chunk or {} GiB in all", MAX_CHUNK_BYTES >> 20, MAX_TOTAL_BYTES >> 30)]
    TooLarge,
    /// The checksums hold, and the content makes no sense.
    #[error("it is malformed: {0}")]
    Malformed(#[from] Invalid),
}

/// Reads a valid profile. If the file is cut short or damaged, a [`Note`] in the result says where.
pub fn read(mut input: impl Read) -> Result<Profile, ReadError> {
    read_header(&mut input)?;
    let mut profile = Profile::default();
    let mut inflater = Inflater { decoder: Decoder::new()?, output: Vec::new(), total: 0 };
    let mut offset = HEADER_BYTES;
    let mut ended = false;
    let fault = loop {
        let payload = match read_chunk(&mut input)? {
            Chunk::Whole(payload) => payload,
            Chunk::Absent if ended => break None,
            Chunk::Absent => break Some("is unfinished (dwell was killed, or is still recording) and ends"),
            Chunk::Cut => break Some("is cut short"),
            Chunk::Damaged => break Some("is damaged"),
        };
        let mut records = inflater.inflate(&payload)?;
        while !records.is_empty() {
            let record: Record;
            (record, records) =
                postcard::take_from_bytes(records).map_err(|_| Invalid("a record cannot be decoded"))?;
            ended = matches!(record, Record::End);
            record.apply(&mut profile)?;
        }
        offset += CHUNK_HEADER_BYTES + payload.len();
    };
    if let Some(fault) = fault {
        if offset == HEADER_BYTES {
            return Err(ReadError::NoData);
        }
        let text = format!("The file {fault} at byte {offset}; this is what comes before.");
        profile.notes.push(Note { about: None, text });
    }
    profile.validate()?;
    Ok(profile)
}

fn read_up_to(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(1 << 20));
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_header(input: &mut impl Read) -> Result<(), ReadError> {
    let header = read_up_to(input, HEADER_BYTES)?;
    if header.is_empty() {
        return Err(ReadError::Empty);
    }
    let version = header.strip_prefix(&MAGIC).ok_or(ReadError::NotDwell)?;
    match u32::from_le_bytes(version.try_into().map_err(|_| ReadError::NoData)?) {
        VERSION => Ok(()),
        other => Err(ReadError::Version(other)),
    }
}

enum Chunk {
    Whole(Vec<u8>),
    Absent,
    Cut,
    Damaged,
}

fn read_chunk(input: &mut impl Read) -> io::Result<Chunk> {
    let header = read_up_to(input, CHUNK_HEADER_BYTES)?;
    let (length, checksum) = match header.as_chunks() {
        (&[length, checksum], _) => (u32::from_le_bytes(length) as usize, u32::from_le_bytes(checksum)),
        ([], []) => return Ok(Chunk::Absent),
        _ => return Ok(Chunk::Cut),
    };
    if length == 0 || length > MAX_CHUNK_BYTES {
        return Ok(Chunk::Damaged);
    }
    let payload = read_up_to(input, length)?;
    Ok(if payload.len() < length {
        Chunk::Cut
    } else if crc32fast::hash(&payload) == checksum {
        Chunk::Whole(payload)
    } else {
        Chunk::Damaged
    })
}

struct Inflater {
    decoder: Decoder<'static>,
    output: Vec<u8>,
    total: u64,
}

impl Inflater {
    /// Decodes the next part of the stream.
    fn inflate(&mut self, payload: &[u8]) -> Result<&[u8], ReadError> {
        let mut input = InBuffer::around(payload);
        self.output.clear();
        // A full buffer may mean that the decoder holds more, even when the input is used up.
        while input.pos() < payload.len() || self.output.len() == self.output.capacity() {
            self.output.reserve(1 << 17);
            let filled = self.output.len();
            self.decoder
                .run(&mut input, &mut OutBuffer::around_pos(&mut self.output, filled))
                .map_err(|_| Invalid("a chunk cannot be decompressed"))?;
            self.total += (self.output.len() - filled) as u64;
            if self.output.len() >= MAX_CHUNK_BYTES || self.total > MAX_TOTAL_BYTES {
                return Err(ReadError::TooLarge);
            }
        }
        Ok(&self.output)
    }
}
