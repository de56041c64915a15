//! Other tools' files, one module a format.
//!
//! An [`Input`] undoes gzip and byte-order marks and shows the first bytes, by which [`read`] picks a reader.
//! A reader streams the rest into a [`Draft`]. What every reader needs lies in `frame`.

#![forbid(unsafe_code)]

pub mod bolt;
pub mod callgrind;
mod cpuprofile;
pub mod firefox;
pub mod folded;
mod frame;
mod gperftools;
mod gprof;
mod hprof;
mod jfr;
mod json;
pub mod llvm_sample;
mod massif;
pub mod perf_script;
pub mod pprof;
pub mod speedscope;

use std::path::Path;

use dwell_profile::{MetricId, Profile};

pub use frame::draft::Draft;
pub use frame::error::{Error, Place, Result};
pub use frame::executed::Executed;
pub use frame::input::Input;
pub use frame::limits;
pub use frame::lines::{Line, Lines};
pub use frame::symbols::{Address, BareAddress, NoSymbols, Symbols};

/// One format that can be read.
pub struct Reader {
    /// What messages call it.
    pub name: &'static str,
    /// Whether a file that begins with these bytes is of this format. See [`Input::head`].
    pub recognise: fn(&[u8]) -> bool,
    /// Reads a file from its first byte. [`read`] validates the result.
    pub read: fn(&mut Input, &mut dyn Symbols) -> Result<Profile>,
}

/// Every reader. The first that recognises a file gets it, so the vaguest formats come last.
pub const READERS: &[Reader] = &[
    Reader { name: "JFR", recognise: jfr::recognise, read: jfr::read },
    Reader { name: "gmon.out", recognise: gprof::gmon::recognise, read: gprof::gmon::read },
    Reader { name: "hprof", recognise: hprof::recognise, read: hprof::read },
    Reader { name: "JSON", recognise: json::recognise, read: json::read },
    Reader { name: "massif", recognise: massif::recognise, read: massif::read },
    Reader { name: "gperftools", recognise: gperftools::recognise, read: gperftools::read },
    Reader { name: "callgrind", recognise: callgrind::recognise, read: callgrind::read },
    Reader { name: "perf script", recognise: perf_script::recognise, read: perf_script::read },
    Reader { name: "pprof", recognise: pprof::recognise, read: pprof::read },
    Reader { name: "gprof text", recognise: gprof::text::recognise, read: gprof::text::read },
    Reader { name: "folded stacks", recognise: folded::recognise, read: folded::read },
];

/// Reads a valid profile in any format of [`READERS`]. `symbols` names the addresses that it leaves bare.
pub fn read(input: &mut Input, symbols: &mut dyn Symbols) -> Result<Profile> {
    if input.head().is_empty() {
        return Err(Error::new("the file is empty"));
    }
    let reader = READERS.iter().find(|reader| (reader.recognise)(input.head()));
    let reader = reader.ok_or_else(|| unknown(input.head()))?;
    let checked = (reader.read)(input, symbols).and_then(|profile| {
        profile.validate().map_err(Error::new)?;
        input.finish().map(|()| profile)
    });
    checked.map_err(|error| error.in_format(reader.name))
}

fn unknown(head: &[u8]) -> Error {
    const QUOTED_BYTES: usize = 24;
    if head.contains(&b'\r') && !head.contains(&b'\n') && !head.contains(&0) {
        return Error::at_line(1, frame::lines::LONE_RETURN);
    }
    let start = head[..head.len().min(QUOTED_BYTES)].escape_ascii();
    Error::new(format!("it is in no format that dwell reads (it begins with \"{start}\")"))
}

/// What the user chose for an export.
#[derive(Clone, Copy, Debug)]
pub struct WriteOptions<'a> {
    /// The metric to write, or the default one in a format that holds several.
    pub metric: MetricId,
    /// The executable or library that is meant, in a format that describes only one.
    pub binary: Option<&'a Path>,
}
