//! Opens a profile in any format.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use dwell_formats::{Error, Input};
use dwell_perf_data::FindBinary;
use dwell_profile::Profile;

use super::DEFAULT_FILE;
use super::naming::Naming;

type Imported = dwell_formats::Result<Profile>;

/// Reads the profile at `path`, or on standard input for `-`. `binaries` name its bare addresses.
pub fn read(path: &Path, binaries: &[PathBuf]) -> Result<Profile> {
    open(path, binaries).with_context(|| format!("cannot read {}", path.display()))
}

fn open(path: &Path, binaries: &[PathBuf]) -> Result<Profile> {
    if path == Path::new("-") {
        return decode(io::stdin().lock(), None, binaries);
    }
    if path == Path::new(DEFAULT_FILE) && !path.exists() {
        bail!("there is none in this folder; make one with `dwell record -- COMMAND`");
    }
    if dwell_perf_data::is_folder(path) {
        return import(binaries, |naming| perf_data(naming, |find| dwell_perf_data::read_folder(path, find)));
    }
    let file = File::open(path)?;
    let mut magic = [0; 4];
    if file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF" {
        bail!(
            "it is a program; record it with `dwell record -- {}`",
            Path::new(".").join(path.strip_prefix(".").unwrap_or(path)).display()
        );
    }
    decode(&file, file.metadata()?.is_file().then_some(&file), binaries)
}

fn decode(stream: impl Read, file: Option<&File>, binaries: &[PathBuf]) -> Result<Profile> {
    let mut input = Input::new(stream)?;
    if input.head().starts_with(&dwell_profile::file::MAGIC) {
        return Ok(dwell_profile::file::read(input)?);
    }
    if dwell_perf_data::recognise(input.head()) {
        let file = file.filter(|_| !input.is_compressed());
        return import(binaries, |naming| {
            perf_data(naming, |find| dwell_perf_data::read(&mut input, file, find))
        });
    }
    import(binaries, |naming| dwell_formats::read(&mut input, naming))
}

fn perf_data(naming: &mut Naming, read: impl FnOnce(FindBinary) -> Imported) -> Imported {
    let checked = |profile: Profile| profile.validate().map(|()| profile).map_err(Error::new);
    let outcome = read(&mut |module, is_program| naming.find(module, is_program)).and_then(checked);
    outcome.map_err(|error| error.in_format("perf.data"))
}

/// Reads another tool's file, with names from the binaries on this machine.
fn import(binaries: &[PathBuf], read: impl FnOnce(&mut Naming) -> Imported) -> Result<Profile> {
    let mut naming = Naming::new(binaries)?;
    let mut profile = read(&mut naming)?;
    profile.notes.extend(naming.into_notes());
    Ok(profile)
}
