//! Copies of a build's products, with their times.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Stamp;

/// A folder in which each file lies under its own full path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    folder: PathBuf,
    pub paths: BTreeSet<PathBuf>,
}

impl Snapshot {
    pub fn take(folder: PathBuf, paths: BTreeSet<PathBuf>) -> Result<Self> {
        let snapshot = Self { folder, paths };
        snapshot.remove();
        snapshot
            .paths
            .iter()
            .try_for_each(|path| copy(path, &snapshot.copy_of(path)))
            .inspect_err(|_| snapshot.remove())?;
        Ok(snapshot)
    }

    pub fn copy_of(&self, path: &Path) -> PathBuf {
        self.folder.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Whether the file in the tree is this snapshot's.
    pub fn is_in_place(&self, path: &Path) -> bool {
        let target = |path: &Path| fs::read_link(path).ok();
        let saved = self.copy_of(path);
        if saved.is_symlink() { target(&saved) == target(path) } else { Stamp::of(&saved) == Stamp::of(path) }
    }

    pub fn restore(&self, path: &Path) -> Result<()> {
        if self.is_in_place(path) { Ok(()) } else { copy(&self.copy_of(path), path) }
    }

    pub fn remove(&self) {
        _ = fs::remove_dir_all(&self.folder);
    }
}

/// Copies a file or a link with its time, mode and owner. It replaces in one step, even a running program.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let (original, folder) = (from.symlink_metadata()?, to.with_file_name("."));
        fs::create_dir_all(folder.components().as_path())?;
        let fresh = tempfile::Builder::new().make_in(folder, |fresh| {
            if original.is_symlink() {
                return symlink(fs::read_link(from)?, fresh);
            }
            let mut file = File::create_new(fresh)?;
            let copied = io::copy(&mut File::open(from)?, &mut file).and_then(|_| {
                // Only root can give a file away. It comes first, since it clears a set-user-id bit.
                _ = lchown(fresh, Some(original.uid()), Some(original.gid()));
                file.set_permissions(original.permissions())?;
                file.set_modified(original.modified()?)
            });
            copied.inspect_err(|_| _ = fs::remove_file(fresh))
        })?;
        Ok(fresh.persist(to)?)
    };
    attempt().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
