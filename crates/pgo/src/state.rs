//! What is remembered of a project between runs, in the user's cache, where no `--clean` reaches.
//!
//! A run that fails notes how the tree and the options stood. The next one reuses its builds only if both
//! stand the same, and its profile only if the training does too.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::build::{Build, Sources};
use crate::profile::Merged;
use crate::shim::Compiler;
use crate::spool::Spool;
use crate::tree::{self, Stamp};
use crate::{Settings, settings, tools};

/// The folder with the products as a run found them. It is there only while they may be needed.
pub const EARLIER: &str = "earlier";
const STATE: &str = "state.json";
/// Variables that commonly steer a build.
const BUILD_VARIABLES: &str =
    "PATH CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS RUSTFLAGS RUSTUP_TOOLCHAIN";

/// The latest instrumented build, as far as later steps need to know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instrumentation {
    pub spool: Spool,
    pub compilers: Vec<Compiler>,
    pub sources: Sources,
}

/// The finished steps of a run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub baseline: Option<Build>,
    pub instrumented: Option<Build>,
    pub merged: Option<Merged>,
    /// Digests of what the builds and the training depend on, taken when the run failed.
    inputs: Option<[u64; 2]>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub instrumentation: Option<Instrumentation>,
    pub progress: Progress,
    /// A run has saved the earlier products, and has not yet put the tree in order.
    pub is_unsettled: bool,
}

impl State {
    /// The instrumented build of an unfinished run, with its spool.
    pub fn trainee(&self) -> Option<(&Build, &Spool)> {
        Some((self.progress.instrumented.as_ref()?, &self.instrumentation.as_ref()?.spool))
    }
}

/// The current folder's place in the cache, locked against other runs.
pub struct Store {
    pub folder: PathBuf,
    pub state: State,
    _lock: File,
}

impl Store {
    pub fn open() -> Result<Self> {
        let folder = cache()?.join(format!("{:016x}", tools::digest(env::current_dir()?)));
        let prepare = || -> io::Result<File> {
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
            File::create(folder.join("lock"))
        };
        let lock = prepare().with_context(|| format!("cannot write to {}", folder.display()))?;
        ensure!(lock.try_lock().is_ok(), "another `dwell pgo` is at work in this folder");
        let mut store = Self { state: State::default(), folder, _lock: lock };
        store.load();
        Ok(store)
    }

    pub fn load(&mut self) {
        let saved = fs::read(self.folder.join(STATE)).unwrap_or_default();
        self.state = serde_json::from_slice(&saved).unwrap_or_default();
    }

    pub fn save(&self) -> Result<()> {
        let path = self.folder.join(STATE);
        let fresh = path.with_extension("new");
        fs::write(&fresh, serde_json::to_vec(&self.state)?)
            .and_then(|()| fs::rename(fresh, &path))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// A run whose two processes were both killed could not put the tree back. Keeps what it saved, and says where.
    pub fn rescue(&self) -> Option<PathBuf> {
        if !self.state.is_unsettled {
            return None;
        }
        let rescued =
            (1..).map(|number| self.folder.join(format!("rescued-{number}"))).find(|it| !it.exists())?;
        fs::rename(self.folder.join(EARLIER), &rescued).ok().map(|()| rescued)
    }
}

fn cache() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let user = nix::unistd::geteuid();
    let usual = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
    let places = usual.map(|cache| cache.join("dwell/pgo")).into_iter();
    let is_own = |path: &PathBuf| {
        _ = DirBuilder::new().recursive(true).mode(0o700).create(path);
        path.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user.as_raw())
    };
    let found = places.chain([env::temp_dir().join(format!("dwell-pgo-user-{user}"))]).find(is_own);
    found.context("there is no folder for copies of the builds; set XDG_CACHE_HOME")
}

impl Progress {
    /// Notes what the finished steps rest on.
    pub fn suspend(&mut self, settings: &Settings) {
        self.inputs = self.inputs(settings);
    }

    /// Forgets the steps that no longer hold.
    pub fn resume(&mut self, settings: &Settings) {
        let then = self.inputs.take().filter(|_| !settings.fresh);
        match then.and_then(|then| Some((then, self.inputs(settings)?))) {
            Some((then, now)) if then == now => {}
            Some((then, now)) if then[0] == now[0] => self.merged = None,
            _ => self.discard(),
        }
    }

    pub fn discard(&mut self) {
        let Self { baseline, instrumented, .. } = std::mem::take(self);
        baseline.iter().chain(&instrumented).for_each(|build| build.products.remove());
    }

    fn inputs(&self, it: &Settings) -> Option<[u64; 2]> {
        let baseline = self.baseline.as_ref()?;
        let sources = baseline.sources();
        let mut roots = BTreeSet::from([env::current_dir().ok()?]);
        roots.extend(sources.keys().filter_map(|path| path.parent()).map(Path::to_owned));
        roots.extend(baseline.calls.iter().flat_map(|call| call.includes.clone()));
        let training = [&it.train, &it.warmup, &it.serve, &it.deploy, &it.ready];
        let is_named = |commands: &[&Option<String>], path: &Path| {
            let mut words = commands
                .iter()
                .copied()
                .flatten()
                .flat_map(|text| text.split(|it| " \t\n/=<>;|&()'\"".contains(it)));
            !sources.contains_key(path) && words.any(|word| word == tools::name(path))
        };
        // Mending a workload's script is the usual step between a failure and the next run.
        let (mut for_builds, mut for_training) = (Vec::new(), Vec::new());
        for path in tree::files(&roots).ok()?.into_iter().filter(|path| may_be_input(path)) {
            if !is_named(&[&it.build], &path) && is_named(&training, &path) {
                for_training.push((Stamp::of(&path), path));
            } else if is_named(&[&it.build], &path) || !is_named(&[&it.verify, &it.check, &it.stop], &path) {
                for_builds.push((Stamp::of(&path), path));
            }
        }
        let variables: Vec<_> = BUILD_VARIABLES.split(' ').map(env::var_os).collect();
        let compilers: Vec<_> =
            baseline.compilers().iter().map(|compiler| Stamp::of(&compiler.path)).collect();
        let options = (
            &it.build,
            &it.clean,
            &it.artifact,
            &it.spool,
            it.is_daemon(),
            it.deploy.is_some(),
            it.is_via_count(),
        );
        Some([
            tools::digest((options, variables, compilers, for_builds)),
            tools::digest((training, for_training)),
        ])
    }
}

fn may_be_input(path: &Path) -> bool {
    let is_output = |stream| fs::read_link(format!("/proc/self/fd/{stream}")).is_ok_and(|it| it == path);
    let is_log = path.extension().is_some_and(|ending| ending == "log");
    !is_log
        && tools::name(path) != settings::FILE
        && !is_output(1)
        && !is_output(2)
        && !tree::is_product(path)
}
