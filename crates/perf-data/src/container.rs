//! Cuts a stream into records, and unpacks those that `perf record -z` has compressed.

use std::io::{self, Read};

use dwell_formats::{Error, Place, Result};
use dwell_record::perf_records::{Fields, HEADER_BYTES};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

/// Several of the largest records, and small enough to stay in the processor's cache.
const BUFFER_BYTES: usize = 256 << 10;

/// Records that are followed by data which their size leaves out.
const TRACING_DATA: u32 = 66;
const HARDWARE_TRACE: u32 = 71;
/// Pieces of one zstd stream. The second kind has a length, and padding.
const COMPRESSED: u32 = 81;
const COMPRESSED_PADDED: u32 = 83;

/// Stack copies are mostly padding and shrink a thousand times, but every real record has a time of its own,
/// which takes a few bytes however it is compressed.
const EXPANSION_RATIO: u64 = 8192;
const FREE_BYTES: u64 = 64 << 20;
const FREE_RECORDS: u64 = 1 << 20;

/// Gets the kind and all the bytes of each record. Its errors are given the record's place.
pub type Visit<'a> = &'a mut dyn FnMut(u32, &[u8]) -> Result<()>;

/// Bytes that arrive in any pieces and leave as whole records.
struct Buffer {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Buffer {
    fn new() -> Self {
        Self { bytes: vec![0; BUFFER_BYTES], start: 0, end: 0 }
    }

    fn next_record(&mut self) -> Result<Option<(u32, &[u8])>> {
        let unread = &self.bytes[self.start..self.end];
        let mut header = Fields(unread);
        let Some((kind, flags_and_size)) = header.u32().zip(header.u32()) else { return Ok(None) };
        let size = (flags_and_size >> 16) as usize;
        if size < HEADER_BYTES || kind == 0 || kind > u8::MAX.into() {
            return Err(Error::new(format!(
                "a record has the type {kind} and {size} bytes, so the file is damaged"
            )));
        }
        Ok(unread.get(..size).inspect(|_| self.start += size).map(|record| (kind, record)))
    }

    /// Where the next bytes go, once all whole records are taken.
    fn room(&mut self) -> &mut [u8] {
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        &mut self.bytes[self.end..]
    }

    fn is_empty(&self) -> bool {
        self.start == self.end
    }
}

/// The records of one stream.
pub struct Records<'a> {
    stream: Box<dyn Read + 'a>,
    /// Where in its file the next record is.
    offset: u64,
    buffer: Buffer,
    inflater: Option<Inflater>,
    /// How many bytes that are no record come first.
    skipping: u64,
}

impl<'a> Records<'a> {
    /// `stream` begins at `offset` in its file.
    pub fn new(stream: impl Read + 'a, offset: u64) -> Self {
        Self { stream: Box::new(stream), offset, buffer: Buffer::new(), inflater: None, skipping: 0 }
    }

    /// Visits some more records. Returns false at the end.
    pub fn advance(&mut self, visit: Visit) -> Result<bool> {
        self.visit_some(visit).map_err(|error| error.at(Place::Byte(self.offset)))
    }

    fn visit_some(&mut self, visit: Visit) -> Result<bool> {
        let length = read_some(&mut self.stream, self.buffer.room())?;
        self.buffer.end += length;
        while self.visit_next(visit)? {}
        let is_inside = |inflater: &Inflater| !inflater.buffer.is_empty();
        if length == 0
            && (!self.buffer.is_empty() || self.skipping > 0 || self.inflater.as_ref().is_some_and(is_inside))
        {
            return Err(Error::new("the data ends in the middle of a record, so the file is cut short"));
        }
        Ok(length > 0)
    }

    /// Returns false if the buffer holds no whole record.
    fn visit_next(&mut self, visit: Visit) -> Result<bool> {
        let skipped = self.skipping.min((self.buffer.end - self.buffer.start) as u64);
        self.buffer.start += skipped as usize;
        (self.offset, self.skipping) = (self.offset + skipped, self.skipping - skipped);
        let Some((kind, record)) = self.buffer.next_record()? else { return Ok(false) };
        let mut fields = Fields(&record[HEADER_BYTES..]);
        match kind {
            TRACING_DATA => self.skipping = fields.u32().unwrap_or(0).into(),
            HARDWARE_TRACE => self.skipping = fields.u64().unwrap_or(0),
            COMPRESSED | COMPRESSED_PADDED => {
                let length = if kind == COMPRESSED { Some(fields.0.len() as u64) } else { fields.u64() };
                let packed = length.and_then(|length| fields.bytes(length));
                let packed =
                    packed.ok_or_else(|| Error::new("a compressed record is shorter than it says"))?;
                let inflater = match &mut self.inflater {
                    Some(inflater) => inflater,
                    absent => absent.insert(Inflater::new()?),
                };
                inflater.add(packed, visit)?;
            }
            _ => visit(kind, record)?,
        }
        self.offset += record.len() as u64;
        Ok(true)
    }
}

fn read_some(stream: &mut dyn Read, room: &mut [u8]) -> io::Result<usize> {
    loop {
        match stream.read(room) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

struct Inflater {
    decoder: Decoder<'static>,
    buffer: Buffer,
    packed_bytes: u64,
    bytes: u64,
    records: u64,
}

impl Inflater {
    fn new() -> io::Result<Self> {
        Ok(Self { decoder: Decoder::new()?, buffer: Buffer::new(), packed_bytes: 0, bytes: 0, records: 0 })
    }

    /// A record can begin in one piece and end in another.
    fn add(&mut self, packed: &[u8], visit: Visit) -> Result<()> {
        let mut input = InBuffer::around(packed);
        self.packed_bytes += packed.len() as u64;
        loop {
            let mut output = OutBuffer::around(self.buffer.room());
            let outcome = self.decoder.run(&mut input, &mut output);
            outcome.map_err(|error| Error::new(format!("the compressed data is damaged ({error})")))?;
            let (length, was_full) = (output.pos(), output.pos() == output.capacity());
            self.buffer.end += length;
            self.bytes += length as u64;
            while let Some((kind, record)) = self.buffer.next_record()? {
                visit(kind, record)?;
                self.records += 1;
            }
            if self.bytes > FREE_BYTES + self.packed_bytes * EXPANSION_RATIO
                || self.records > FREE_RECORDS + self.packed_bytes
            {
                return Err(Error::new("the compressed data expands like a decompression bomb"));
            }
            if input.pos() == packed.len() && !was_full {
                return Ok(());
            }
        }
    }
}
