//! Reads source files for the views that quote them.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use dwell_analysis::source::Sources;
use dwell_profile::{FileId, Profile};

/// Anything larger is not taken for source.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// Where source may come from.
#[derive(clap::Args)]
pub struct SourceArgs {
    /// Look for source files in this folder too, and show them even if they cannot be checked
    #[arg(long, value_name = "DIR", value_parser = crate::input::folder)]
    source_dir: Vec<PathBuf>,
}

impl SourceArgs {
    /// Loads those of `files` that may be shown.
    pub fn load(&self, profile: &Profile, files: impl IntoIterator<Item = FileId>) -> Sources {
        Sources::load(profile, files, &self.source_dir, read)
    }
}

/// The path comes from a profile, so it may name a device, a pipe or an endless file in `/proc`.
fn read(path: &Path) -> Option<Vec<u8>> {
    let size = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    if !(1..=MAX_SOURCE_BYTES).contains(&size) {
        return None;
    }
    let mut content = Vec::new();
    fs::File::open(path).ok()?.take(size).read_to_end(&mut content).ok()?;
    Some(content)
}
