//! From a profile to the best build: the optimized one, the candidates on top of it, and what is kept of them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use dwell_bench::{Contest, Gain, Step, Verdict};

use crate::recipe::{Candidate, Recipe};
use crate::session::{self, Entrant, Session};
use crate::tree::{self, Snapshot};
use crate::{Interrupted, bolt, build, profile};

const FLAGS_FILE: &str = "flags.txt";

fn wins(contest: &Contest) -> bool {
    contest.comparison.verdict() == Verdict::Faster
}

impl Session<'_> {
    /// Builds with the profile, and with `needed` on top. With no baseline, nothing is measured and that build stays.
    pub fn choose(&mut self, baseline: Option<Entrant>, needed: Vec<Candidate>) -> Result<(Snapshot, Gain)> {
        let mut optimized = self.optimized(needed)?;
        self.note_fit(&optimized, baseline.as_ref());
        let (mut tried, mut overall) = (Vec::new(), None);
        if let Some(baseline) = &baseline {
            let first = self.contest(baseline, &optimized)?;
            let plain = optimized.name();
            tried = self.try_candidates(baseline, &mut optimized, wins(&first))?;
            // A winner's own contest flatters it, so the final figure comes from a fresh one.
            overall = Some(if optimized.name() == plain {
                first.clone()
            } else {
                self.contest(baseline, &optimized)?
            });
            if !tried.is_empty() {
                tried.insert(0, Step { name: plain, outcome: Ok(first) });
            }
            self.notes.extend(overall.as_ref().and_then(|overall| overall.comparison.doubt()));
            if self.settings.verify.is_none() {
                self.notes.push(
                    "The gain is measured on the training, which overstates it; give --verify other work."
                        .into(),
                );
            }
        }
        let best = baseline.as_ref().filter(|_| !overall.as_ref().is_some_and(wins)).unwrap_or(&optimized);
        let output = self.settings.output_folder();
        let flags =
            self.keep(&optimized, output).with_context(|| format!("cannot write to {}", output.display()))?;
        let gain = Gain {
            overall,
            tried,
            by_figure: self.settings.figure.is_some(),
            kept: best.name(),
            artifacts: self.builder.tree.artifacts.iter().map(|path| tree::shown(path)).collect(),
            profile: output.display().to_string(),
            flags,
            functions_profiled: optimized.profiled(),
            functions_mismatched: optimized.build.mismatched(),
            notes: std::mem::take(&mut self.notes),
        };
        Ok((best.build.products.clone(), gain))
    }

    fn note_fit(&mut self, optimized: &Entrant, baseline: Option<&Entrant>) {
        let sources = optimized.build.sources();
        let plain = baseline.map(|baseline| baseline.build.sources());
        let trained = self.store.state.instrumentation.as_ref().map(|it| &it.sources).or(plain.as_ref());
        self.notes.extend(trained.and_then(|trained| build::changes(trained, &sources)));
        self.notes.extend(plain.as_ref().and_then(|plain| build::omissions(plain, &sources)));
        self.notes.extend(optimized.build.mismatches().into_iter().chain(optimized.build.unnamable()));
    }

    /// Adds each candidate to `optimized` in turn, and keeps it there if that beats the best build so far.
    fn try_candidates(
        &mut self,
        baseline: &Entrant,
        optimized: &mut Entrant,
        mut leads: bool,
    ) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        let mut untried = BTreeSet::from_iter(self.settings.candidates.iter().copied());
        optimized.candidates.iter().flatten().for_each(|present| _ = untried.remove(present));
        for candidate in untried {
            let candidates: Vec<_> =
                optimized.candidates.iter().flatten().copied().chain([candidate]).collect();
            let name = session::name(&candidates);
            let holder = if leads { &*optimized } else { baseline };
            let outcome = match self.optimized(candidates).and_then(|it| Ok((self.contest(holder, &it)?, it)))
            {
                Ok((contest, challenger)) if wins(&contest) => {
                    (*optimized, leads) = (challenger, true);
                    Ok(contest)
                }
                Ok((contest, loser)) => {
                    loser.build.products.remove();
                    Ok(contest)
                }
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => Err(cause(&error)),
            };
            steps.push(Step { name, outcome });
        }
        Ok(steps)
    }

    /// Copies the profile to `folder`, and writes the flags that use it there. Returns them, each with its tool.
    fn keep(&self, optimized: &Entrant, folder: &Path) -> Result<Vec<(String, String)>> {
        fs::create_dir_all(folder)?;
        let folder = folder.canonicalize()?;
        profile::replace(&self.profile(), &folder)?;
        let candidates = optimized.candidates.clone().unwrap_or_default();
        let recipe = Recipe::Optimized { profile: folder.clone(), candidates };
        let mut kept = Vec::new();
        for family in optimized.build.families() {
            let flags = recipe.flags(family);
            for (stage, flags) in [("compile", flags.compile), ("link", flags.link)] {
                kept.extend(
                    (!flags.is_empty()).then(|| (format!("{} {stage}", family.name()), line(&flags))),
                );
            }
        }
        let branches = folder.join(bolt::PROFILE);
        match &optimized.bolt {
            Some(layout) => {
                tree::copy(&layout.profile, &branches)?;
                let flags = [&layout.flags[..], &[bolt::data_flag(&branches)]].concat();
                kept.push(("llvm-bolt".into(), line(&flags)));
            }
            None => _ = fs::remove_file(branches),
        }
        let mut text = String::new();
        kept.iter().try_for_each(|(tool, flags)| writeln!(text, "{tool}: {flags}"))?;
        fs::write(folder.join(FLAGS_FILE), text)?;
        Ok(kept)
    }
}

/// Flags as a shell needs them. Most need no quotes, and without them also fit in `$(…)`.
fn line(flags: &[String]) -> String {
    let is_plain = |flag: &str| flag.chars().all(|it| it.is_alphanumeric() || "-_=,./+:".contains(it));
    let words = flags
        .iter()
        .map(|it| if is_plain(it) { it.into() } else { shlex::try_quote(it).unwrap_or_default() });
    words.collect::<Vec<_>>().join(" ")
}

/// Why a candidate failed, in one line.
fn cause(error: &anyhow::Error) -> String {
    let said = match error.downcast_ref() {
        Some(dwell_bench::Error::Failed { stderr, .. }) => stderr.lines().find(|line| line.contains("error")),
        _ => None,
    };
    said.map_or(format!("{error:#}"), |line| format!("{error:#}: {line}"))
}
