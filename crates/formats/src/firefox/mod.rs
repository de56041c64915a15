//! The Firefox Profiler's two formats: the "gecko" one that Firefox and `perf script report gecko` write, and
//! the "processed" one that the viewer saves and samply writes.
//!
//! Both are read by the columns that a file has and not by its version number, of which there are over 70.

mod gecko;
mod processed;
mod threads;
mod write;

use dwell_profile::Profile;
use serde::Deserialize;

pub use write::write;

use self::threads::Meta;
use crate::json::parse;
use crate::{Draft, Result, Symbols};

#[derive(Deserialize)]
struct Header {
    meta: Meta,
}

/// What the old Performance panel of Firefox saved.
#[derive(Deserialize)]
struct Wrapper<'a> {
    #[serde(borrow)]
    profile: gecko::Process<'a>,
}

pub(crate) fn read(text: &[u8], symbols: &mut dyn Symbols) -> Result<Profile> {
    let mut draft = Draft::default();
    match parse::<Header>(text)?.meta.preprocessed_profile_version {
        Some(_) => processed::add(&parse(text)?, &mut draft, symbols)?,
        None => gecko::add(&parse(text)?, &mut draft)?,
    }
    threads::finish(draft)
}

pub(crate) fn read_wrapped(text: &[u8]) -> Result<Profile> {
    let mut draft = Draft::default();
    gecko::add(&parse::<Wrapper>(text)?.profile, &mut draft)?;
    threads::finish(draft)
}
