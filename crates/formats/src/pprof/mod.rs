//! pprof's protocol buffers.

use std::io::{self, Write};

use dwell_profile::Profile;

use crate::{Error, Input, Result, Symbols, WriteOptions};

/// Whether a file that begins with these bytes is a pprof profile.
pub fn recognise(_head: &[u8]) -> bool {
    false
}

/// Reads a pprof profile.
pub fn read(_input: &mut Input, _symbols: &mut dyn Symbols) -> Result<Profile> {
    Err(Error::new("this format cannot be read yet"))
}

/// Refuses, before any file is made, a profile that lacks what the format needs.
pub fn check(_profile: &Profile, _options: WriteOptions) -> Result<()> {
    Err(Error::new("this format cannot be written yet"))
}

/// Writes a profile that has passed [`check`].
pub fn write(_profile: &Profile, _options: WriteOptions, _output: &mut dyn Write) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
