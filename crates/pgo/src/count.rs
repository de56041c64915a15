//! Gets a profile from `dwell count`, with no counters compiled in.
//!
//! clang takes it as samples of source lines. gcc and rustc cannot, so their programs go to BOLT.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use dwell_formats::{Executed, WriteOptions, llvm_sample};
use dwell_profile::{Metric, Profile};

use crate::profile::{Kind, Merged};
use crate::recipe::{Candidate, Family, Recipe};
use crate::session::{Entrant, Session};
use crate::tree::Snapshot;
use crate::{bolt, tree};

/// What a training ran.
pub struct Counts(Profile);

impl Counts {
    /// Whether any code of this program or library ran.
    pub fn has(&self, binary: &Path) -> bool {
        Executed::new(&self.0, Some(binary)).is_ok()
    }

    /// The branches of one binary, for BOLT.
    pub fn branches(&self, binary: &Path) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        dwell_formats::bolt::write(&self.0, self.options(binary)?, &mut text)?;
        Ok(text)
    }

    /// The lines of all those binaries that have debug data, for clang.
    fn lines(&self, binaries: &[&Path]) -> Result<Vec<u8>> {
        let (mut text, mut failure) = (Vec::new(), None);
        for binary in binaries {
            failure = failure.or(llvm_sample::write(&self.0, self.options(binary)?, &mut text).err());
        }
        match failure {
            Some(failure) if text.is_empty() => Err(anyhow!("{failure}, and do not strip it")),
            _ => Ok(text),
        }
    }

    fn options<'p>(&self, binary: &'p Path) -> Result<WriteOptions<'p>> {
        let metric = self.0.metric(Metric::INSTRUCTIONS).context("no instructions were counted")?;
        Ok(WriteOptions { metric, binary: Some(binary) })
    }
}

impl Session<'_> {
    /// Makes the compiler's profile, if it can use one. Returns what the optimized build needs on top of that.
    pub fn train_by_count(&mut self, baseline: &Entrant, train: &str) -> Result<Vec<Candidate>> {
        self.store.state.instrumentation = None;
        if !baseline.build.families().contains(&Family::Clang) {
            bolt::find().context("with gcc and rustc, --via count needs BOLT")?;
            _ = fs::remove_dir_all(self.profile());
            return Ok(vec![Candidate::Bolt]);
        }
        if self.store.state.progress.merged.is_none() {
            let products = self.trial("with line tables", Recipe::LineTables)?.products;
            let counts = self.count(&products, train)?;
            let parts = self.builder.tree.running_parts(&products).into_iter().map(|path| path.as_path());
            let ran: Vec<_> = parts.filter(|path| !path.is_symlink() && counts.has(path)).collect();
            ensure!(!ran.is_empty(), self.no_counts(train));
            let (lines, path) = (counts.lines(&ran)?, Kind::Lines.within(&self.profile()));
            _ = fs::remove_dir_all(self.profile());
            fs::create_dir_all(self.profile())
                .and_then(|()| fs::write(&path, lines))
                .with_context(|| format!("cannot write {}", path.display()))?;
            self.store.state.progress.merged = Some(Merged::default());
        }
        Ok(Vec::new())
    }

    /// Trains a build under `dwell count`, and leaves it in place.
    pub fn count(&mut self, products: &Snapshot, train: &str) -> Result<Counts> {
        (self.say)(&format!("counting: {train}"));
        let path = self.trial_file("counts.dwell")?;
        _ = fs::remove_file(&path);
        self.with_products(products, |workloads| workloads.count(train, &path))?;
        let unwritten = || format!("`dwell count` could not write {}; is its disk full?", tree::shown(&path));
        let file = File::open(&path).with_context(unwritten)?;
        let profile = dwell_profile::file::read(BufReader::new(file)).with_context(unwritten)?;
        ensure!(profile.run.exit.is_some(), unwritten());
        Ok(Counts(profile))
    }
}
