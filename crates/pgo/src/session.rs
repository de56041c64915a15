//! One run of dwell on a tree: its builds, its training, and the promise to leave things in order.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::build::{self, Build, Builder};
use crate::process::Runner;
use crate::profile::{self, Merged};
use crate::recipe::{Candidate, Recipe};
use crate::spool::{Answers, Spool};
use crate::state::{Instrumentation, Store};
use crate::tree::{self, Snapshot};
use crate::workload::Workloads;
use crate::{Say, Settings};

/// A build that may end up as the artifact.
#[derive(Clone)]
pub struct Entrant {
    pub build: Build,
    /// What it has on top of the profile. `None` for the baseline.
    pub candidates: Option<Vec<Candidate>>,
    /// The flags that BOLT rewrote it with.
    pub bolt: Option<String>,
}

impl Entrant {
    /// `baseline`, `pgo`, `pgo+lto` and so on.
    pub fn name(&self) -> String {
        self.candidates.as_deref().map_or("baseline".into(), name)
    }
}

pub fn name(candidates: &[Candidate]) -> String {
    candidates.iter().fold("pgo".into(), |name, candidate| format!("{name}+{}", candidate.name()))
}

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub say: Say,
    pub store: Store,
    pub builder: Builder,
    pub workloads: Workloads<'a>,
    /// What the user should know about the result.
    pub notes: Vec<String>,
    /// The snapshots that are of no use to a later run.
    spent: Vec<Snapshot>,
}

impl<'a> Session<'a> {
    /// Runs `work`, and leaves in the tree the products that it returns. If it fails, the earlier ones come back.
    pub fn run<T>(
        settings: &'a Settings,
        say: Say,
        work: impl FnOnce(&mut Self) -> Result<(Snapshot, T)>,
    ) -> Result<T> {
        let store = Store::open()?;
        if let Some(folder) = store.rescue() {
            say(&format!("an earlier run was killed; the files that it found are in {}", folder.display()));
        }
        let runner = Runner::new(&store.folder)?;
        let builder = Builder::new(settings, &store.folder)?;
        let workloads = Workloads::new(runner, settings, builder.tree.artifacts[0].clone());
        let mut session =
            Self { settings, say, store, builder, workloads, notes: Vec::new(), spent: Vec::new() };
        let result = work(&mut session);
        let closed = session.close(result.as_ref().ok().map(|(products, _)| products));
        match (result, closed) {
            (Err(error), Err(also)) => Err(error).inspect_err(|_| say(&format!("{also:#}"))),
            (result, closed) => closed.and(result).map(|(_, value)| value),
        }
    }

    fn close(&mut self, chosen: Option<&Snapshot>) -> Result<()> {
        _ = self.workloads.runner.end_all();
        let (tree, progress) = (&self.builder.tree, &mut self.store.state.progress);
        let (baseline, earlier) =
            (progress.baseline.as_ref().map(|build| &build.products), Some(&tree.earlier));
        let order = if chosen.is_some() { [chosen, baseline, earlier] } else { [earlier, baseline, None] };
        let lost = || format!("the earlier files are in {}", tree.earlier.copy_of("/".as_ref()).display());
        tree.settle(&order.into_iter().flatten().collect::<Vec<_>>()).with_context(lost)?;
        self.spent.iter().chain(earlier).for_each(Snapshot::remove);
        _ = fs::remove_dir_all(self.store.folder.join(build::SCRATCH));
        // The service manager must not be left with an instrumented build, or with one that lost.
        let redeployed = if self.workloads.has_deployed && tree.artifacts[0].exists() {
            (self.say)("deploying the build that stays, and stopping it");
            self.workloads.serving(|_| Ok(()))
        } else {
            Ok(())
        };
        if chosen.is_some() {
            progress.discard()
        } else {
            progress.suspend(self.settings)
        }
        self.store.save().and(redeployed)
    }

    fn build(&mut self, name: &str, recipe: Recipe) -> Result<Build> {
        (self.say)(&format!("building {name}: {}", self.builder.command));
        // If this run is killed, the next must not resume from what it has overwritten.
        self.store.save()?;
        self.builder.build(name, recipe, &mut self.workloads.runner)
    }

    pub fn baseline(&mut self) -> Result<Entrant> {
        let build = match self.store.state.progress.baseline.clone() {
            Some(build) => build,
            None => self.build("baseline", Recipe::Plain)?,
        };
        self.store.state.progress.baseline = Some(build.clone());
        Ok(Entrant { build, candidates: None, bolt: None })
    }

    /// The instrumented build, with the folder that it writes to.
    pub fn instrumented(&mut self) -> Result<(Build, Spool)> {
        let state = &self.store.state;
        if let (Some(build), Some(known)) = (&state.progress.instrumented, &state.instrumentation) {
            self.builder.tree.install(&build.products, &build.products.paths)?;
            return Ok((build.clone(), known.spool.clone()));
        }
        let spool = Spool::choose(self.settings)?;
        let built = self.build("instrumented", Recipe::Instrumented(spool.clone()));
        // Programs that the build itself ran have counted too.
        spool.remove();
        let build = built?;
        build.prove_instrumented(&self.builder.tree, &spool).inspect_err(|_| build.products.remove())?;
        let (compilers, sources, state) = (build.compilers(), build.sources(), &mut self.store.state);
        state.instrumentation = Some(Instrumentation { spool: spool.clone(), compilers, sources });
        state.progress.instrumented = Some(build.clone());
        Ok((build, spool))
    }

    /// Where the profile that builds use is.
    pub fn profile(&self) -> PathBuf {
        self.store.folder.join("profile")
    }

    /// Makes the profile by training an instrumented build.
    pub fn train(&mut self, command: &str) -> Result<Merged> {
        if let Some(merged) = &self.store.state.progress.merged {
            return Ok(merged.clone());
        }
        let (build, spool) = self.instrumented()?;
        (self.say)(&format!("training: {command}"));
        spool.create()?;
        let merged = self.collect(&build, &spool, command);
        spool.remove();
        self.store.state.progress.merged = merged.as_ref().ok().cloned();
        merged
    }

    fn collect(&mut self, build: &Build, spool: &Spool, command: &str) -> Result<Merged> {
        let settings = self.settings;
        let answers = self.with_build(&build.products, |workloads| {
            workloads.warm_up()?;
            if settings.is_daemon() || settings.warmup.is_some() {
                spool.reset(&mut workloads.runner)?;
            }
            workloads.run(command)?;
            spool.dump(&mut workloads.runner)
        })?;
        self.notes.extend(losses(answers));
        _ = fs::remove_dir_all(self.profile());
        let merged = profile::merge(
            &spool.pools(),
            &self.profile(),
            &build.compilers(),
            settings.llvm_profdata.as_deref(),
        )?;
        let (artifact, place) = (tree::shown(&self.builder.tree.artifacts[0]), spool.path().display());
        ensure!(
            merged.functions > 0,
            "training left no counts: `{command}` must {} {artifact}, which must be able to write to {place}",
            if settings.is_daemon() { "give work to a daemon that runs the new" } else { "run" }
        );
        Ok(merged)
    }

    /// Builds with the profile and some candidates, proves that, and runs the user's check.
    pub fn optimized(&mut self, candidates: Vec<Candidate>) -> Result<Entrant> {
        let name = name(&candidates);
        let recipe = Recipe::Optimized { profile: self.profile(), candidates: candidates.clone() };
        let build = self.build(&name, recipe)?;
        self.spent.push(build.products.clone());
        let spool = self.store.state.instrumentation.as_ref().map(|it| &it.spool);
        build.prove_optimized(&self.builder.tree, spool, &self.profile())?;
        let bolt = candidates.contains(&Candidate::Bolt).then(|| self.bolt(&build.products)).transpose()?;
        if let Some(check) = &self.settings.check {
            (self.say)(&format!("checking: {check}"));
            self.install(&build.products)?;
            let checked = self.workloads.serving(|workloads| workloads.check(check));
            checked.with_context(|| format!("the {name} build fails its check"))?;
            self.notes.extend(self.replaced(&build.products).map(|path| {
                format!("--check built {path} again, so it may not have tested the {name} build.")
            }));
        }
        Ok(Entrant { build, candidates: Some(candidates), bolt })
    }

    fn install(&mut self, products: &Snapshot) -> Result<()> {
        let parts = self.builder.tree.running_parts(products);
        self.builder.tree.install(products, parts)
    }

    /// An artifact that is not this build's any more.
    fn replaced(&self, products: &Snapshot) -> Option<String> {
        self.builder
            .tree
            .real_artifacts()
            .iter()
            .find(|path| !products.is_in_place(path))
            .map(|path| tree::shown(path))
    }

    /// Calls `work` with a build in place and its daemon ready.
    pub fn with_build<T>(
        &mut self,
        products: &Snapshot,
        work: impl FnOnce(&mut Workloads) -> Result<T>,
    ) -> Result<T> {
        self.install(products)?;
        let value = self.workloads.serving(work)?;
        match self.replaced(products) {
            Some(path) => {
                bail!("the workload replaced {path}; it must run the program, not build it")
            }
            None => Ok(value),
        }
    }
}

/// Says how many processes' counts are missing, if any are.
pub fn losses(answers: Answers) -> Option<String> {
    (answers.lost > 0).then(|| format!("Counts are missing from {} of the processes that ran.", answers.lost))
}
