//! The sizes past which a file is refused.
//!
//! Besides these, a reader never allocates on the word of a length field, only for bytes that it has seen.

/// How much of a file its format is recognised by.
pub const HEAD_BYTES: usize = 64 << 10;

/// The longest line of a text format: a folded stack of 100,000 frames with long names.
pub const LINE_BYTES: usize = 32 << 20;

/// The largest file, after decompression, of a format that cannot be read as a stream.
pub const WHOLE_BYTES: u64 = 1 << 30;

/// Gzip may expand to this size at any ratio.
pub const FREE_EXPANSION_BYTES: u64 = 8 << 20;

/// How many times larger than its input gzip's output may be beyond that. Profiles reach about 100.
pub const EXPANSION_RATIO: u64 = 250;

/// The most frames on one stack, as in a recording.
pub const DEPTH: usize = 1 << 20;

/// The most that the names of all functions may take, in formats where many can share one long string.
pub const NAME_BYTES: usize = 256 << 20;

/// The most metrics in one file. Each costs every sample eight bytes.
pub const METRICS: usize = 256;
