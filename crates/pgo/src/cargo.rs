//! What a Cargo project builds, and where.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::tools;

pub const BUILD: &str = "cargo build --release";

/// Whether the current folder has a manifest.
pub fn is_project() -> bool {
    Path::new("Cargo.toml").exists()
}

/// The program that a `cargo build` command makes.
pub fn artifact(build: &str) -> Result<PathBuf> {
    let words = shlex::split(build).unwrap_or_default();
    let words: Vec<_> = words.iter().flat_map(|word| word.splitn(2, '=')).collect();
    let value = |flag: &str| words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
    let listing = tools::output(Command::new("cargo").args(["metadata", "--no-deps", "--format-version=1"]));
    let metadata: Value =
        serde_json::from_str(&listing.context("cannot ask cargo for the project's programs")?)?;

    let mut path =
        PathBuf::from(value("--target-dir").or(metadata["target_directory"].as_str()).unwrap_or("target"));
    path.extend(value("--target"));
    path.push(match value("--profile") {
        None if words.contains(&"--release") || words.contains(&"-r") => "release",
        None | Some("dev" | "test") => "debug",
        Some("bench") => "release",
        Some(profile) => profile,
    });
    Ok(match (value("--example"), value("--bin")) {
        (Some(example), _) => path.join("examples").join(example),
        (_, Some(program)) => path.join(program),
        _ => path.join(only_program(&metadata, value("-p").or(value("--package")))?),
    })
}

fn only_program<'a>(metadata: &'a Value, wanted: Option<&str>) -> Result<&'a str> {
    let list = |value: &'a Value| value.as_array().into_iter().flatten();
    let is_built = |package: &&Value| match wanted {
        Some(name) => package["name"] == name,
        None => list(&metadata["workspace_default_members"]).any(|id| *id == package["id"]),
    };
    let programs = |package: &'a Value| {
        let programs = list(&package["targets"]).filter(|target| target["kind"][0] == "bin");
        let names = programs.filter_map(|target| target["name"].as_str());
        names.filter(|name| package["default_run"].as_str().is_none_or(|default| default == *name))
    };
    match list(&metadata["packages"]).filter(is_built).flat_map(programs).collect::<Vec<_>>()[..] {
        [program] => Ok(program),
        [] => bail!("this Cargo project has no program; give --artifact"),
        ref several => {
            bail!("this Cargo project has several programs ({}); give --artifact", several.join(", "))
        }
    }
}
