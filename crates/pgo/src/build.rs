//! Runs the user's build under a recipe, and proves that the recipe took effect.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::process::{Runner, Task};
use crate::profile::Kind;
use crate::recipe::{Family, Recipe};
use crate::shim::{Compiler, Hook, Logged, Orders};
use crate::spool::Spool;
use crate::tree::{self, Snapshot, Tree};
use crate::{Settings, cargo, profile};

/// The folder for what one build needs only while it runs.
pub const SCRATCH: &str = "scratch";

/// A digest of each source file's text and flags, for each time that it was compiled.
pub type Sources = BTreeMap<PathBuf, BTreeSet<u64>>;

/// A finished build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub products: Snapshot,
    pub calls: Vec<Logged>,
}

pub struct Builder {
    pub command: String,
    pub tree: Tree,
    clean: Option<String>,
    hook: Hook,
    folder: PathBuf,
    /// Whether a build has been made, so that there is something to clean.
    has_built: bool,
}

impl Builder {
    /// Saves what the tree holds now. `folder` is for the copies.
    pub fn new(settings: &Settings, folder: &Path) -> Result<Self> {
        let command = settings.build.as_deref().or(cargo::is_project().then_some(cargo::BUILD));
        let command = command.context("give --build, the command that builds the project")?.to_owned();
        let artifacts = match &settings.artifact[..] {
            [] if cargo::is_project() => vec![cargo::artifact(&command)?],
            [] => bail!("give --artifact, the program or library that `{command}` makes"),
            given => given.to_vec(),
        };
        let tree = Tree::new(&artifacts, folder.join(crate::state::EARLIER))?;
        let (clean, folder) = (settings.clean.clone(), folder.to_owned());
        Ok(Self { command, tree, clean, hook: Hook::new()?, folder, has_built: false })
    }

    /// Builds in place, and saves the products in `copies`.
    pub fn build(&mut self, copies: PathBuf, recipe: Recipe, runner: &mut Runner) -> Result<Build> {
        let orders = Orders { recipe, folder: self.folder.join(SCRATCH) };
        _ = fs::remove_dir_all(&orders.folder);
        fs::create_dir(&orders.folder)?;
        let mut task = Task::new(&self.command);
        self.hook.attach(&mut task.command, &orders)?;
        bypass_caches(&mut task, &orders.folder);
        let must_clean = std::mem::replace(&mut self.has_built, true);
        let written = self.tree.rebuild(!matches!(orders.recipe, Recipe::Plain), || {
            let built = match self.clean.as_ref().map(|clean| runner.run("clean", Task::new(clean))) {
                // A tree that is not configured yet has no `make clean`.
                Some(Err(error)) if must_clean || error.is::<crate::Interrupted>() => Err(error),
                _ => runner.run("build", task),
            };
            // A compiler that still ran could write a product after the tree has been looked at.
            built.inspect_err(|_| _ = runner.end_all())
        });
        let written = written.map_err(|error| explain(error, &runner.log("build")))?;
        let calls = orders.log()?;
        _ = fs::remove_dir_all(&orders.folder);
        self.prove_built(&calls, &written)?;
        Ok(Build { products: Snapshot::take(copies, written)?, calls })
    }

    fn prove_built(&self, calls: &[Logged], written: &BTreeSet<PathBuf>) -> Result<()> {
        let command = &self.command;
        for path in self.tree.real_artifacts() {
            ensure!(path.exists(), "`{command}` did not make {}; check --artifact", path.display());
            ensure!(
                written.contains(&path),
                "`{command}` did not write {} again; check --artifact, or give --clean",
                path.display()
            );
        }
        ensure!(
            calls.iter().any(|call| call.optimizes && !call.sources.is_empty()),
            "`{command}` compiled nothing with optimization. Make it a release build (-O2, --release), or give \
             --clean if it found nothing to do. dwell sees gcc, clang and rustc, unless they are static programs \
             or run in a container or with a cleared environment"
        );
        Ok(())
    }
}

/// A cache sees only the project's flags, so it would hand out the last build's objects and keep this one's.
fn bypass_caches(task: &mut Task, folder: &Path) {
    let unique = fastrand::u64(..).to_string();
    task.command.envs([("CCACHE_DISABLE", "1"), ("DISTCC_HOSTS", "localhost"), ("ICECC", "disable")]);
    // sccache cannot be turned off, but these are part of its keys.
    task.command.envs([("SCCACHE_C_CUSTOM_CACHE_BUSTER", &unique), ("CARGO_DWELL_PGO_BUILD", &unique)]);
    task.command.env("CARGO_BUILD_BUILD_DIR", folder.join("cargo"));
}

/// Names the cause of the failures that dwell's own flags bring about.
fn explain(error: anyhow::Error, log: &Path) -> anyhow::Error {
    let output = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    let says = |words: [&str; 2]| output.lines().any(|line| words.iter().all(|word| line.contains(word)));
    if !error.is::<dwell_bench::Error>() {
        error
    } else if says(["libclang_rt.profile", "No such file"]) {
        error.context("clang's profile runtime is missing; install libclang-rt-VERSION-dev or compiler-rt")
    } else if says(["undefined", "__gcov_"]) || says(["undefined", "__llvm_profile_"]) {
        error.context("instrumented objects are left over, or are linked by another compiler; try --clean")
    } else {
        error
    }
}

impl Build {
    pub fn compilers(&self) -> Vec<Compiler> {
        self.calls.iter().map(|call| call.compiler.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn families(&self) -> BTreeSet<Family> {
        self.calls.iter().map(|call| call.compiler.family).collect()
    }

    pub fn sources(&self) -> Sources {
        let mut sources = Sources::new();
        for (path, digest) in self.calls.iter().flat_map(|call| &call.sources) {
            sources.entry(path.clone()).or_default().insert(*digest);
        }
        sources
    }

    pub fn profiled(&self) -> usize {
        self.calls.iter().map(|call| call.evidence.profiled).sum()
    }

    pub fn mismatched(&self) -> usize {
        self.calls.iter().map(|call| call.evidence.mismatched).sum()
    }

    /// Says where the compiler found that counts do not fit the code.
    pub fn mismatches(&self) -> Option<String> {
        let calls = self.calls.iter().filter(|call| call.evidence.mismatched > 0);
        let (files, count) =
            (listing(calls.filter_map(|call| Some(&call.sources.first()?.0)))?, self.mismatched());
        Some(format!(
            "The profile does not match {count} of the functions, which go without it: see {files}."
        ))
    }

    /// Says which files gcc can keep no counts for.
    pub fn unnamable(&self) -> Option<String> {
        let calls =
            self.calls.iter().filter(|call| call.compiler.family == Family::Gcc && call.has_long_output);
        let files = listing(calls.filter_map(|call| Some(&call.sources.first()?.0)))?;
        Some(format!(
            "The objects' paths are too long for gcc to name profiles after, so these have none: {files}."
        ))
    }

    fn is_instrumented(&self, path: &Path, spool: &Spool) -> bool {
        let bytes = fs::read(self.products.copy_of(path)).unwrap_or_default();
        memchr::memmem::find(&bytes, spool.unwatched().as_os_str().as_encoded_bytes()).is_some()
    }

    /// Each artifact must have counters, or else be a script beside something that has.
    pub fn prove_instrumented(&self, tree: &Tree, spool: &Spool) -> Result<()> {
        let any = || tree.running_parts(&self.products).iter().any(|path| self.is_instrumented(path, spool));
        for path in tree.real_artifacts() {
            ensure!(
                self.is_instrumented(&path, spool) || (!tree::is_elf(&path) && any()),
                "{} is not instrumented: the build did not make it from the files that it compiled; give --clean",
                path.display()
            );
        }
        Ok(())
    }

    /// If there is a profile the compiler must have used it, and no counter may be left.
    pub fn prove_optimized(&self, tree: &Tree, spool: Option<&Spool>, profile: &Path) -> Result<()> {
        let is_left = |path: &&PathBuf| spool.is_some_and(|spool| self.is_instrumented(path, spool));
        if let Some(path) = tree.running_parts(&self.products).into_iter().find(is_left) {
            bail!("{} still holds instrumented code; give --clean", path.display());
        }
        let place = if Kind::Gcc.within(profile).exists() { "paths, " } else { "" };
        ensure!(
            self.profiled() > 0 || !profile::exists(profile),
            "the compiler used the profile for no function: the sources, {place}flags or compiler are not those \
             of the build that was trained"
        );
        Ok(())
    }
}

/// Says which files were compiled from other text or with other flags than for the training.
pub fn changes(trained: &Sources, now: &Sources) -> Option<String> {
    let changed = now.iter().filter(|(path, digests)| trained.get(*path).is_some_and(|old| old != *digests));
    let files = listing(changed.map(|(path, _)| path))?;
    Some(format!(
        "Source or flags changed after the build that was trained, so the profile may not fit: {files}."
    ))
}

/// Says which files of the baseline a later build did not compile.
pub fn omissions(baseline: &Sources, now: &Sources) -> Option<String> {
    let files = listing(baseline.keys().filter(|path| !now.contains_key(*path) && path.exists()))?;
    Some(format!(
        "The build did not compile these again, so they have no profile: {files}. --clean can make it."
    ))
}

fn listing<'a>(mut paths: impl Iterator<Item = &'a PathBuf>) -> Option<String> {
    let first = tree::shown(paths.next()?);
    Some(match paths.count() {
        0 => first,
        others => format!("{first} and {others} more"),
    })
}
