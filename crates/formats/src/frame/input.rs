//! The bytes of a file, without their wrapping.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::limits::{EXPANSION_RATIO, FREE_EXPANSION_BYTES, HEAD_BYTES, WHOLE_BYTES};
use crate::{Error, Lines, Result};

const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];

/// A stream with gzip undone, a byte-order mark removed, and UTF-16 turned into UTF-8.
pub struct Input<'a> {
    stream: Peeked<BufReader<Box<dyn Read + 'a>>>,
    compressed: bool,
}

/// A stream whose first bytes were read and put back.
type Peeked<R> = Chain<Cursor<Vec<u8>>, R>;

fn peek<R: Read>(mut stream: R, length: usize) -> io::Result<Peeked<R>> {
    let mut head = Vec::with_capacity(length);
    stream.by_ref().take(length as u64).read_to_end(&mut head)?;
    Ok(Cursor::new(head).chain(stream))
}

impl<'a> Input<'a> {
    /// Reads the beginning of `stream`, which needs no buffer.
    pub fn new(stream: impl Read + 'a) -> Result<Self> {
        let stream = peek(stream, GZIP_MAGIC.len())?;
        let compressed = *stream.get_ref().0.get_ref() == GZIP_MAGIC;
        let plain: Box<dyn Read> = if compressed { Box::new(Gunzip::new(stream)) } else { Box::new(stream) };
        let decoded: Box<dyn Read> =
            Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain));
        Ok(Self { stream: peek(BufReader::with_capacity(HEAD_BYTES, decoded), HEAD_BYTES)?, compressed })
    }

    /// The first [`HEAD_BYTES`], or all of a shorter file. Reading starts with them too.
    pub fn head(&self) -> &[u8] {
        self.stream.get_ref().0.get_ref()
    }

    /// Whether the file is gzipped.
    pub fn is_compressed(&self) -> bool {
        self.compressed
    }

    /// The rest, a line at a time.
    pub fn lines(&mut self) -> Lines<'_> {
        Lines::new(self)
    }

    /// The rest, for a format that cannot be read as a stream.
    pub fn read_all(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.take(WHOLE_BYTES).read_to_end(&mut bytes)?;
        if !self.fill_buf()?.is_empty() {
            let limit = WHOLE_BYTES >> 30;
            return Err(Error::at_byte(WHOLE_BYTES, format!("the limit for this format is {limit} GiB")));
        }
        Ok(bytes)
    }

    /// Reads what a reader left, because gzip's checksum comes last.
    pub(crate) fn finish(&mut self) -> Result<()> {
        if self.compressed {
            io::copy(self, &mut io::sink())?;
        }
        Ok(())
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.stream.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.stream.consume(amount);
    }
}

/// Decompresses, refuses a bomb, and says where in the compressed file a fault is.
struct Gunzip<R> {
    /// `Take` is there to count.
    decoder: MultiGzDecoder<io::Take<BufReader<R>>>,
    produced: u64,
}

impl<R: Read> Gunzip<R> {
    fn new(stream: R) -> Self {
        let counted = BufReader::with_capacity(HEAD_BYTES, stream).take(u64::MAX);
        Self { decoder: MultiGzDecoder::new(counted), produced: 0 }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.decoder.read(buffer);
        let consumed = u64::MAX - self.decoder.get_ref().limit();
        let fault = |what: &str| io::Error::other(format!("the gzip data is {what} at its byte {consumed}"));
        let length = outcome.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => fault("cut short"),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => fault("damaged"),
            _ => error,
        })?;
        self.produced += length as u64;
        if self.produced > FREE_EXPANSION_BYTES + consumed * EXPANSION_RATIO {
            return Err(io::Error::other(format!(
                "the gzip data expands more than {EXPANSION_RATIO} times, like a decompression bomb; \
                 if you trust it, unpack it first"
            )));
        }
        Ok(length)
    }
}
