//! One run of dwell on a tree: its builds, and the promise to leave things in order.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::bolt::Layout;
use crate::build::{self, Build, Builder};
use crate::process::{Role, Runner};
use crate::recipe::{Candidate, Recipe};
use crate::spool::Spool;
use crate::state::Store;
use crate::tree::{self, Snapshot};
use crate::workload::Workloads;
use crate::{Say, Settings};

/// The folder for the builds and files that are of no use to a later run.
const TRIALS: &str = "trials";

/// A build that may end up as the artifact.
#[derive(Clone)]
pub struct Entrant {
    pub build: Build,
    /// What it has on top of the profile. `None` for the baseline.
    pub candidates: Option<Vec<Candidate>>,
    pub bolt: Option<Layout>,
}

impl Entrant {
    /// `baseline`, `pgo`, `pgo+lto` and so on.
    pub fn name(&self) -> String {
        self.candidates.as_deref().map_or("baseline".into(), name)
    }

    /// For how many functions the compiler used counts, or else BOLT did.
    pub fn profiled(&self) -> usize {
        match (self.build.profiled(), &self.bolt) {
            (0, Some(layout)) => layout.functions,
            (functions, _) => functions,
        }
    }
}

/// What becomes of the steps that a failed run finished.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Resume,
    Afresh,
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
    /// Where the programs that this run instruments write.
    pub spool: Spool,
}

impl<'a> Session<'a> {
    /// Runs `work`, and leaves in the tree the products that it returns. If it fails, the earlier ones come back.
    pub fn run<T>(
        settings: &'a Settings,
        say: Say,
        start: Start,
        work: impl FnOnce(&mut Self) -> Result<(Snapshot, T)>,
    ) -> Result<T> {
        let mut session = Self::open(settings, say, start)?;
        let result = match session.workloads.runner.split() {
            Ok(Role::Worker) => work(&mut session),
            Ok(Role::Heir(signal)) => session.inherit().and_then(|()| bail!("killed by {signal}")),
            Err(error) => Err(error),
        };
        let closed = session.close(result.as_ref().ok().map(|(products, _)| products));
        match (result, closed) {
            (Err(error), Err(also)) => Err(error).inspect_err(|_| say(&format!("{also:#}"))),
            (result, closed) => closed.and(result).map(|(_, value)| value),
        }
    }

    fn open(settings: &'a Settings, say: Say, start: Start) -> Result<Self> {
        let (spool, mut store) = (Spool::choose(settings)?, Store::open()?);
        if let Some(folder) = store.rescue() {
            say(&format!("an earlier run was killed; the files that it found are in {}", folder.display()));
        }
        let runner = Runner::new(&store.folder)?;
        let builder = Builder::new(settings, &store.folder)?;
        match start {
            Start::Resume => store.state.progress.resume(settings),
            Start::Afresh => store.state.progress.discard(),
        }
        store.state.is_unsettled = true;
        store.save().inspect_err(|_| builder.tree.earlier.remove())?;
        let workloads = Workloads::new(runner, settings, builder.tree.artifacts[0].clone());
        Ok(Self { settings, say, store, builder, workloads, notes: Vec::new(), spool })
    }

    /// Finds out what a killed worker has left to be put in order.
    fn inherit(&mut self) -> Result<()> {
        self.store.load();
        self.workloads.has_deployed = self.settings.deploy.is_some();
        _ = self.workloads.stop();
        _ = self.workloads.runner.end_all();
        if !self.store.state.is_unsettled {
            return Ok(());
        }
        self.spool.remove();
        self.store.state.trainee().inspect(|(_, spool)| spool.remove());
        self.builder.tree.claim_changes()
    }

    fn close(&mut self, chosen: Option<&Snapshot>) -> Result<()> {
        _ = self.workloads.runner.end_all();
        let (tree, state) = (&self.builder.tree, &mut self.store.state);
        let (baseline, earlier) =
            (state.progress.baseline.as_ref().map(|build| &build.products), Some(&tree.earlier));
        let order = if chosen.is_some() { [chosen, baseline, earlier] } else { [earlier, baseline, None] };
        let lost = || format!("the earlier files are in {}", tree.earlier.copy_of("/".as_ref()).display());
        tree.settle(&order.into_iter().flatten().collect::<Vec<_>>()).with_context(lost)?;
        let finished = chosen.map(|_| std::mem::take(&mut state.progress));
        state.progress.suspend(self.settings);
        state.is_unsettled = false;
        [TRIALS, build::SCRATCH].iter().for_each(|name| _ = fs::remove_dir_all(self.store.folder.join(name)));
        // The note comes before the copies go, or a guard would put back half of them. It may need their room.
        let saved = self.store.save();
        tree.earlier.remove();
        finished.into_iter().for_each(|mut progress| progress.discard());
        let saved = saved.or_else(|_| self.store.save());
        // The service manager must not be left with an instrumented build, or with one that lost.
        let redeployed = if self.workloads.has_deployed && tree.artifacts[0].exists() {
            (self.say)("deploying the build that stays, and stopping it");
            self.workloads.serving(|_| Ok(()))
        } else {
            Ok(())
        };
        saved.and(redeployed)
    }

    /// Makes a build that a later run may resume from.
    pub fn build(&mut self, name: &str, recipe: Recipe) -> Result<Build> {
        self.build_into(self.store.folder.join(name), name, recipe)
    }

    /// Makes a build that no later run resumes from.
    pub fn trial(&mut self, name: &str, recipe: Recipe) -> Result<Build> {
        self.build_into(self.trial_file(name)?, name, recipe)
    }

    /// A path that is removed at the end of this run.
    pub fn trial_file(&self, name: &str) -> Result<PathBuf> {
        let folder = self.store.folder.join(TRIALS);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder.join(name))
    }

    fn build_into(&mut self, copies: PathBuf, name: &str, recipe: Recipe) -> Result<Build> {
        (self.say)(&format!("building {name}: {}", self.builder.command));
        // If this process is killed, the guard finds there what has been finished.
        self.store.save()?;
        self.builder.build(copies, recipe, &mut self.workloads.runner)
    }

    pub fn baseline(&mut self) -> Result<Entrant> {
        let build = match self.store.state.progress.baseline.clone() {
            Some(build) => build,
            None => self.build("baseline", Recipe::Plain)?,
        };
        self.store.state.progress.baseline = Some(build.clone());
        Ok(Entrant { build, candidates: None, bolt: None })
    }

    /// Where the profile that builds use is.
    pub fn profile(&self) -> PathBuf {
        self.store.folder.join("profile")
    }

    /// The complaint about a training that ran none of the build's code.
    pub fn no_counts(&self, train: &str) -> String {
        let task = if self.settings.is_daemon() { "give work to a daemon that runs the new" } else { "run" };
        format!(
            "training left no counts: `{train}` must {task} {}",
            tree::shown(&self.builder.tree.artifacts[0])
        )
    }

    /// Builds with the profile and some candidates, proves that, and runs the user's check.
    pub fn optimized(&mut self, candidates: Vec<Candidate>) -> Result<Entrant> {
        let name = name(&candidates);
        let recipe = Recipe::Optimized { profile: self.profile(), candidates: candidates.clone() };
        let build = self.trial(&name, recipe)?;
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
        self.with_products(products, |workloads| workloads.serving(work))
    }

    /// Calls `work` with a build in place, where it must still be afterwards.
    pub fn with_products<T>(
        &mut self,
        products: &Snapshot,
        work: impl FnOnce(&mut Workloads) -> Result<T>,
    ) -> Result<T> {
        self.install(products)?;
        let value = work(&mut self.workloads)?;
        match self.replaced(products) {
            Some(path) => {
                bail!("the workload replaced {path}; it must run the program, not build it")
            }
            None => Ok(value),
        }
    }
}
