//! Stands between a build and its compilers: adds a recipe's flags after the project's own, and logs each call.

mod call;
mod evidence;
mod names;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, process};

use anyhow::{Context, Result, bail};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use self::call::Call;
use self::evidence::Evidence;
use self::names::Language;
use crate::recipe::{Family, Flags, KEEP_RELOCATIONS, Recipe};
use crate::spool::Spool;
use crate::tools;

static HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hook.so"));
const WATCHER: &str = include_str!("../watcher.c");
const ORDERS_VARIABLE: &str = "DWELL_PGO_ORDERS";
const LOG: &str = "calls.jsonl";

/// What the shim is told about the build that it serves.
#[derive(Serialize, Deserialize)]
pub(crate) struct Orders {
    pub recipe: Recipe,
    /// An empty folder for the log and for temporary files.
    pub folder: PathBuf,
}

/// A compiler's file, and the flags that it takes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Compiler {
    pub family: Family,
    pub path: PathBuf,
}

/// One successful call of a compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Logged {
    pub compiler: Compiler,
    /// Each source, with a digest of its text and of the project's flags.
    pub sources: Vec<(PathBuf, u64)>,
    pub includes: Vec<PathBuf>,
    pub optimizes: bool,
    pub has_long_output: bool,
    pub evidence: Evidence,
}

/// The hook, in memory: a path with a space cannot be preloaded, nor one on a `noexec` mount.
pub(crate) struct Hook(File);

impl Hook {
    pub fn new() -> Result<Self> {
        let mut file = File::from(memfd_create(c"dwell-pgo-hook", MFdFlags::MFD_CLOEXEC)?);
        file.write_all(HOOK)?;
        Ok(Self(file))
    }

    /// Sends the compiler calls of `build` through the shim.
    pub fn attach(&self, build: &mut Command, orders: &Orders) -> Result<()> {
        let own = format!("/proc/{}", process::id());
        let mut preload = OsString::from(format!("{own}/fd/{}:", self.0.as_raw_fd()));
        preload.extend(env::var_os("LD_PRELOAD"));
        build.env("LD_PRELOAD", preload).env(shim_variable(), format!("{own}/exe"));
        build.env(ORDERS_VARIABLE, serde_json::to_string(orders)?);
        Ok(())
    }
}

impl Orders {
    /// The calls of the build so far.
    pub fn log(&self) -> Result<Vec<Logged>> {
        let lines = fs::read_to_string(self.folder.join(LOG)).unwrap_or_default();
        lines
            .lines()
            .map(|line| serde_json::from_str(line).context("the log of compiler calls is damaged"))
            .collect()
    }
}

fn shim_variable() -> &'static OsStr {
    OsStr::from_bytes(names::SHIM_VARIABLE.to_bytes())
}

/// Runs a compiler in the hook's place. `words` are its file, the name that it was called by, and its arguments.
pub fn compile(words: &[OsString]) -> Result<ExitCode> {
    let (Ok(orders), [path, name, arguments @ ..]) = (env::var(ORDERS_VARIABLE), words) else {
        bail!("`dwell pgo compile` is only for the builds that `dwell pgo` starts");
    };
    let orders: Orders = serde_json::from_str(&orders)?;
    let family = match names::language(path.as_bytes()).context("that is no compiler")? {
        Language::Gcc => Family::Gcc,
        Language::Clang => Family::Clang,
        Language::Rustc => Family::Rustc,
    };
    let compiler = Compiler { family, path: path.into() };
    let mut command = unhooked(&compiler.path);
    // That build is only counted, so it can keep its lines even if the project strips its programs.
    let keeps_lines = matches!(orders.recipe, Recipe::LineTables) && family == Family::Clang;
    command
        .arg0(name)
        .args(arguments.iter().filter(|it| !(keeps_lines && call::strips(&it.to_string_lossy()))));
    let Some(call) = Call::new(family, arguments) else { return Err(command.exec().into()) };

    let mut flags = orders.recipe.flags(family);
    if call.words.iter().any(|word| call::strips(word)) {
        // Linkers refuse to do both.
        flags.link.retain(|flag| !flag.ends_with(KEEP_RELOCATIONS));
    }
    if let Recipe::Instrumented(spool) = &orders.recipe
        && call.links
    {
        link_watcher(&compiler, &call, spool, &orders.folder, &mut flags)?;
    }
    command.args(flags.compile.iter().filter(|_| call.compiles));
    command.args(
        flags.link.iter().filter(|flag| call.links && !(call.compiles && flags.compile.contains(flag))),
    );
    let (status, evidence) = match orders.recipe.profile_kind(family).filter(|_| call.compiles) {
        Some(kind) => evidence::gather(family, kind, &mut command, &orders.folder)?,
        None => (command.status()?, Evidence::default()),
    };
    if status.success() {
        log(&orders.folder, compiler, &call, evidence)?;
    }
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}

/// A compiler whose own children, such as the linker, are left alone.
fn unhooked(compiler: &Path) -> Command {
    let mut command = Command::new(compiler);
    command.env_remove(shim_variable());
    command
}

fn link_watcher(
    compiler: &Compiler,
    call: &Call,
    spool: &Spool,
    folder: &Path,
    flags: &mut Flags,
) -> Result<()> {
    let (c_compiler, target) = match compiler.family {
        Family::Rustc if !call.is_for_host() => return Ok(()),
        Family::Rustc => (Path::new("cc"), Vec::new()),
        _ => (compiler.path.as_path(), call.target_flags()),
    };
    let object = folder.join(format!("watcher-{:x}.o", tools::digest((compiler, &target))));
    if !object.exists() {
        // Links run side by side, and none must see half of the file.
        let scratch = tempfile::tempdir_in(folder)?;
        let [source, fresh] = ["watcher.c", "watcher.o"].map(|name| scratch.path().join(name));
        fs::write(&source, WATCHER)?;
        let mut command = unhooked(c_compiler);
        command.args("-x c -std=gnu11 -O2 -fPIC -fno-stack-protector -w -c".split(' ')).args(target);
        command.args((compiler.family == Family::Gcc).then_some("-DFOR_GCC"));
        command.arg(format!("-DSPOOL=\"{}\"", spool.path().display())).arg(source).arg("-o").arg(&fresh);
        tools::output(&mut command).context("cannot compile the code that collects counts")?;
        fs::rename(fresh, &object)?;
    }
    let is_library = call.words.iter().any(|word| word == "-shared" || word.ends_with("cdylib"));
    // A library stays loaded, since the watcher holds on to its counters.
    let stay = if is_library { ",-z,nodelete" } else { "" };
    // libtool links with -nostdlib, which leaves gcc's runtime out.
    let runtime = if compiler.family == Family::Gcc { ",-lgcov" } else { "" };
    flags.add_for_linker(compiler.family, &format!("-Wl,{}{stay}{runtime},-lpthread,-lc", object.display()));
    Ok(())
}

fn log(folder: &Path, compiler: Compiler, call: &Call, evidence: Evidence) -> Result<()> {
    let real = |paths: &[PathBuf]| -> Vec<_> {
        paths.iter().flat_map(fs::canonicalize).filter(|path| path.to_str().is_some()).collect()
    };
    let with_digest = |path: PathBuf| {
        let digest = tools::digest((fs::read(&path).ok(), &call.words));
        (path, digest)
    };
    let sources = real(&call.sources).into_iter().filter(|path| path.is_file()).map(with_digest).collect();
    let logged = Logged {
        compiler,
        sources,
        includes: real(&call.includes),
        optimizes: call.optimizes,
        has_long_output: call.has_long_output,
        evidence,
    };
    // One write to a file opened for appending does not mix with another's.
    let line = serde_json::to_string(&logged)? + "\n";
    Ok(File::options().create(true).append(true).open(folder.join(LOG))?.write_all(line.as_bytes())?)
}
