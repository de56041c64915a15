//! Finds the files that hold a binary's debug data, and refuses those of another build.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use crate::elf::Elf;

const SYSTEM_FOLDER: &str = "usr/lib/debug";
/// MiniDebugInfo holds only a symbol table.
const MAX_MINI_DEBUG_BYTES: u64 = 512 << 20;

/// Where to look for debug files, besides next to the binary and in the system's folder.
#[derive(Clone, Debug, Default)]
pub struct DebugSearch {
    /// Folders that hold debug files by name, by the binary's whole path, or under `.build-id`.
    pub folders: Vec<PathBuf>,
    /// The root folder of the process that loaded the binary, if it has its own.
    pub root: Option<PathBuf>,
    /// Source files are not read for their hashes.
    pub skips_sources: bool,
}

/// The outcome of a search.
#[derive(Default)]
pub(crate) struct Found {
    pub file: Option<(PathBuf, Elf)>,
    /// A file that had the right name and belongs to another build.
    pub refused: Option<PathBuf>,
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

impl DebugSearch {
    /// For the binaries that another tool's file names. Hashes of their sources would be taken only now, and
    /// would let views show files that the profile's author chose.
    pub fn for_import() -> Self {
        Self { skips_sources: true, ..Self::default() }
    }

    /// A path as the process sees it, then as dwell does.
    pub(crate) fn views_of(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        self.root.as_ref().map(|root| under(root, path)).into_iter().chain([path.to_owned()])
    }

    fn all_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().cloned().chain(self.views_of(&Path::new("/").join(SYSTEM_FOLDER)))
    }

    fn by_build_id(&self, id: &[u8]) -> Vec<PathBuf> {
        let hex = hex(id);
        let Some((head, tail)) = hex.split_at_checked(2) else { return Vec::new() };
        self.all_folders().map(|folder| folder.join(format!(".build-id/{head}/{tail}.debug"))).collect()
    }

    /// The places for a file called `name` that accompanies the binary at `path`.
    pub(crate) fn beside(&self, path: &Path, name: &Path) -> Vec<PathBuf> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let near = [folder.join(name), folder.join(".debug").join(name)];
        let mut paths: Vec<_> = near.iter().flat_map(|path| self.views_of(path)).collect();
        paths.extend(
            self.all_folders().flat_map(|debug| [debug.join(name), under(&debug, folder).join(name)]),
        );
        paths
    }

    /// The separate debug file of the binary at `path`, by build-id or debug link.
    pub(crate) fn debug_file(&self, binary: &Elf, path: &Path) -> Found {
        let (id, link) = (binary.build_id(), binary.object.gnu_debuglink().ok().flatten());
        let mut paths = self.by_build_id(id);
        paths.extend(link.iter().flat_map(|(name, _)| self.beside(path, path_of(name))));
        if let Some(name) = path.file_name() {
            let names = [PathBuf::from(name).with_added_extension("debug"), name.into()];
            paths.extend(self.folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))));
        }
        first_match(paths, |file| match id {
            [] => link.is_some_and(|(_, checksum)| crc32fast::hash(file.object.data()) == checksum),
            _ => file.build_id() == id,
        })
    }

    /// The file into which `dwz` moved what the debug file at `path` shares with others.
    pub(crate) fn shared_file(&self, debug: &Elf, path: &Path) -> Option<Elf> {
        let (name, id) = debug.object.gnu_debugaltlink().ok().flatten()?;
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let paths = [self.beside(&path, path_of(name)), self.by_build_id(id)].concat();
        first_match(paths, |file| file.build_id() == id).file.map(|(_, file)| file)
    }
}

fn first_match(paths: Vec<PathBuf>, matches: impl Fn(&Elf) -> bool) -> Found {
    let mut found = Found::default();
    for (path, file) in paths.into_iter().filter_map(|path| Elf::open(&path).ok().map(|file| (path, file))) {
        if !matches(&file) {
            found.refused.get_or_insert(path);
        } else if file.has_section(".debug_info")
            || file.has_section(".symtab")
            || file.has_section(".debug_str")
        {
            return Found { file: Some((path, file)), refused: None };
        }
    }
    found
}

/// The compressed symbol table that some distributions leave in a stripped binary.
pub(crate) fn mini_debug_info(binary: &Elf) -> Option<Elf> {
    let packed = Some(binary.section(".gnu_debugdata")).filter(|packed| !packed.is_empty())?;
    let mut bytes = Vec::new();
    lzma_rust2::XzReader::new(packed, false).take(MAX_MINI_DEBUG_BYTES).read_to_end(&mut bytes).ok()?;
    Elf::parse(bytes.leak()).ok()
}
