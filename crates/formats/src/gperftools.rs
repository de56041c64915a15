//! The CPU and heap profiles of gperftools.

use dwell_profile::Profile;

use crate::{Error, Input, Result, Symbols};

/// Whether a file that begins with these bytes is a gperftools profile.
pub fn recognise(_head: &[u8]) -> bool {
    false
}

/// Reads a gperftools profile.
pub fn read(_input: &mut Input, _symbols: &mut dyn Symbols) -> Result<Profile> {
    Err(Error::new("this format cannot be read yet"))
}
