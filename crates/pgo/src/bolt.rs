//! Lays a linked program out anew with BOLT, from a training run of BOLT's own instrumented copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol, SymbolKind};

use crate::process::Task;
use crate::session::Session;
use crate::spool::Spool;
use crate::tools;
use crate::tree::{self, Snapshot};

/// The name of BOLT's profile among the kept files.
pub const PROFILE: &str = "dwell.fdata";
const LAYOUT: &str = "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold \
                      -split-eh -update-debug-sections";
/// A process that never exits writes its counts so far every second.
const FOR_DAEMONS: &str =
    "-instrumentation-sleep-time=1 -instrumentation-no-counters-clear -instrumentation-wait-forks";
const WRITE_PERIOD: Duration = Duration::from_secs(1);
const WRITE_WITHIN: Duration = Duration::from_secs(30);

/// The newest `llvm-bolt`. Under its real path it finds its runtime library.
pub fn find() -> Result<PathBuf> {
    tools::find("llvm-bolt", Vec::new())
        .into_iter()
        .max()
        .context("llvm-bolt is not installed; install bolt-19 or llvm-bolt")
}

impl Session<'_> {
    /// Rewrites the first artifact within `products`. Returns the flags that did it.
    pub fn bolt(&mut self, products: &Snapshot) -> Result<String> {
        let train = self.settings.train.as_deref().context("BOLT needs --train")?;
        let (bolt, artifact) = (find()?, self.builder.tree.real_artifacts().swap_remove(0));
        ensure!(tree::is_elf(&artifact), "BOLT needs the first --artifact to be a program or library");
        let (saved, linked) = (products.copy_of(&artifact), self.store.folder.join("linked"));
        tree::copy(&saved, &linked)?;
        let spool = Spool::choose(self.settings)?;
        spool.create()?;
        let trained = self.train_bolt(&bolt, [&linked, &saved], products, train, &spool);
        spool.remove();
        let flags = format!("{LAYOUT}{}", trained?);
        let data = format!("-data={}", self.store.folder.join(PROFILE).display());
        self.rewrite(&bolt, [&linked, &saved], flags.split(' ').chain([&*data]))?;
        _ = fs::remove_file(linked);
        Ok(flags)
    }

    /// Leaves BOLT's profile in the store, and returns the flag that skips what BOLT cannot move.
    fn train_bolt(
        &mut self,
        bolt: &Path,
        files: [&Path; 2],
        products: &Snapshot,
        train: &str,
        spool: &Spool,
    ) -> Result<String> {
        let skipped = computed_gotos(files[0])?;
        let is_daemon = self.settings.is_daemon();
        let mode = if is_daemon { FOR_DAEMONS } else { "-instrumentation-file-append-pid" };
        let place = format!("-instrumentation-file={}", spool.unwatched().display());
        let flags = format!("-instrument {mode}{skipped}");
        self.rewrite(bolt, files, flags.split(' ').chain([&*place]))?;
        (self.say)(&format!("training for BOLT: {train}"));
        let merger = bolt.with_file_name("merge-fdata");
        let merged = self.with_build(products, |workloads| {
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
            tools::output(Command::new(merger).args(raw))
        })?;
        ensure!(!merged.trim().is_empty(), "BOLT's instrumented program counted nothing");
        fs::write(self.store.folder.join(PROFILE), merged)?;
        Ok(skipped)
    }

    fn rewrite<'w>(
        &mut self,
        bolt: &Path,
        [from, to]: [&Path; 2],
        flags: impl Iterator<Item = &'w str>,
    ) -> Result<()> {
        let [bolt, from, to] = [bolt, from, to].map(Path::to_string_lossy);
        let mut words = vec![&*bolt, &*from, "-o", &*to];
        flags.for_each(|flag| words.push(flag));
        let log = self.workloads.runner.log("bolt");
        self.workloads.runner.run("bolt", Task::new(&shlex::try_join(words)?)).map_err(|error| {
            let said = fs::read_to_string(log).unwrap_or_default();
            match said.lines().find(|line| line.contains("ERROR")) {
                Some(line) if !error.is::<crate::Interrupted>() => anyhow::anyhow!("{line}"),
                _ => error,
            }
        })
    }
}

/// In position-independent code, a table of labels is data that points into the middle of a function. BOLT
/// cannot move such a function. Returns the flag that names them all, after a space, or nothing.
fn computed_gotos(program: &Path) -> Result<String> {
    let bytes = fs::read(program)?;
    let file = object::File::parse(&*bytes)?;
    ensure!(file.symbols().next().is_some(), "BOLT needs a program that is not stripped");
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
    Ok(if patterns.is_empty() { String::new() } else { format!(" -skip-funcs={}", patterns.join(",")) })
}
