//! The files behind the recorded mappings, each opened once.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use dwell_binary::generated::{CodeMap, Generated, Methods};
use dwell_binary::unwind::{Backing, Host, Mapping};
use dwell_binary::{Binary, DebugSearch};
use dwell_profile::Module;
use dwell_record::{own_vdso, read_perf_map};
use rustc_hash::FxHashMap;

use crate::FindBinary;
use crate::header::Header;

const VDSO: &str = "[vdso]";
/// How the names begin of memory that a program fills with code itself.
const GENERATED: [&str; 7] = ["//anon", "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV", "[heap]", "[anon"];

pub fn is_generated(path: &str) -> bool {
    GENERATED.iter().any(|start| path.starts_with(start))
}

/// A mapping's `inode` is the index here of its module, since one path can have several builds.
pub struct Files<'a> {
    find: FindBinary<'a>,
    indexes: FxHashMap<Module, u64>,
    modules: Vec<(Arc<Module>, Option<Backing>)>,
    /// The first program that was mapped, which `--binary` may stand for under another name.
    program: Option<u64>,
    maps: FxHashMap<u32, CodeMap>,
    /// A binary was opened that nothing shows to be the recorded one.
    pub unverified: bool,
}

impl<'a> Files<'a> {
    pub fn new(find: FindBinary<'a>) -> Self {
        let (indexes, modules, program, maps, unverified) = Default::default();
        Self { find, indexes, modules, program, maps, unverified }
    }

    /// The number for a mapping of this module. `follows_exec` says that it is the first of a new program.
    pub fn number(&mut self, module: Module, follows_exec: bool) -> u64 {
        let number = *self.indexes.entry(module).or_insert_with_key(|module| {
            self.modules.push((Arc::new(module.clone()), None));
            self.modules.len() as u64 - 1
        });
        self.program = self.program.or(follows_exec.then_some(number));
        number
    }

    pub fn module(&self, mapping: &Mapping) -> &Arc<Module> {
        &self.modules[mapping.inode as usize].0
    }

    fn open(&mut self, mapping: &Mapping, header: &Header) -> Backing {
        let (module, backing) = &mut self.modules[mapping.inode as usize];
        let open = || {
            if is_generated(&module.path) {
                return Backing::Generated;
            }
            let binary = match (&*module.path, &module.build_id[..]) {
                (VDSO, id)
                    if let Backing::Binary(own) = own_vdso()
                        && (own.module().build_id == id
                            || (id.is_empty() && header.is_from_this_release())) =>
                {
                    Some(own)
                }
                _ => cached(module).or_else(|| (self.find)(module, self.program == Some(mapping.inode))),
            };
            self.unverified |= binary.is_some() && module.build_id.is_empty() && !header.is_from_this_host();
            binary.map_or_else(|| Backing::Unusable("".into()), Backing::Binary)
        };
        backing.get_or_insert_with(open).clone()
    }
}

/// Where `perf record` keeps what it has saved of a build.
pub fn cache_entry(build_id: &[u8], name: &str) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    Some(std::env::home_dir()?.join(format!(".debug/.build-id/{first:02x}/{}/{name}", hex::encode(rest))))
}

/// The copy that `perf record` has kept of a binary, if the one at its path has been rebuilt or removed.
fn cached(module: &Module) -> Option<Arc<Binary>> {
    let is_recorded = |binary: &Binary| binary.module().build_id == module.build_id;
    let file = File::open(cache_entry(&module.build_id, "elf")?).ok()?;
    if Binary::open(Path::new(&module.path), DebugSearch::for_import()).is_ok_and(|here| is_recorded(&here)) {
        return None;
    }
    Binary::from_file(&file, &module.path, DebugSearch::for_import()).ok().filter(is_recorded).map(Arc::new)
}

/// Answers the unwinder's questions about one process.
pub struct ProcessFiles<'a, 'b> {
    pub files: &'a mut Files<'b>,
    pub header: &'a Header,
    pub pid: u32,
}

impl Host for ProcessFiles<'_, '_> {
    fn open(&mut self, mapping: &Mapping) -> Backing {
        self.files.open(mapping, self.header)
    }

    /// On another machine, the same pid was another process.
    fn generated(&mut self, address: u64, _: bool) -> Option<Generated> {
        let read =
            || if self.header.is_from_this_host() { read_perf_map(self.pid) } else { CodeMap::default() };
        let generated = self.files.maps.entry(self.pid).or_insert_with(read).describe(address, &|_, _| 0)?;
        Some(Generated { code: None, ..generated })
    }

    fn interpreted(&mut self, _: u64) -> Option<Arc<Methods>> {
        None
    }
}
