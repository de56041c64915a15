//! Gets a profile from the counters that a compiler puts in a build.

use std::fs;

use anyhow::{Result, ensure};

use crate::build::Build;
use crate::profile::{self, Merged};
use crate::recipe::Recipe;
use crate::session::Session;
use crate::spool::Spool;
use crate::state::Instrumentation;

impl Session<'_> {
    /// The instrumented build, with the folder that it writes to.
    pub fn instrumented(&mut self) -> Result<(Build, Spool)> {
        if let Some((build, spool)) = self.store.state.trainee() {
            self.builder.tree.install(&build.products, &build.products.paths)?;
            return Ok((build.clone(), spool.clone()));
        }
        let spool = self.spool.clone();
        spool.create()?;
        let built = self.build("instrumented", Recipe::Instrumented(spool.clone()));
        // Programs that the build itself ran have counted too.
        spool.remove();
        let build = built?;
        build.prove_instrumented(&self.builder.tree, &spool).inspect_err(|_| build.products.remove())?;
        let (compilers, sources, state) = (build.compilers(), build.sources(), &mut self.store.state);
        state.instrumentation = Some(Instrumentation { spool: spool.clone(), compilers, sources });
        state.progress.instrumented = Some(build.clone());
        self.store.save()?;
        Ok((build, spool))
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
        _ = fs::remove_dir_all(self.profile());
        let tool = settings.llvm_profdata.as_deref();
        let merged = profile::merge(&spool.pools(), &self.profile(), &build.compilers(), tool)?;
        ensure!(
            merged.functions > 0,
            "{}, which must be able to write to {}",
            self.no_counts(command),
            spool.path().display()
        );
        self.notes.extend(answers.losses());
        Ok(merged)
    }
}
