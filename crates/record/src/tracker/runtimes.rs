//! Finds out what one process's generated code is called: from a JVM's memory, a perf map or a jitdump file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;

use dwell_binary::generated::{CodeMap, Generated, HotSpot, JitDump, Methods};
use dwell_binary::unwind::{AddressSpace, Backing, Host, Mapping};

use super::binaries::Binaries;
use crate::clock::{self, MILLISECOND};
use crate::procfs::Task;
use crate::target::managed::map_path;

/// A JVM says nothing when it reuses an address, so names are looked up again after this long.
const JVM_NAMES_LAST: u64 = 500 * MILLISECOND;
/// The most that is read of a file at a time, so that sampling is not held up.
const MAX_READ_BYTES: u64 = 32 << 20;

/// The runtimes in one process.
#[derive(Clone, Default)]
pub struct Runtimes {
    /// Generated code has been seen.
    active: bool,
    jvm: Option<Arc<HotSpot>>,
    jvm_names_expire: u64,
    code: CodeMap,
    map: Option<Tail>,
    dump: Option<(Tail, JitDump)>,
    /// Names have been replaced, and the address space has not been told yet.
    replaced: bool,
}

/// A file that is read while it grows.
#[derive(Clone)]
struct Tail {
    file: Arc<File>,
    /// How much has been used, and how long the file was when last read.
    position: u64,
    length: u64,
}

impl Tail {
    /// The folder is open to everyone, so only a plain file of the process's own user is believed.
    fn open(task: Task, path: &str) -> Option<Self> {
        let open = |path: &str| {
            File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok()
        };
        let file = if task.exists() { open(&task.path(&format!("root{path}"))) } else { open(path) }?;
        let user = std::fs::metadata(task.path(""))
            .map_or(nix::unistd::Uid::effective().as_raw(), |folder| folder.uid());
        file.metadata().ok().filter(|it| it.is_file() && [0, user].contains(&it.uid()))?;
        Some(Self { file: Arc::new(file), position: 0, length: 0 })
    }

    fn unread(&mut self) -> Vec<u8> {
        let (mut file, mut bytes) = (&*self.file, Vec::new());
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        if length == self.length {
            return bytes;
        }
        self.position = if length < self.length { 0 } else { self.position };
        _ = file
            .seek(SeekFrom::Start(self.position))
            .and_then(|_| file.take(MAX_READ_BYTES).read_to_end(&mut bytes));
        self.length = self.position + bytes.len() as u64;
        bytes
    }
}

/// The names in the perf map that a process has left behind.
pub fn read_perf_map(pid: u32) -> CodeMap {
    let (mut code, mut bytes) = (CodeMap::default(), Vec::new());
    if let Some(mut tail) = Tail::open(Task::main(pid), &map_path(pid)) {
        while let more @ [_, ..] = &tail.unread()[..] {
            bytes.extend_from_slice(more);
            tail.position = tail.length;
        }
    }
    code.add_lines(&String::from_utf8_lossy(&bytes));
    code
}

impl Runtimes {
    /// A child keeps its parent's code, and writes files of its own.
    pub fn forked(&mut self) {
        (self.map, self.dump) = (None, None);
    }

    /// Whether a Java virtual machine has been found.
    pub fn has_jvm(&self) -> bool {
        self.jvm.is_some()
    }

    /// Takes in what the runtimes have announced, before a walk.
    pub fn catch_up(&mut self, task: Task, space: &mut AddressSpace, binaries: &mut Binaries) {
        if !self.active {
            return;
        }
        if self.jvm.is_none() {
            self.jvm = space.mappings().find(|it| it.path.ends_with("/libjvm.so")).and_then(|mapping| {
                let Backing::Binary(library) = binaries.open(task, mapping) else { return None };
                HotSpot::new(&library, mapping.start, mapping.offset, &|address, buffer| {
                    task.read(address, buffer)
                })
                .map(Arc::new)
            });
        }
        if self.jvm.is_some() {
            let now = clock::now();
            self.replaced = now >= self.jvm_names_expire;
            self.jvm_names_expire = if self.replaced { now + JVM_NAMES_LAST } else { self.jvm_names_expire };
        } else {
            self.read_files(task, space);
        }
        if std::mem::take(&mut self.replaced) {
            space.forget_generated();
        }
    }

    fn read_files(&mut self, task: Task, space: &AddressSpace) {
        if self.map.is_none() {
            self.map = Tail::open(task, &map_path(task.pid));
        }
        // Where there are both, the map is the one that is written without delay.
        if self.map.is_none() && self.dump.is_none() {
            // A runtime maps its jitdump file as code, just so that profilers notice it.
            let is_dump = |it: &&Mapping| it.path.ends_with(".dump") && it.path.contains("/jit-");
            self.dump = space
                .mappings()
                .find(is_dump)
                .and_then(|it| Tail::open(task, &it.path))
                .map(|it| (it, JitDump::default()));
        }

        if let Some(tail) = &mut self.map {
            let bytes = tail.unread();
            // A last line without its end counts for now, and is read again when the file has grown.
            tail.position += bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last as u64 + 1);
            self.replaced |= self.code.add_lines(&String::from_utf8_lossy(&bytes));
        }
        if let Some((tail, dump)) = &mut self.dump {
            let bytes = tail.unread();
            let (length, replaced) = dump.read(&bytes, &mut self.code).unwrap_or((bytes.len(), false));
            tail.position += length as u64;
            self.replaced |= replaced;
        }
    }
}

/// Answers the unwinder's questions about one process.
pub struct ProcessHost<'a> {
    pub task: Task,
    pub binaries: &'a mut Binaries,
    pub runtimes: &'a mut Runtimes,
    /// This walk met the first generated code of the process, before its names were looked for.
    pub too_early: bool,
}

impl Host for ProcessHost<'_> {
    fn open(&mut self, mapping: &Mapping) -> Backing {
        self.binaries.open(self.task, mapping)
    }

    fn generated(&mut self, address: u64, returned_to: bool) -> Option<Generated> {
        self.too_early |= !std::mem::replace(&mut self.runtimes.active, true);
        let read = &|address, buffer: &mut [u8]| self.task.read(address, buffer);
        match &self.runtimes.jvm {
            Some(jvm) => jvm.describe(address, returned_to, read),
            None => self.runtimes.code.describe(address, read),
        }
    }

    fn interpreted(&mut self, method: u64) -> Option<Arc<Methods>> {
        self.runtimes.jvm.as_ref()?.interpreted(method, &|address, buffer| self.task.read(address, buffer))
    }
}
