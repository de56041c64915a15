//! What the user can ask for: the whole run, or one step of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dwell_bench::Gain;

use crate::process::Runner;
use crate::session::{Session, Start};
use crate::spool::Spool;
use crate::state::Store;
use crate::{Say, Settings, profile, tools, tree};

/// Builds a baseline, gets a profile, builds with it, and leaves the best build in place.
pub fn optimize(settings: &Settings, say: Say) -> Result<Gain> {
    let train =
        settings.train.as_deref().context("give --train, a command that gives the program typical work")?;
    Session::run(settings, say, Start::Resume, |session| {
        let progress = &session.store.state.progress;
        let done = [
            (progress.merged.is_some(), "training"),
            (progress.instrumented.is_some(), "instrumented build"),
        ];
        if let Some((_, step)) =
            done.into_iter().chain([(progress.baseline.is_some(), "baseline")]).find(|it| it.0)
        {
            say(&format!("resuming after the last run's {step}; --fresh starts again"));
        }
        let baseline = session.baseline()?;
        if settings.is_via_count() {
            let needed = session.train_by_count(&baseline, train)?;
            return session.choose(Some(baseline), needed);
        }
        let merged = session.train(train)?;
        session.notes.extend(merged.note());
        session.choose(Some(baseline), Vec::new())
    })
}

/// Leaves an instrumented build in place, to be trained by the user.
pub fn instrument(settings: &Settings, say: Say) -> Result<()> {
    ensure!(!settings.is_via_count(), "--via count needs no instrumented build; leave out `instrument`");
    let spool = Session::run(settings, say, Start::Afresh, |session| {
        // Any user may come to run this build.
        session.spool.is_private = false;
        session.instrumented().map(|(build, spool)| (build.products, spool))
    })?;
    spool.create()?;
    say(&format!("the build is instrumented, and counts into {}", spool.path().display()));
    say("run it, then `dwell pgo merge`; on another host, `dwell pgo dump --spool THAT_FOLDER DIR`");
    Ok(())
}

/// Discards what instrumented processes have counted so far.
pub fn reset(settings: &Settings, say: Say) -> Result<()> {
    let (spool, mut runner) = watched(settings)?;
    let answers = spool.reset(&mut runner)?;
    say(&format!("counting starts again; processes running: {}", answers.running));
    Ok(())
}

/// Has running processes write their counts, and copies all counts so far to a new folder.
pub fn dump(settings: &Settings, folder: &Path, say: Say) -> Result<()> {
    ensure!(tools::entries(folder).is_empty(), "{} is not empty; name a new folder", folder.display());
    let files = profile::gather(&current_pools(settings, say)?, folder)?;
    ensure!(files > 0, "there are no counts yet; run the instrumented program first");
    say(&format!("wrote {}; `dwell pgo merge` takes it", folder.display()));
    Ok(())
}

/// Makes the profile from dumped folders, or with none from this host's counts.
pub fn merge(settings: &Settings, dumps: &[PathBuf], say: Say) -> Result<()> {
    let pools = if dumps.is_empty() { current_pools(settings, say)? } else { dumps.to_vec() };
    let store = Store::open()?;
    let compilers = store.state.instrumentation.as_ref().map_or(&[][..], |it| &it.compilers);
    // A profile that is already there is replaced only by a sound one.
    let fresh = tempfile::tempdir_in(&store.folder)?;
    let merged = profile::merge(&pools, fresh.path(), compilers, settings.llvm_profdata.as_deref())?;
    merged.note().inspect(|note| say(note));
    ensure!(merged.functions > 0, "there are no counts; run the instrumented program first");
    profile::replace(fresh.path(), settings.output_folder())?;
    let folder = tree::shown(settings.output_folder());
    say(&format!(
        "{folder} has the counts of {} functions; `dwell pgo use` builds with them",
        merged.functions
    ));
    Ok(())
}

/// Builds with the kept profile. If there is work to measure, the build stays only if it beats a baseline.
pub fn use_profile(settings: &Settings, say: Say) -> Result<Gain> {
    let kept = settings.output_folder();
    ensure!(
        settings.candidates.is_empty() || settings.measured().is_some(),
        "--try needs --verify, the work to measure"
    );
    ensure!(
        profile::exists(kept),
        "{} holds no profile; run `dwell pgo merge`, or give --output",
        kept.display()
    );
    Session::run(settings, say, Start::Afresh, |session| {
        profile::replace(kept, &session.profile())?;
        let baseline = settings.measured().map(|_| session.baseline()).transpose()?;
        session.choose(baseline, Vec::new())
    })
}

fn current_pools(settings: &Settings, say: Say) -> Result<Vec<PathBuf>> {
    let (spool, mut runner) = watched(settings)?;
    spool.dump(&mut runner)?.losses().inspect(|note| say(note));
    Ok(spool.pools())
}

/// The spool that the user names, or else that of this folder's instrumented build.
fn watched(settings: &Settings) -> Result<(Spool, Runner)> {
    let spool = match &settings.spool {
        Some(_) => Spool::choose(settings)?,
        None => {
            let known = Store::open()?.state.instrumentation.map(|it| it.spool);
            known.context(
                "nothing was instrumented here; give --spool the folder that `dwell pgo instrument` named",
            )?
        }
    };
    ensure!(
        spool.path().is_dir(),
        "{} does not exist; run the instrumented program first",
        spool.path().display()
    );
    let runner = Runner::new(spool.path())?;
    Ok((spool, runner))
}
