//! Opens the files that processes have mapped, each once.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dwell_binary::unwind::{Backing, Mapping};
use dwell_binary::{Binary, DebugSearch};
use rustc_hash::FxHashMap;

use crate::procfs::Task;

/// A file rebuilt in place keeps its device and inode, so its size and time count too.
type Identity = (u64, u64, u64, i64, i64);

/// The files opened so far.
pub struct Binaries {
    search: DebugSearch,
    opened: FxHashMap<Identity, Backing>,
    vdso: Option<Backing>,
    /// When the program started, if dwell started it.
    launched: Option<SystemTime>,
}

impl Binaries {
    /// `launched` says that dwell is starting the program now.
    pub fn new(search: DebugSearch, launched: bool) -> Self {
        Self { search, opened: FxHashMap::default(), vdso: None, launched: launched.then(SystemTime::now) }
    }

    /// What backs one of the mappings of `task`.
    pub fn open(&mut self, task: Task, mapping: &Mapping) -> Backing {
        let path = &*mapping.path;
        if path == "[vdso]" {
            return self.vdso.get_or_insert_with(own_vdso).clone();
        }
        if mapping.inode == 0 {
            return Backing::Generated;
        }
        let find = || Self::find(task, mapping, self.launched);
        let Some((source, metadata)) = find() else {
            // JIT compilers map their code from memory files and from `/dev/zero`.
            if ["/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage"]
                .iter()
                .any(|prefix| path.starts_with(prefix))
            {
                return Backing::Generated;
            }
            return Backing::Unusable(
                format!("{path} was deleted or replaced before dwell could open it.").into(),
            );
        };
        let identity =
            (metadata.dev(), metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        let open = || {
            let namespace = |path: String| fs::read_link(path).ok();
            let foreign = namespace(task.path("ns/mnt"))
                .is_some_and(|it| Some(it) != namespace("/proc/self/ns/mnt".into()));
            let search = DebugSearch {
                root: foreign.then(|| format!("/proc/{}/root", task.pid).into()),
                ..self.search.clone()
            };
            // A path through /proc goes with its process, which may have ended just now.
            let again = |error| File::open(find().ok_or(error)?.0);
            match File::open(&source)
                .or_else(again)
                .map_err(Into::into)
                .and_then(|file| Binary::from_file(&file, path, search))
            {
                Ok(binary) => Backing::Binary(Arc::new(binary)),
                Err(_) if path.starts_with("/memfd:") => Backing::Generated,
                Err(error) => Backing::Unusable(format!("Cannot read {path}: {error}.").into()),
            }
        };
        self.opened.entry(identity).or_insert_with(open).clone()
    }

    /// A path to the very file that is mapped, which may be deleted or in another mount namespace.
    fn find(task: Task, mapping: &Mapping, launched: Option<SystemTime>) -> Option<(String, Metadata)> {
        let path = &mapping.path;
        let exact = format!("/proc/{}/map_files/{:x}-{:x}", task.pid, mapping.start, mapping.end);
        let candidates = [task.path(&format!("root{path}")), path.to_string(), task.path("exe"), exact];
        let files = || {
            candidates
                .iter()
                .filter_map(|it| Some((it.clone(), fs::metadata(it).ok().filter(Metadata::is_file)?)))
        };
        // Some stacked file systems report other inodes than the mapping does. There, a file at the right
        // path will do if it has not changed since the program started.
        let unchanged =
            |it: &Metadata| Some(UNIX_EPOCH + Duration::from_secs(it.ctime().unsigned_abs() + 1)) < launched;
        let by_path = || files().find(|(source, it)| *source == candidates[0] && unchanged(it));
        files().find(|(_, metadata)| metadata.ino() == mapping.inode).or_else(by_path)
    }
}

/// The running kernel's vdso. Every 64-bit process gets the same image.
pub fn own_vdso() -> Backing {
    let own = Task::main(std::process::id());
    let binary = own.mappings().into_iter().find(|mapping| &*mapping.path == "[vdso]").and_then(|mapping| {
        // SAFETY: the kernel keeps this range mapped and unchanged for the life of the process.
        let image = unsafe {
            std::slice::from_raw_parts(mapping.start as *const u8, (mapping.end - mapping.start) as usize)
        };
        Binary::from_bytes(image, "[vdso]").ok()
    });
    binary.map_or(Backing::Generated, |binary| Backing::Binary(Arc::new(binary)))
}
