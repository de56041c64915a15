//! Decides which source text may be shown beside a profile.
//!
//! A profile names paths, and may come from anyone. So a file is shown only if its content has the hash
//! that the profile holds, or if it lies in a folder that the user named.

use std::path::{Component, Path, PathBuf};

use dwell_profile::{File, FileId, Profile, SourceHash};
use rustc_hash::FxHashMap;

use crate::Gap;

/// Gaps of one kind name at most this many files.
const NAMED_FILES: usize = 3;

/// What was found for one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The lines as they were when the profile was recorded.
    Verified(Vec<String>),
    /// Lines from a named folder, which the profile has no hash to check.
    Unverified(Vec<String>),
    /// The file is not what it was when the profile was recorded.
    Changed,
    /// The file was edited after the binary was built.
    NewerThanBinary,
    /// There is no such file, or it may not be read.
    Missing,
}

/// The source files of a view.
#[derive(Clone, Debug, Default)]
pub struct Sources(FxHashMap<FileId, Source>);

impl Sources {
    /// Looks for each of `files` at its recorded path and in `folders`. `read` gives a file's content.
    pub fn load(
        profile: &Profile,
        files: impl IntoIterator<Item = FileId>,
        folders: &[PathBuf],
        read: impl Fn(&Path) -> Option<Vec<u8>>,
    ) -> Self {
        let mut found = FxHashMap::default();
        for id in files {
            found.entry(id).or_insert_with(|| find(&profile.files[id], folders, &read));
        }
        Self(found)
    }

    /// All lines of a file, if they may be shown.
    pub fn lines(&self, file: FileId) -> Option<&[String]> {
        match self.0.get(&file)? {
            Source::Verified(lines) | Source::Unverified(lines) => Some(lines),
            _ => None,
        }
    }

    /// The text of a line, counted from 1.
    pub fn line(&self, file: Option<FileId>, line: u32) -> Option<&str> {
        self.lines(file?)?.get((line as usize).checked_sub(1)?).map(String::as_str)
    }

    /// Says which files are withheld or doubtful, and why.
    pub fn gaps(&self, profile: &Profile) -> Vec<Gap> {
        self.gaps_among(profile, |_| true)
    }

    /// The same for a view of a whole program. If the recording found some source, the files that it did not
    /// find are taken for the system's libraries, whose source few people have, and are not mentioned.
    pub fn own_gaps(&self, profile: &Profile) -> Vec<Gap> {
        let was_found = |(&id, source): (_, &Source)| {
            profile.files[id].hash.is_some() || matches!(source, Source::Verified(_))
        };
        let has_some = self.0.iter().any(was_found);
        self.gaps_among(profile, |file| !has_some || file.hash.is_some())
    }

    fn gaps_among(&self, profile: &Profile, matters: impl Fn(&File) -> bool) -> Vec<Gap> {
        let mut by_cause = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (&id, source) in &self.0 {
            let cause = match source {
                Source::Verified(_) => continue,
                Source::Unverified(_) => "cannot be checked against the binary, so lines may have moved",
                Source::Changed => {
                    "changed since the recording, so not shown; give the old version with --source-dir"
                }
                Source::NewerThanBinary => {
                    "changed after the binary was built, so not shown; rebuild, or insist with --source-dir"
                }
                Source::Missing if !matters(&profile.files[id]) => continue,
                Source::Missing => "not found; name the folder with --source-dir",
            };
            by_cause.entry(cause).or_default().push(profile.files[id].name());
        }
        let gap = |(cause, mut names): (&str, Vec<&str>)| {
            names.sort_unstable();
            names.dedup();
            let more = match names.len().saturating_sub(NAMED_FILES) {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            names.truncate(NAMED_FILES);
            Gap { marker: None, text: format!("Source of {}{more}: {cause}.", names.join(", ")) }
        };
        by_cause.into_iter().map(gap).collect()
    }
}

fn find(file: &File, folders: &[PathBuf], read: impl Fn(&Path) -> Option<Vec<u8>>) -> Source {
    let lines = |content: &[u8]| String::from_utf8_lossy(content).lines().map(str::to_owned).collect();
    let mut in_folders = candidates(&file.path, folders).into_iter().filter_map(|path| read(&path));
    // The hash of a file that was edited after the build vouches for the wrong text.
    let Some(hash) = file.hash.filter(|_| !file.newer_than_binary) else {
        return match in_folders.next() {
            Some(content) => Source::Unverified(lines(&content)),
            None if file.newer_than_binary => Source::NewerThanBinary,
            None => Source::Missing,
        };
    };
    let mut outcome = Source::Missing;
    for content in read(Path::new(&file.path)).into_iter().chain(in_folders) {
        if SourceHash::of(&content) == hash {
            return Source::Verified(lines(&content));
        }
        outcome = Source::Changed;
    }
    outcome
}

/// Each ending of `path` under each folder, longest first. None of them can climb out of its folder.
fn candidates(path: &str, folders: &[PathBuf]) -> Vec<PathBuf> {
    /// More than any real tree has, and few enough that a made-up path cannot keep dwell busy.
    const LONGEST_ENDING: usize = 64;
    let parts = Path::new(path).components().rev().take_while(|part| matches!(part, Component::Normal(_)));
    let mut parts: Vec<_> = parts.take(LONGEST_ENDING).collect();
    parts.reverse();
    let endings = (0..parts.len()).map(|start| parts[start..].iter().collect::<PathBuf>());
    endings.flat_map(|ending| folders.iter().map(move |folder| folder.join(&ending))).collect()
}
