//! The recorded kernel: where its parts lay, and a list of symbols that fits it.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use dwell_profile::{Module, last_component, marker};

use crate::files::cache_entry;
use crate::header::Header;

/// The name of the kernel's mapping goes on with the symbol whose address is the offset.
const KERNEL: &str = Module::PERF_KERNEL;
const ADDRESS_DIGITS: usize = 16;
const OWN_SYMBOLS: &str = "/proc/kallsyms";

/// An address in the kernel.
#[derive(Clone)]
pub struct KernelAddress {
    pub address: u64,
    /// The kernel itself or one of its modules, with the offset in it, which is the same after a reboot.
    pub part: Option<(Arc<Module>, u64)>,
    pub identity: Arc<Identity>,
}

/// What tells one kernel from another.
#[derive(Default)]
pub struct Identity {
    /// A symbol, and the address that it had.
    anchor: (String, u64),
    build_id: Vec<u8>,
    is_this_release: bool,
}

#[derive(Default)]
pub struct Kernel {
    identity: Arc<Identity>,
    core: Option<(Range<u64>, Arc<Module>)>,
    /// By their start, each with its end.
    modules: BTreeMap<u64, (u64, Arc<Module>)>,
}

impl Kernel {
    pub fn map(&mut self, range: Range<u64>, offset: u64, path: &str, header: &Header) {
        let module = |path: String| Arc::new(Module { path, build_id: Vec::new() });
        if let Some(symbol) = path.strip_prefix(KERNEL) {
            let (anchor, is_this_release) = ((symbol.to_owned(), offset), header.is_from_this_release());
            let build_id = header.build_ids.get(KERNEL).cloned().unwrap_or_default();
            self.identity = Arc::new(Identity { anchor, build_id, is_this_release });
            // A user who may not see the kernel's addresses records an empty range.
            let range = if range.is_empty() { 0..u64::MAX } else { range };
            self.core = Some((range, module(KERNEL.to_owned())));
        } else if let Some((name, _)) = last_component(path).split_once(".ko") {
            self.modules.insert(range.start, (range.end, module(format!("[{}]", name.replace('-', "_")))));
        } else if path.starts_with('[') {
            self.modules.insert(range.start, (range.end, module(path.to_owned())));
        }
    }

    pub fn describe(&self, address: u64) -> KernelAddress {
        let below =
            self.modules.range(..=address).next_back().map(|(&start, (end, module))| (start..*end, module));
        let mut parts =
            below.into_iter().chain(self.core.iter().map(|(range, module)| (range.clone(), module)));
        let part = parts.find(|(range, _)| range.contains(&address));
        let part = part.map(|(range, module)| (module.clone(), address - range.start));
        KernelAddress { address, part, identity: self.identity.clone() }
    }
}

impl KernelAddress {
    /// The path of its module.
    pub fn module(&self) -> &str {
        self.part.as_ref().map_or(KERNEL, |(module, _)| &module.path)
    }
}

/// A list in the form of `/proc/kallsyms`, from a boot of the recorded build.
///
/// perf's saved copy serves after an upgrade too, and takes a tenth of the time that the kernel does to print it.
pub struct SymbolList {
    text: String,
    /// Each symbol's address, and where in the text its kind and name are. In order of address.
    symbols: Vec<(u64, usize)>,
    /// What to add to a recorded address.
    shift: u64,
    /// Modules and BPF programs lie where they did in the recording.
    is_same_boot: bool,
}

impl SymbolList {
    /// Without a build-id, only a kernel of the same release at the same place is taken for the same.
    pub fn of(identity: &Identity) -> Option<Self> {
        let id = &identity.build_id;
        let saved = cache_entry(id, "kallsyms").and_then(|path| Self::read(&path, identity));
        let holds_id = |notes: Vec<u8>| !id.is_empty() && notes.windows(id.len()).any(|part| part == id);
        let runs_here = fs::read("/sys/kernel/notes").is_ok_and(holds_id);
        saved.or_else(|| {
            let own = (runs_here || (id.is_empty() && identity.is_this_release))
                .then_some(Path::new(OWN_SYMBOLS))?;
            Self::read(own, identity).filter(|list| runs_here || list.is_same_boot)
        })
    }

    /// To a user without the right to see them, all addresses are 0.
    fn read(path: &Path, Identity { anchor: (anchor, recorded), .. }: &Identity) -> Option<Self> {
        let text = fs::read_to_string(path).ok().filter(|_| *recorded != 0)?;
        let starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1));
        let symbol = |start: usize| {
            let (address, rest) = text[start..].split_at_checked(ADDRESS_DIGITS)?;
            let is_padding = rest.get(" t ".len()..)?.starts_with("__pfx_");
            let address = (!is_padding).then(|| u64::from_str_radix(address, 16).ok())??;
            Some((address, start + ADDRESS_DIGITS))
        };
        let mut symbols: Vec<_> = starts.filter_map(symbol).filter(|&(address, _)| address != 0).collect();
        symbols.sort_by_key(|&(address, _)| address);
        let mut list = Self { text, symbols, shift: 0, is_same_boot: false };
        let &(own, _) = list.symbols.iter().find(|&&(_, at)| list.entry(at).1 == anchor)?;
        (list.shift, list.is_same_boot) = (own.wrapping_sub(*recorded), own == *recorded);
        Some(list)
    }

    /// The kind, the name and the module, if any.
    fn entry(&self, at: usize) -> (&str, &str, Option<&str>) {
        let mut words = self.text[at..].lines().next().unwrap_or_default().split_ascii_whitespace();
        (words.next().unwrap_or_default(), words.next().unwrap_or(marker::UNKNOWN), words.next())
    }

    /// The function around an address, without the suffix of a compiler's variant, and the offset in it.
    pub fn function(&self, place: &KernelAddress) -> Option<(&str, u64)> {
        let address = place.address.wrapping_add(self.shift);
        let &(start, at) =
            self.symbols[..self.symbols.partition_point(|&(start, _)| start <= address)].last()?;
        let (kind, name, module) = self.entry(at);
        // A saved list can lack a module that was loaded later, and what lies in no part cannot be checked.
        let belongs = match (&place.part, module) {
            (Some(_), Some(module)) => self.is_same_boot && module == place.module(),
            (Some(_), None) => place.module() == KERNEL,
            (None, _) => false,
        };
        let is_function = matches!(kind, "t" | "T" | "w" | "W") && name != "_etext";
        (belongs && is_function).then(|| (name.split('.').next().unwrap_or(name), address - start))
    }
}
