//! The user's tree: which files are a build's products, and how to put the right ones back.
//!
//! Products are object files, archives, shared libraries and programs. They are told by name and content,
//! so this works under any build system. Nothing else in the tree is ever changed.

mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use walkdir::{DirEntry, WalkDir};

pub use self::snapshot::{Snapshot, copy};
use crate::tools;

const OBJECTS: [&str; 6] = ["o", "lo", "obj", "os", "gch", "pch"];
const ARCHIVES: [&str; 4] = ["a", "la", "rlib", "rmeta"];
/// Files that mark the top of a configured build folder.
const BUILD_FOLDERS: [&str; 3] = ["CMakeCache.txt", "build.ninja", "config.status"];
/// Files that mark a folder of other tools' caches.
const CACHES: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const MOST_FILES: usize = 2_000_000;
/// Older than any source, so that a build system makes the file again. Zero means "missing" to some.
const STALE: Duration = Duration::from_secs(1);

/// Changes when a file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    modified: SystemTime,
    size: u64,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        Some(Self { modified: metadata.modified().ok()?, size: metadata.len() })
    }
}

pub struct Tree {
    /// Full paths, as the user gave them.
    pub artifacts: Vec<PathBuf>,
    /// The products as they were before dwell came.
    pub earlier: Snapshot,
    /// Every product that has changed since, and whether by dwell's flags.
    touched: BTreeMap<PathBuf, bool>,
}

impl Tree {
    /// Saves the present products in `folder`.
    pub fn new(artifacts: &[PathBuf], folder: PathBuf) -> Result<Self> {
        let artifacts = artifacts.iter().map(|path| real_folder(path)).collect::<Result<Vec<_>>>()?;
        if let Some(folder) = artifacts.iter().find(|path| path.is_dir()) {
            bail!("--artifact {} is a folder; name the program or library", folder.display());
        }
        let earlier = Snapshot::take(folder, products(&artifacts)?.into_keys().collect())?;
        Ok(Self { artifacts, earlier, touched: BTreeMap::new() })
    }

    /// Runs a build with every object file and artifact out of date. Returns the products that it wrote.
    pub fn rebuild(
        &mut self,
        adds_flags: bool,
        build: impl FnOnce() -> Result<()>,
    ) -> Result<BTreeSet<PathBuf>> {
        let before = products(&self.artifacts)?;
        let artifacts = self.real_artifacts();
        let stale = SystemTime::UNIX_EPOCH + STALE;
        let outdated =
            || before.iter().filter(|(path, _)| has_ending(path, &OBJECTS) || artifacts.contains(path));
        outdated().for_each(|(path, _)| set_time(path, stale));
        let built = build();
        for (path, stamp) in
            outdated().filter(|(path, _)| Stamp::of(path).is_some_and(|it| it.modified == stale))
        {
            set_time(path, stamp.modified);
        }
        let after = products(&self.artifacts)?;
        for path in before.keys().chain(after.keys()).filter(|&path| before.get(path) != after.get(path)) {
            *self.touched.entry(path.clone()).or_default() |= adds_flags;
        }
        built?;
        Ok(after
            .into_iter()
            .filter(|(path, stamp)| before.get(path) != Some(stamp))
            .map(|(path, _)| path)
            .collect())
    }

    /// The artifacts, with links followed.
    pub fn real_artifacts(&self) -> Vec<PathBuf> {
        self.artifacts.iter().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone())).collect()
    }

    /// Those products of a build that decide how fast the artifacts run. A load tool that the project also
    /// builds is not among them, unless an artifact is a script and so might run any program.
    pub fn running_parts<'a>(&self, build: &'a Snapshot) -> Vec<&'a PathBuf> {
        let artifacts = self.real_artifacts();
        let has_script = artifacts.iter().any(|path| !is_elf(&build.copy_of(path)));
        let is_program = |path: &Path| !has_ending(path, &OBJECTS) && !has_ending(path, &ARCHIVES);
        let runs = |path: &&PathBuf| {
            artifacts.contains(path) || is_library(path) || (has_script && is_program(path))
        };
        build.paths.iter().filter(runs).collect()
    }

    /// Puts some of a build's products in place.
    pub fn install<'a>(
        &mut self,
        build: &Snapshot,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<()> {
        paths.into_iter().try_for_each(|path| {
            self.touched.insert(path.clone(), true);
            build.restore(path)
        })
    }

    /// Takes every change since the start for dwell's, when the process that knew better has been killed.
    pub fn claim_changes(&mut self) -> Result<()> {
        let paths = products(&self.artifacts)?.into_keys().chain(self.earlier.paths.iter().cloned());
        self.touched.extend(paths.filter(|path| !self.earlier.is_in_place(path)).map(|path| (path, true)));
        Ok(())
    }

    /// Gives each product that changed its version from the first of `builds` that has one. If none has,
    /// a product of dwell's flags is removed.
    pub fn settle(&self, builds: &[&Snapshot]) -> Result<()> {
        let settle =
            |(path, &by_flags): (&PathBuf, &bool)| match builds.iter().find(|it| it.paths.contains(path)) {
                Some(build) => build.restore(path),
                None if by_flags && Stamp::of(path).is_some() => Ok(fs::remove_file(path)?),
                None => Ok(()),
            };
        // One failure must not keep the other files from coming back.
        let failed: Vec<_> = self.touched.iter().filter(|&product| settle(product).is_err()).collect();
        // A full disk has no room for both versions of a file.
        failed.iter().for_each(|(path, _)| _ = fs::remove_file(path));
        failed.into_iter().map(settle).fold(Ok(()), Result::and)
    }
}

/// A full path whose folder is spelled as a walk spells it, as far as that folder exists.
fn real_folder(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let real = path
        .ancestors()
        .skip(1)
        .find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    Ok(real.unwrap_or(path))
}

/// The products in the current folder and in the artifacts' build folders.
fn products(artifacts: &[PathBuf]) -> Result<BTreeMap<PathBuf, Stamp>> {
    let here = std::env::current_dir()?;
    let mut roots = BTreeSet::from([here.clone()]);
    for folder in artifacts.iter().filter_map(|path| path.parent()) {
        let configured =
            folder.ancestors().find(|it| BUILD_FOLDERS.iter().any(|name| it.join(name).exists()));
        roots.extend(configured.or(folder.starts_with(&here).then_some(folder)).map(Path::to_owned));
    }
    let found = files(&roots)?.into_iter().filter(|path| is_product(path));
    let named = artifacts.iter().cloned().chain(artifacts.iter().flat_map(fs::canonicalize));
    Ok(found.chain(named).filter_map(|path| Stamp::of(&path).map(|stamp| (path, stamp))).collect())
}

/// The files and links below some folders, but for hidden folders and caches.
pub fn files(roots: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
    let is_skipped = |entry: &DirEntry| {
        let (path, name) = (entry.path(), tools::name(entry.path()));
        // libtool keeps the real libraries and programs in `.libs`.
        let is_foreign = (name.starts_with('.') && name != ".libs") || name == "node_modules";
        is_foreign || roots.contains(path) || CACHES.iter().any(|mark| path.join(mark).exists())
    };
    let mut found = BTreeSet::new();
    for root in roots {
        let walk = WalkDir::new(root).same_file_system(true).into_iter();
        let entries = walk.filter_entry(|it| it.depth() == 0 || !it.file_type().is_dir() || !is_skipped(it));
        for entry in entries.flatten().filter(|it| it.file_type().is_file() || it.file_type().is_symlink()) {
            found.insert(entry.into_path());
            ensure!(
                found.len() <= MOST_FILES,
                "{} holds over {MOST_FILES} files; run dwell in the project's folder",
                root.display()
            );
        }
    }
    Ok(found)
}

pub fn is_product(path: &Path) -> bool {
    let is_program =
        || path.symlink_metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0) && is_elf(path);
    let is_named = has_ending(path, &OBJECTS) || has_ending(path, &ARCHIVES) || is_library(path);
    (is_named && File::open(path).is_ok()) || is_program()
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|it| *it == ending))
}

fn is_library(path: &Path) -> bool {
    tools::name(path).trim_end_matches(|it: char| it == '.' || it.is_ascii_digit()).ends_with(".so")
}

pub fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}

/// A file that is another user's stays as it is. So does what a link points to.
fn set_time(path: &Path, time: SystemTime) {
    if !path.is_symlink() {
        _ = File::open(path).and_then(|file| file.set_modified(time));
    }
}

/// A path as the user would write it.
pub fn shown(path: &Path) -> String {
    path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path).display().to_string()
}
