//! Reads perf.data through dwell's unwinder.

use std::fs::File;
use std::path::PathBuf;

use dwell_formats::{Error, Input, Result};
use dwell_profile::Profile;

/// Whether a file that begins with these bytes is a perf.data.
pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP")
}

/// Reads a perf.data. The caller validates the result.
///
/// `input` yields it from its first byte. `file` holds the same bytes, if they are in a regular file that is not
/// compressed; it shares its position with `input`. `binaries` are those that the user named.
pub fn read(_input: &mut Input, _file: Option<&File>, _binaries: &[PathBuf]) -> Result<Profile> {
    Err(Error::new("this format cannot be read yet"))
}
