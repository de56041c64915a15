//! Branch counts for BOLT.

use std::io::{self, Write};

use dwell_profile::Profile;

use crate::{Error, Result, WriteOptions};

/// Refuses, before any file is made, a profile that lacks what the format needs.
pub fn check(_profile: &Profile, _options: WriteOptions) -> Result<()> {
    Err(Error::new("this format cannot be written yet"))
}

/// Writes a profile that has passed [`check`].
pub fn write(_profile: &Profile, _options: WriteOptions, _output: &mut dyn Write) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
