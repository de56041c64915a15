//! The text that `perf script` prints.

use dwell_profile::Profile;

use crate::{Error, Input, Result, Symbols};

/// Whether a file that begins with these bytes is perf script text.
pub fn recognise(_head: &[u8]) -> bool {
    false
}

/// Reads perf script text.
pub fn read(_input: &mut Input, _symbols: &mut dyn Symbols) -> Result<Profile> {
    Err(Error::new("this format cannot be read yet"))
}
