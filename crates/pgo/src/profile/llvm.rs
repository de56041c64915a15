//! Merges LLVM's raw profiles.
//!
//! `llvm-profdata` must be new enough to read what the compiler's runtime wrote, and old enough for the
//! compiler to read what it writes. Version numbers do not tell, so each one at hand is simply tried.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::Merged;
use crate::recipe::Family;
use crate::shim::Compiler;
use crate::tools;

/// Merges `raw` into `output` with `chosen`, or else with the first tool that suits all the compilers.
pub fn merge(
    raw: &[PathBuf],
    output: &Path,
    compilers: &[Compiler],
    chosen: Option<&Path>,
) -> Result<Merged> {
    let compilers: Vec<_> = compilers.iter().filter(|it| it.family != Family::Gcc).collect();
    let own_folders = || compilers.iter().flat_map(|compiler| tool_folders(compiler)).collect();
    let found =
        chosen.map_or_else(|| tools::find("llvm-profdata", own_folders()), |tool| vec![tool.to_owned()]);
    let mut causes = Vec::new();
    for tool in found {
        _ = fs::remove_file(output);
        let merged = merge_with(&tool, raw, output);
        match merged
            .and_then(|merged| compilers.iter().try_for_each(|it| accepts(it, output)).map(|()| merged))
        {
            Ok(merged) => return Ok(merged),
            Err(cause) => causes.push(format!("{cause:#}")),
        }
    }
    let causes = if causes.is_empty() { "none is installed".into() } else { causes.join("; ") };
    bail!("no llvm-profdata can merge these profiles ({causes}); {}", remedy(compilers.first().copied()))
}

fn merge_with(tool: &Path, raw: &[PathBuf], output: &Path) -> Result<Merged> {
    let mut merge = Command::new(tool);
    let [_, warnings] =
        tools::outputs(merge.args(["merge", "--failure-mode=all", "-o"]).arg(output).args(raw))?;
    let summary = tools::output(Command::new(tool).args(["show", "--value-cutoff=1"]).arg(output))?;
    let functions = summary.lines().find_map(|line| line.split_once("(>= 1): ")?.1.parse().ok());
    let is_named = |path: &&PathBuf| warnings.contains(&format!("{}: ", path.display()));
    Ok(Merged {
        functions: functions.with_context(|| format!("{} shows no summary", tool.display()))?,
        skipped: raw.iter().filter(is_named).cloned().collect(),
    })
}

/// rustc only warns of a profile that it cannot read.
fn accepts(compiler: &Compiler, profile: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (source, flags, option) = match compiler.family {
        Family::Rustc => ("trial.rs", "-O --crate-type=lib --emit=obj", "-C"),
        _ => ("trial.c", "-O2 -c", "-f"),
    };
    fs::write(scratch.path().join(source), "")?;
    let mut trial = Command::new(&compiler.path);
    trial.args(flags.split(' ')).arg(format!("{option}profile-use={}", profile.display()));
    let [_, warnings] =
        tools::outputs(trial.arg(scratch.path().join(source)).arg("-o").arg(scratch.path().join("out")))?;
    ensure!(
        warnings.is_empty(),
        "{} says: {}",
        compiler.family.name(),
        warnings.lines().next().unwrap_or_default()
    );
    Ok(())
}

/// Where the tools that came with a compiler are.
fn tool_folders(compiler: &Compiler) -> Vec<PathBuf> {
    if compiler.family == Family::Clang {
        return vec![compiler.path.with_file_name("")];
    }
    let libraries = tools::output(Command::new(&compiler.path).arg("--print=target-libdir"));
    libraries.iter().map(|folder| Path::new(folder.trim_end()).with_file_name("bin")).collect()
}

fn remedy(compiler: Option<&Compiler>) -> String {
    match compiler {
        Some(Compiler { family: Family::Rustc, .. }) => "run `rustup component add llvm-tools`".into(),
        Some(clang) => format!("install llvm-{}, or give --llvm-profdata", major_version(&clang.path)),
        None => "install the compiler's own version of LLVM, or give --llvm-profdata".into(),
    }
}

/// The number in the names of a clang's packages.
pub fn major_version(clang: &Path) -> String {
    let version = tools::output(Command::new(clang).arg("-dumpversion")).unwrap_or_default();
    version.trim().split('.').next().unwrap_or_default().to_owned()
}
