//! Tries each compiler's way from an instrumented program to a profile that it accepts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use dwell_analysis::Check;

use crate::recipe::Family;
use crate::shim::Compiler;
use crate::{bolt, profile, tools};

/// What `dwell pgo` can use on this machine.
pub fn examine() -> Vec<Check> {
    let compilers = [Family::Gcc, Family::Clang, Family::Rustc].map(|it| (it.name(), try_compiler(it)));
    let bolt = bolt::find().map(|path| format!("{}, for --try bolt and --via count", path.display()));
    let check = |(name, outcome): (&str, Result<String>)| Check {
        group: "Profile-guided builds",
        name: name.to_owned(),
        outcome: outcome.map_err(|error| format!("{error:#}")),
    };
    compilers.into_iter().chain([("BOLT", bolt)]).map(check).collect()
}

fn try_compiler(family: Family) -> Result<String> {
    let name = family.name();
    let (remedy, file, source, option) = match family {
        Family::Rustc => ("install Rust with rustup".into(), "trial.rs", "fn main() {}", "-C"),
        _ => (format!("install the {name} package"), "trial.c", "int main(void) { return 0; }", "-f"),
    };
    let version =
        tools::output(Command::new(name).arg("--version")).map_err(|_| anyhow::Error::msg(remedy))?;
    let scratch = tempfile::tempdir()?;
    let [file, program, raw, merged] = [file, "trial", "raw", "merged"].map(|name| scratch.path().join(name));
    fs::write(&file, source)?;
    let generate = format!("{option}profile-generate={}", raw.display());
    tools::output(Command::new(name).args(["-O", &generate]).arg(file).arg("-o").arg(&program)).map_err(
        |error| {
            let package = || {
                format!(
                    "install libclang-rt-{}-dev or compiler-rt",
                    profile::llvm::major_version(name.as_ref())
                )
            };
            if family == Family::Clang { anyhow::Error::msg(package()) } else { error }
        },
    )?;
    tools::output(Command::new(program).env_clear())?;
    let compiler = Compiler { family, path: Path::new(name).into() };
    ensure!(
        profile::merge(&[raw], &merged, &[compiler], None)?.functions > 0,
        "its programs write no counts"
    );
    Ok(version.lines().next().unwrap_or_default().to_owned())
}
