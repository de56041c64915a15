//! The `.dwell` file, which `docs/file-format.md` specifies.
//!
//! After the header come checksummed chunks. Together they hold one zstd stream, flushed at the end of
//! each chunk, so later chunks compress against earlier ones and every prefix of whole chunks can be
//! read. A chunk decodes to a list of records, with definitions before their use. There is no index.

mod columns;
mod reader;
mod record;
mod writer;

pub use reader::{ReadError, read};
pub use writer::{Writer, write};

/// The first bytes of every file. The line feed exposes a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"\x89dwell\r\n";

/// The format version that this release writes.
pub const VERSION: u32 = 1;

/// The most that one chunk may hold, before or after compression.
const MAX_CHUNK_BYTES: usize = 256 << 20;

/// The most that all chunks may hold after decompression: about 400 million samples.
const MAX_TOTAL_BYTES: u64 = 4 << 30;
