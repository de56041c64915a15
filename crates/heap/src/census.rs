//! What `/proc` says about the program's processes, among them those that the library could not enter.

use std::collections::BTreeSet;

use dwell_profile::{Process, Thread};
use dwell_record::{Program, Task, preload};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ledger::{Amount, Ledger, RowId};
use crate::oracle::UNSEEN_LOCATION;

/// What the library touches of the shared memory besides the pool.
const SHARED_HEADER_BYTES: u64 = 64 << 10;
/// The private pages in which the library unwinds a thread's stack.
const WALKER_BYTES: u64 = 12 << 10;

/// The sizes of one process or of all, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub resident: u64,
    /// The part of that which no file backs.
    pub anonymous: u64,
    /// All private writable mappings.
    data: u64,
}

/// A process that runs without the library. At its first sighting it may only be loading.
struct Outsider {
    name: String,
    held: Option<(RowId, u64)>,
}

#[derive(Default)]
pub struct Census {
    /// The programs that ran without the library.
    pub unseen: BTreeSet<String>,
    outsiders: FxHashMap<u32, Outsider>,
}

impl Census {
    /// Looks at every process, and returns their sum unless there is none.
    pub fn take(&mut self, program: &Program, ledger: &mut Ledger) -> Option<Sizes> {
        let followed: FxHashMap<u32, _> = ledger.followed().map(|it| (it.pid, it)).collect();
        let descendants = program.orphans().map(|task| task.pid);
        let pids: FxHashSet<u32> = descendants.chain(followed.keys().copied()).collect();
        let own_pages = (ledger.pool_used * size_of::<u64>()) as u64 + SHARED_HEADER_BYTES;
        let (mut total, mut earlier) = (None, std::mem::take(&mut self.outsiders));
        for pid in pids {
            let walkers = followed.get(&pid).map_or(0, |it| it.lanes as u64 * WALKER_BYTES);
            let Some(sizes) = Sizes::of(pid, own_pages, walkers) else { continue };
            let sum: &mut Sizes = total.get_or_insert_default();
            (sum.resident, sum.anonymous) = (sum.resident + sizes.resident, sum.anonymous + sizes.anonymous);
            match followed.get(&pid).map(|it| it.leaving) {
                Some(true) => ledger.confirm(pid, has_library(pid) != Some(false)),
                None if lacks_library(pid) => {
                    self.note_outsider(pid, earlier.remove(&pid), sizes.data, ledger)
                }
                _ => {}
            }
        }
        earlier.into_values().filter_map(|it| it.held).for_each(|(row, _)| ledger.accounts.mapped.close(row));
        total
    }

    fn note_outsider(&mut self, pid: u32, earlier: Option<Outsider>, data: u64, ledger: &mut Ledger) {
        let name = Task::main(pid).name().unwrap_or_default();
        let held = earlier.and_then(|earlier| {
            let confirmed = earlier.name == name;
            let (row, before) =
                earlier.held.or_else(|| confirmed.then(|| (self.admit(pid, &name, ledger), 0)))?;
            ledger.accounts.mapped.release(row, Amount::one(before));
            ledger.accounts.mapped.acquire(row, Amount::one(data));
            Some((row, data))
        });
        self.outsiders.insert(pid, Outsider { name, held });
    }

    fn admit(&mut self, pid: u32, name: &str, ledger: &mut Ledger) -> RowId {
        self.unseen.insert(name.to_owned());
        let process = ledger.processes.push(Process { pid, name: name.to_owned(), labels: Vec::new() });
        let thread = ledger.threads.push(Thread { process, tid: pid, name: name.to_owned() });
        let stack = ledger.accounts.stack(None, UNSEEN_LOCATION);
        ledger.accounts.mapped.open(stack, thread)
    }
}

/// Whether the library is mapped, if the mappings can be read.
fn has_library(pid: u32) -> Option<bool> {
    let mappings = Task::main(pid).mappings();
    (!mappings.is_empty()).then(|| mappings.iter().any(|mapping| preload::is_library(&mapping.path)))
}

/// Whether a process is past its loader and has no library, or is closed to dwell as a setuid program is.
fn lacks_library(pid: u32) -> bool {
    let mappings = Task::main(pid).mappings();
    let has = |part: &str| mappings.iter().any(|mapping| mapping.path.contains(part));
    // Preloaded libraries come before the C library.
    let loading = has("/ld-linux") && !has("/libc.so") && !has("/libc-");
    let closed = || std::fs::File::open(Task::main(pid).path("maps")).is_err() && Task::main(pid).exists();
    if mappings.is_empty() { closed() } else { !loading && has_library(pid) == Some(false) }
}

impl Sizes {
    /// `own_pages` is the most that the process can have touched of dwell's shared memory, and `walkers`
    /// what the library holds privately.
    fn of(pid: u32, own_pages: u64, walkers: u64) -> Option<Self> {
        let status = std::fs::read(Task::main(pid).path("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let bytes = |key: &str| {
            let line = status.lines().find_map(|line| line.strip_prefix(key))?;
            Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
        };
        let anonymous = bytes("RssAnon:")?.saturating_sub(walkers);
        let resident = anonymous + bytes("RssFile:")? + bytes("RssShmem:")?.saturating_sub(own_pages);
        Some(Self { resident, anonymous, data: bytes("VmData:")? })
    }
}
