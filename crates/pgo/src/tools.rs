//! Finding and asking the short-lived tools of a toolchain.

use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};

/// Distributions keep each version of LLVM in a folder below one of these.
const LLVM_PARENTS: [&str; 2] = ["/usr/lib", "/usr/lib64"];

/// Standard output and standard error of a tool that must succeed.
pub fn outputs(command: &mut Command) -> Result<[String; 2]> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    if !output.status.success() {
        bail!("{name} says: {}", stderr.lines().next().unwrap_or("nothing, and fails"));
    }
    Ok([stdout, stderr])
}

/// Standard output of a tool that must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    outputs(command).map(|[stdout, _]| stdout)
}

/// What a folder holds, in order. Nothing if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort();
    paths
}

/// The last part of a path, if that is text.
pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Every installed version of a tool, under its real path: first in these folders, then on `PATH`, then LLVM's.
pub fn find(tool: &str, mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let versions = LLVM_PARENTS.iter().flat_map(|parent| entries(parent.as_ref()));
    folders.extend(versions.filter(|path| name(path).starts_with("llvm")).map(|path| path.join("bin")));
    let is_tool = |path: &PathBuf| {
        name(path)
            .strip_prefix(tool)
            .is_some_and(|rest| rest.bytes().all(|it| it == b'-' || it.is_ascii_digit()))
    };
    let mut found = Vec::new();
    for path in folders.iter().flat_map(|folder| entries(folder)).filter(is_tool).flat_map(fs::canonicalize) {
        if !found.contains(&path) {
            found.push(path);
        }
    }
    found
}

/// A number that changes when the value does, and is the same in every process.
pub fn digest(value: impl Hash) -> u64 {
    rustc_hash::FxBuildHasher.hash_one(value)
}
