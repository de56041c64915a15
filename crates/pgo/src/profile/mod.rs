//! From pools of raw counts to a profile that the compilers read.
//!
//! A pool is a folder with gcc's `.gcda` files, each named after its object, or LLVM's `.profraw` files.

mod gcda;
pub mod llvm;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use self::gcda::Counts;
use crate::shim::Compiler;
use crate::tree::copy;

/// The forms that a profile takes. Its folder has one for each compiler that needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A folder of gcc's counters.
    Gcc,
    /// The counters of clang and rustc.
    Llvm,
    /// The executions of each line, from `dwell count`, which clang takes as samples.
    Lines,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Gcc, Self::Llvm, Self::Lines];

    pub fn within(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Self::Gcc => "dwell.gcda",
            Self::Llvm => "dwell.profdata",
            Self::Lines => "dwell.prof",
        })
    }
}

/// Whether a folder holds a profile for some compiler.
pub fn exists(folder: &Path) -> bool {
    Kind::ALL.iter().any(|kind| kind.within(folder).exists())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Merged {
    /// How many functions ran.
    pub functions: usize,
    /// Raw files that were cut short, damaged, or of other code.
    pub skipped: Vec<PathBuf>,
}

impl Merged {
    pub fn note(&self) -> Option<String> {
        let first = self.skipped.first()?.display();
        Some(format!(
            "Left out {} raw profiles that are cut short or of another build, such as {first}.",
            self.skipped.len()
        ))
    }
}

/// Merges pools into the folder `output`, which is new.
pub fn merge(
    pools: &[PathBuf],
    output: &Path,
    compilers: &[Compiler],
    tool: Option<&Path>,
) -> Result<Merged> {
    fs::create_dir_all(output)?;
    let mut merged = merge_gcc(pools, &Kind::Gcc.within(output))?;
    let raw: Vec<_> = files(pools, "profraw")?.into_iter().map(|(path, _)| path).collect();
    if !raw.is_empty() {
        let llvm = llvm::merge(&raw, &Kind::Llvm.within(output), compilers, tool)?;
        merged.functions += llvm.functions;
        merged.skipped.extend(llvm.skipped);
    }
    ensure!(merged.functions > 0 || merged.skipped.is_empty(), "every raw profile is cut short or damaged");
    Ok(merged)
}

/// Makes one pool of several, with no tool: the host that trains may have none. Returns its number of files.
pub fn gather(pools: &[PathBuf], output: &Path) -> Result<usize> {
    merge_gcc(pools, output)?;
    for (index, (path, _)) in files(pools, "profraw")?.iter().enumerate() {
        copy(path, &output.join(format!("{index}.profraw")))?;
    }
    Ok(WalkDir::new(output).into_iter().flatten().filter(|entry| entry.file_type().is_file()).count())
}

/// Replaces the profile in the folder `to` with that in `from`. If the disk is full, the old one stays.
pub fn replace(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let fresh = tempfile::tempdir_in(to)?;
    let entries = Kind::ALL.iter().flat_map(|kind| WalkDir::new(kind.within(from))).flatten();
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        copy(file.path(), &fresh.path().join(file.path().strip_prefix(from)?))?;
    }
    for [fresh, kept] in Kind::ALL.map(|kind| [kind.within(fresh.path()), kind.within(to)]) {
        _ = fs::remove_file(&kept).or_else(|_| fs::remove_dir_all(&kept));
        if fresh.exists() {
            fs::rename(fresh, kept)?;
        }
    }
    Ok(())
}

fn merge_gcc(pools: &[PathBuf], output: &Path) -> Result<Merged> {
    let (mut sums, mut skipped) = (BTreeMap::new(), Vec::new());
    for (path, name) in files(pools, "gcda")? {
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let added = Counts::parse(&bytes).and_then(|counts| match sums.entry(name) {
            Entry::Vacant(entry) => Some(_ = entry.insert(counts)),
            Entry::Occupied(mut sum) => sum.get().plus(&counts).map(|both| _ = sum.insert(both)),
        });
        skipped.extend(added.is_none().then_some(path));
    }
    for (name, counts) in &sums {
        let path = output.join(name);
        let written =
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, counts.to_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(Merged { functions: sums.values().map(Counts::functions).sum(), skipped })
}

/// Each file with this ending, and its name within its pool.
fn files(pools: &[PathBuf], ending: &str) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut found = Vec::new();
    for pool in pools {
        for entry in WalkDir::new(pool).sort_by_file_name() {
            let entry = entry.ok().with_context(|| format!("cannot read the folder {}", pool.display()))?;
            if entry.file_type().is_file() && entry.path().extension().is_some_and(|it| it == ending) {
                let name = if entry.depth() == 0 {
                    entry.file_name().as_ref()
                } else {
                    entry.path().strip_prefix(pool)?
                };
                found.push((entry.path().to_owned(), name.to_owned()));
            }
        }
    }
    Ok(found)
}
