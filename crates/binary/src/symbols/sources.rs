//! Notes what each source file held, so that a viewer can tell whether it still does.

use std::path::{Component, Path, PathBuf};

use dwell_profile::{Builder, File, FileId, SourceHash};
use rustc_hash::FxHashMap;

use crate::Binary;

/// A larger file is not hashed, so its text is never shown unasked.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// The source files of one binary, by the path that its debug data gives.
#[derive(Default)]
pub(super) struct Sources(FxHashMap<String, FileId>);

impl Sources {
    pub fn file(&mut self, path: &str, binary: &Binary, builder: &mut Builder) -> FileId {
        if let Some(&id) = self.0.get(path) {
            return id;
        }
        let plain = without_dots(Path::new(path));
        let metadata = (!binary.search.skips_sources)
            .then(|| plain.metadata().ok())
            .flatten()
            .filter(|it| it.is_file() && (1..=MAX_SOURCE_BYTES).contains(&it.len()));
        let modified = metadata.as_ref().and_then(|metadata| metadata.modified().ok());
        let id = builder.file(File {
            path: plain.to_string_lossy().into_owned(),
            hash: metadata.and_then(|_| std::fs::read(&plain).ok()).map(|content| SourceHash::of(&content)),
            newer_than_binary: binary.modified.is_some() && modified > binary.modified,
        });
        self.0.insert(path.to_owned(), id);
        id
    }
}

/// One header is reached by many paths, such as `src/../include/a.h`. They must give one file.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}
