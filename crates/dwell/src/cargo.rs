//! Has Cargo build a target, and learns how Cargo would start it.
//!
//! Cargo alone knows the default binary, and the folder, variables and arguments that a test or benchmark
//! expects. So it is asked to run the target, with dwell as its runner. That dwell starts nothing: it writes
//! down what it was given, for the first dwell to read once Cargo has gone.

use std::env;
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

/// Names the file that the runner writes to.
const LAUNCHES: &str = "DWELL_CARGO_LAUNCHES";
const RUNNERS: [&str; 2] =
    ["CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER", "CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUNNER"];
/// A profile of dwell's own, so that its builds and the project's do not replace each other.
const PROFILE: &str = "dwell";

/// What to build. The flags are Cargo's.
#[derive(clap::Args)]
#[command(next_help_heading = "What to build")]
pub struct Build {
    /// This binary [default: the one that `cargo run` takes]
    #[arg(long, value_name = "NAME", group = "kind")]
    bin: Option<String>,
    /// This example
    #[arg(long, value_name = "NAME", group = "kind")]
    example: Option<String>,
    /// This integration test
    #[arg(long, value_name = "NAME", group = "kind")]
    test: Option<String>,
    /// The unit tests of the library, or of the binary with this name
    #[arg(long, value_name = "BIN", group = "kind")]
    unit_test: Option<Option<String>>,
    /// This benchmark
    #[arg(long, value_name = "NAME", group = "kind")]
    bench: Option<String>,
    /// The package that has the target
    #[arg(short, long, value_name = "SPEC")]
    package: Option<String>,
    /// Take the settings of this profile [default: release, or bench with --bench]
    #[arg(long, value_name = "NAME", value_parser = profile_name)]
    profile: Option<String>,
    /// Accepted out of habit: it is the default
    #[arg(long, hide = true, conflicts_with = "profile")]
    release: bool,
    /// Turn on these features
    #[arg(long, value_name = "FEATURES")]
    features: Vec<String>,
    /// Turn on all features
    #[arg(long)]
    all_features: bool,
    /// Leave the default features off
    #[arg(long)]
    no_default_features: bool,
    /// Build for this target, such as x86_64-unknown-linux-musl
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// The project's Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    locked: bool,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
}

fn profile_name(text: &str) -> Result<String> {
    if text == PROFILE || !text.chars().all(|it| it.is_alphanumeric() || "-_".contains(it)) {
        bail!("name a profile of the project, such as dev or release");
    }
    Ok(text.to_owned())
}

/// How Cargo would start a program.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Its working folder.
    pub folder: OsString,
    /// Its environment.
    pub variables: Vec<(OsString, OsString)>,
}

impl Build {
    /// Builds the target, which is to get these `arguments`. If Cargo fails, it has said why, and this
    /// returns its status.
    pub fn run(&self, arguments: &[OsString], quiet: bool) -> Result<Result<Launch, ExitStatus>> {
        let file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        let runner = format!("{} cargo --", own_path());
        let mut cargo = self.command();
        cargo.args(quiet.then_some("--quiet")).arg("--").args(arguments);
        cargo.env(LAUNCHES, file.path()).envs(RUNNERS.map(|name| (name, &runner)));
        let status =
            cargo.status().with_context(|| format!("cannot run {}", cargo.get_program().display()))?;
        if !status.success() {
            return Ok(Err(status));
        }
        let written = std::fs::read(file.path())?;
        let mut launches: Vec<Launch> =
            serde_json::Deserializer::from_slice(&written).into_iter().collect::<Result<_, _>>()?;
        match launches.len() {
            1 => Ok(Ok(launches.remove(0))),
            0 => bail!("Cargo gave dwell nothing to run; the target must be x86-64 Linux"),
            count => bail!("{count} packages have such a target; choose one with --package"),
        }
    }

    fn command(&self) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        let (verb, usual) = match self {
            Self { bench: Some(_), .. } => ("bench", "bench"),
            Self { test: Some(_), .. } | Self { unit_test: Some(_), .. } => ("test", "release"),
            _ => ("run", "release"),
        };
        cargo.args([verb, "--profile", PROFILE]);
        let inherits = format!("inherits='{}'", self.profile.as_deref().unwrap_or(usual));
        // Limited debug data has lines and inlined functions. It lacks only variables and types.
        for setting in [&inherits, "debug='limited'", "strip='none'"] {
            cargo.arg("--config").arg(format!("profile.{PROFILE}.{setting}"));
        }
        let named = [
            ("--bin", self.bin.as_ref().or(self.unit_test.iter().flatten().next())),
            ("--example", self.example.as_ref()),
            ("--test", self.test.as_ref()),
            ("--bench", self.bench.as_ref()),
            ("--package", self.package.as_ref()),
            ("--target", self.target.as_ref()),
        ];
        cargo.args(named.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?))));
        cargo.args(self.features.iter().map(|features| format!("--features={features}")));
        cargo.args(self.manifest_path.iter().flat_map(|path| [Path::new("--manifest-path"), path]));
        let switches = [
            ("--lib", self.unit_test == Some(None)),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--locked", self.locked),
            ("--offline", self.offline),
        ];
        cargo.args(switches.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag)));
        cargo
    }
}

/// A path of this executable without spaces, at which Cargo would split it.
fn own_path() -> String {
    let path = env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    path.filter(|path| !path.contains(char::is_whitespace))
        .unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()))
}

/// If Cargo has started this dwell as the runner of `command`, writes that down and returns true.
pub fn act_as_runner(command: &[OsString]) -> Result<bool> {
    let Some(path) = env::var_os(LAUNCHES) else { return Ok(false) };
    let is_own = |name: &OsString| name == LAUNCHES || RUNNERS.iter().any(|runner| name == runner);
    let launch = Launch {
        command: command.to_vec(),
        folder: env::current_dir()?.into(),
        variables: env::vars_os().filter(|(name, _)| !is_own(name)).collect(),
    };
    OpenOptions::new().append(true).open(path)?.write_all(&serde_json::to_vec(&launch)?)?;
    Ok(true)
}
