//! The folder through which dwell and the watchers of instrumented processes talk.
//!
//! | Name | Writer | Content |
//! |---|---|---|
//! | `request` | dwell | How many resets and dumps were asked for, as two 32-bit words |
//! | `status.*` | a watcher, which locks it for life | The request that it has carried out, its failures, and whether it ended |
//! | `pool.RESETS.USER/` | watchers | Counts since that reset |
//! | `unwatched/` | a compiler's runtime | Counts of a process that had no watcher |
//!
//! Where a process may change its user, anybody may write there. So a reset needs to remove nothing.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use nix::sys::statvfs::statvfs;
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::process::Runner;
use crate::{Settings, tools};

const PREFIX: &str = "dwell-pgo-";
const REQUEST: &str = "request";
const UNWATCHED: &str = "unwatched";
const STATUS: &str = "status.";
const POOL: &str = "pool.";
const PRIVATE: u32 = 0o700;
const OPEN_TO_ALL: u32 = 0o1777;
/// Longer than all of a watcher's attempts to write.
const ANSWER_WITHIN: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spool {
    path: PathBuf,
    /// Only this user may write there.
    pub is_private: bool,
}

/// How the watchers stand after a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Answers {
    /// Processes that are still running.
    pub running: usize,
    /// Processes whose counts could not be written.
    lost: usize,
    waiting: usize,
}

impl Answers {
    /// Says how many processes' counts are missing, if any are.
    pub fn losses(self) -> Option<String> {
        (self.lost > 0).then(|| format!("Counts are missing from {} of the processes that ran.", self.lost))
    }
}

impl Spool {
    /// The folder that the user names, or else a new name.
    pub fn choose(settings: &Settings) -> Result<Self> {
        // A service often has a /var/tmp of its own, but seldom a /dev/shm.
        let parent = if settings.deploy.is_some() { "/dev/shm" } else { "/var/tmp" };
        let fresh = || format!("{parent}/{PREFIX}{:016x}", fastrand::u64(..)).into();
        let path: PathBuf =
            std::path::absolute(settings.spool.clone().unwrap_or_else(fresh))?.components().collect();
        // The path goes into C source and into the runtimes' patterns.
        let is_plain = |text: &str| !text.contains(['%', '"', '\\', '\n']);
        ensure!(path.to_str().is_some_and(is_plain), "--spool must be a path without %, \" or \\");
        ensure!(
            tools::entries(&path).iter().all(|entry| is_ours(entry)),
            "{} holds other files; give --spool a new folder",
            path.display()
        );
        let is_private = settings.spool.is_none() && !settings.is_daemon() && !geteuid().is_root();
        Ok(Self { path, is_private })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that the compilers are told. Its path is in every instrumented file, and in no other.
    pub fn unwatched(&self) -> PathBuf {
        self.path.join(UNWATCHED)
    }

    pub fn create(&self) -> Result<()> {
        let is_own = || self.path.symlink_metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
        let created = match DirBuilder::new().mode(PRIVATE).create(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && (!self.is_private || is_own()) => {
                Ok(())
            }
            Ok(()) if !self.is_private => {
                fs::set_permissions(&self.path, Permissions::from_mode(OPEN_TO_ALL))
            }
            created => created,
        };
        created.with_context(|| format!("cannot create {}; give --spool", self.path.display()))
    }

    /// Removes all that this user may. A folder that the user chose stays, with its owner and mode.
    pub fn remove(&self) {
        for path in tools::entries(&self.path).iter().filter(|path| is_ours(path)) {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        }
        if tools::name(&self.path).starts_with(PREFIX) {
            _ = fs::remove_dir(&self.path);
        }
    }

    /// Discards what has been counted so far.
    pub fn reset(&self, runner: &mut Runner) -> Result<Answers> {
        let ([resets, dumps], pools) = (self.request(), self.pools());
        let answers = self.ask([resets + 1, dumps], runner)?;
        pools.iter().for_each(|pool| _ = fs::remove_dir_all(pool));
        Ok(answers)
    }

    /// Has every process write its counts, and waits until all have, even those that just died.
    pub fn dump(&self, runner: &mut Runner) -> Result<Answers> {
        let [resets, dumps] = self.request();
        let answers = self.ask([resets, dumps + 1], runner)?;
        // The runtimes do not all say when they could not write.
        let is_full = statvfs(&self.path).is_ok_and(|disk| disk.blocks() > 0 && disk.blocks_free() == 0);
        ensure!(!is_full, "counts were lost: the disk of {} is full; give --spool", self.path.display());
        Ok(answers)
    }

    /// The folders that hold counts since the last reset.
    pub fn pools(&self) -> Vec<PathBuf> {
        let current = format!("{POOL}{}.", self.request()[0]);
        let is_pool =
            |path: &PathBuf| tools::name(path).starts_with(&current) || tools::name(path) == UNWATCHED;
        tools::entries(&self.path).into_iter().filter(|path| is_pool(path) && !path.is_symlink()).collect()
    }

    fn request(&self) -> [u32; 2] {
        open(&self.path.join(REQUEST)).ok().and_then(|file| words(&file)).unwrap_or_default()
    }

    fn ask(&self, request: [u32; 2], runner: &mut Runner) -> Result<Answers> {
        let send = || -> io::Result<()> {
            let file = tempfile::Builder::new().prefix(POOL).tempfile_in(&self.path)?;
            fs::write(&file, request.map(u32::to_ne_bytes).as_flattened())?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            Ok(file.persist(self.path.join(REQUEST)).map(drop)?)
        };
        send().with_context(|| format!("cannot write to {}", self.path.display()))?;
        let mut answers = Answers::default();
        let in_time = runner.wait(ANSWER_WITHIN, |_| {
            answers = self.answers(request);
            Ok(answers.waiting == 0)
        })?;
        ensure!(in_time, "{} instrumented processes do not answer; are they frozen?", answers.waiting);
        Ok(answers)
    }

    fn answers(&self, request: [u32; 2]) -> Answers {
        let mut answers = Answers::default();
        let paths =
            tools::entries(&self.path).into_iter().filter(|path| tools::name(path).starts_with(STATUS));
        for file in paths.flat_map(|path| open(&path)) {
            let alive = file.try_lock_shared().is_err();
            let Some([resets, dumps, failures, ended]) = words(&file) else { continue };
            answers.waiting += usize::from(alive && [resets, dumps] != request);
            answers.running += usize::from(alive && ended == 0);
            answers.lost += usize::from(resets == request[0] && (failures > 0 || (!alive && ended == 0)));
        }
        answers
    }
}

fn is_ours(entry: &Path) -> bool {
    let start = tools::name(entry).split_inclusive('.').next().unwrap_or_default();
    [REQUEST, UNWATCHED, STATUS, POOL].contains(&start) || start.starts_with("unwatched.")
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)
}

fn words<const N: usize>(mut file: &File) -> Option<[u32; N]> {
    let mut bytes = [[0; 4]; N];
    file.read_exact(bytes.as_flattened_mut()).ok()?;
    Some(bytes.map(u32::from_ne_bytes))
}
