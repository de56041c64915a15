//! The callgrind format, of which cachegrind's is a part.
//!
//! A file has a header of `key: value` lines, then self costs by position, with the inclusive cost of each
//! call. It has no stacks, so each position becomes a stack of one location and each call an arc.

mod body;
mod gather;
mod header;
mod words;
mod writer;

use self::body::Body;
use self::header::Header;
pub use self::writer::write;
use crate::{Input, Line, Lines, Place, Result, Symbols};

/// The first line of a recent file.
const SIGNATURE: &str = "# callgrind format";
/// What Valgrind writes for a name that it does not know.
const UNKNOWN: &str = "???";
/// Starts a comment with the inclusive cost of the current function, which under recursion no sum of calls gives.
const INCLUSIVE: &str = "# dwell inclusive:";
/// The header line of a file that dwell derived from stacks. The format cannot leave a count of calls out.
const UNCOUNTED: &str = "desc: Calls: not counted; each count is the number of samples under the call";

/// Whether a file that begins with these bytes is a callgrind or cachegrind profile.
pub fn recognise(head: &[u8]) -> bool {
    let lines = Line::all_in(head).map(|line| line.bytes.trim_ascii_start());
    let is_in_header = |line: &&[u8]| line.starts_with(b"#") || Header::is_known(line);
    let mut header = lines.take_while(is_in_header);
    header.any(|line| line == SIGNATURE.as_bytes() || line.starts_with(b"events:"))
}

/// Reads a callgrind or cachegrind profile.
pub fn read(input: &mut Input, _symbols: &mut dyn Symbols) -> Result<dwell_profile::Profile> {
    let (mut lines, mut body) = (Lines::new(input), Body::default());
    while let Some(line) = lines.next_filled()? {
        body.read(line.bytes.trim_ascii_start()).map_err(|error| error.at(line.place()))?;
    }
    body.finish().map_err(|error| error.at(Place::Line(lines.number())))
}
