//! Lays a linked program out anew with BOLT, from a training under `dwell count` or of BOLT's instrumented copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSymbol, SymbolKind};

use crate::process::{Runner, Task};
use crate::session::Session;
use crate::tools;
use crate::tree::{self, Snapshot};

/// The name of BOLT's profile among the kept files.
pub const PROFILE: &str = "dwell.fdata";
const LAYOUT: [&str; 6] = [
    "-reorder-blocks=ext-tsp",
    "-reorder-functions=cdsort",
    "-split-functions",
    "-split-all-cold",
    "-split-eh",
    "-update-debug-sections",
];
/// A process that never exits writes its counts so far every second.
const FOR_DAEMONS: [&str; 3] =
    ["-instrumentation-sleep-time=1", "-instrumentation-no-counters-clear", "-instrumentation-wait-forks"];
const FOR_PROGRAMS: [&str; 1] = ["-instrumentation-file-append-pid"];
const WRITE_PERIOD: Duration = Duration::from_secs(1);
const WRITE_WITHIN: Duration = Duration::from_secs(30);

/// How BOLT rewrote a program.
#[derive(Clone)]
pub struct Layout {
    pub flags: Vec<String>,
    pub profile: PathBuf,
    /// For how many functions BOLT said that it had counts.
    pub functions: usize,
}

/// The flag that gives BOLT a profile.
pub fn data_flag(profile: &Path) -> String {
    format!("-data={}", profile.display())
}

/// The newest `llvm-bolt`. Under its real path it finds its runtime library.
pub fn find() -> Result<PathBuf> {
    tools::find("llvm-bolt", Vec::new())
        .into_iter()
        .max()
        .context("llvm-bolt is not installed; install bolt-19 or llvm-bolt")
}

/// BOLT, and the program as the linker left it.
struct Rewriter {
    bolt: PathBuf,
    linked: PathBuf,
    /// The flag that names what BOLT cannot move.
    skipped: Option<String>,
}

impl Rewriter {
    /// Returns what BOLT said.
    fn run(&self, flags: &[String], output: &Path, runner: &mut Runner) -> Result<String> {
        let [bolt, linked, output] = [&*self.bolt, &self.linked, output].map(Path::to_string_lossy);
        let flags = flags.iter().chain(&self.skipped).map(String::as_str);
        let command = shlex::try_join([&*bolt, &linked, "-o", &output].into_iter().chain(flags))?;
        let outcome = runner.run("bolt", Task::new(&command));
        let said = String::from_utf8_lossy(&fs::read(runner.log("bolt"))?).into_owned();
        match (outcome, said.lines().find(|line| line.contains("ERROR"))) {
            (Err(error), Some(line)) if !error.is::<crate::Interrupted>() => bail!("{line}"),
            (outcome, _) => outcome.map(|()| said),
        }
    }
}

impl Session<'_> {
    /// Rewrites the first artifact within `products`.
    pub fn bolt(&mut self, products: &Snapshot) -> Result<Layout> {
        let train = self.settings.train.as_deref().context("BOLT needs --train")?;
        let artifact = self.builder.tree.real_artifacts().swap_remove(0);
        ensure!(tree::is_elf(&artifact), "BOLT needs the first --artifact to be a program or library");
        let (saved, linked) = (products.copy_of(&artifact), self.trial_file("linked")?);
        tree::copy(&saved, &linked)?;
        let rewriter = Rewriter { bolt: find()?, skipped: computed_gotos(&linked)?, linked };
        // It lies among the copies of this build, since each candidate has its own.
        let profile = products.copy_of(PROFILE.as_ref());
        if self.settings.is_via_count() {
            let counts = self.count(products, train)?;
            ensure!(counts.has(&artifact), self.no_counts(train));
            let branches = self.trial_file("branches")?;
            fs::write(&branches, counts.branches(&artifact)?)?;
            // Addresses fit only this link. BOLT's own form names functions, and so can be kept.
            let flags = ["-aggregate-only".into(), "-pa".into(), format!("-p={}", branches.display())];
            rewriter.run(&flags, &profile, &mut self.workloads.runner)?;
        } else {
            self.spool.create()?;
            let counts = self.train_instrumented(&rewriter, products, &saved, train);
            self.spool.remove();
            fs::write(&profile, counts?)?;
        }
        let mut flags = LAYOUT.map(str::to_owned).to_vec();
        let said = rewriter.run(
            &[&flags[..], &[data_flag(&profile)]].concat(),
            &saved,
            &mut self.workloads.runner,
        )?;
        let functions = functions_with_counts(&said).context("BOLT used the profile for no function")?;
        flags.extend(rewriter.skipped);
        Ok(Layout { flags, profile, functions })
    }

    /// Puts BOLT's instrumented copy at `saved`, trains it, and returns its profile.
    fn train_instrumented(
        &mut self,
        rewriter: &Rewriter,
        products: &Snapshot,
        saved: &Path,
        train: &str,
    ) -> Result<String> {
        let (is_daemon, spool) = (self.settings.is_daemon(), self.spool.clone());
        let mode = if is_daemon { &FOR_DAEMONS[..] } else { &FOR_PROGRAMS };
        let mut flags =
            vec!["-instrument".into(), format!("-instrumentation-file={}", spool.unwatched().display())];
        flags.extend(mode.iter().map(|&flag| flag.to_owned()));
        rewriter.run(&flags, saved, &mut self.workloads.runner)?;
        (self.say)(&format!("training for BOLT: {train}"));
        self.with_build(products, |workloads| {
            workloads.warm_up()?;
            workloads.run(train)?;
            if is_daemon {
                // Halfway between two writes, the file is whole and has all the work in it.
                let before = tree::Stamp::of(&spool.unwatched());
                workloads.runner.wait(WRITE_WITHIN, |_| Ok(tree::Stamp::of(&spool.unwatched()) != before))?;
                workloads.runner.wait(WRITE_PERIOD / 2, |_| Ok(false))?;
            }
            let is_counts = |path: &PathBuf| {
                path.is_file() && path.with_extension("").with_extension("") == spool.unwatched()
            };
            let raw: Vec<_> = tools::entries(spool.path()).into_iter().filter(is_counts).collect();
            ensure!(!raw.is_empty(), "BOLT's instrumented program wrote no counts");
            tools::output(Command::new(rewriter.bolt.with_file_name("merge-fdata")).args(raw))
        })
    }
}

/// Reads `BOLT-INFO: 12 out of 80 functions in the binary (15.0%) have non-empty execution profile`.
fn functions_with_counts(said: &str) -> Option<usize> {
    let line = said.lines().find(|line| line.ends_with("have non-empty execution profile"))?;
    line.split(' ').nth(1)?.parse().ok().filter(|&functions| functions > 0)
}

/// In position-independent code, a table of labels is data that points into the middle of a function. BOLT
/// cannot move such a function. Returns the flag that names them all.
fn computed_gotos(program: &Path) -> Result<Option<String>> {
    let bytes = fs::read(program)?;
    let file = object::File::parse(&*bytes)?;
    ensure!(file.symbols().next().is_some(), "BOLT needs symbols; build without -s or Cargo's `strip`");
    let mut targets: Vec<_> =
        file.dynamic_relocations().into_iter().flatten().map(|(_, it)| it.addend().cast_unsigned()).collect();
    targets.sort_unstable();
    let has_labels = |symbol: &object::Symbol| {
        let next = targets.get(targets.partition_point(|&target| target <= symbol.address()));
        symbol.kind() == SymbolKind::Text
            && next.is_some_and(|&target| target < symbol.address() + symbol.size())
    };
    // BOLT calls a local function `name/1`.
    let patterns: Vec<_> = file
        .symbols()
        .filter(has_labels)
        .flat_map(|it| it.name())
        .map(|name| format!("{name}(/.*)?"))
        .collect();
    Ok((!patterns.is_empty()).then(|| format!("-skip-funcs={}", patterns.join(","))))
}
