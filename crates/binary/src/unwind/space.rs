//! The executable mappings of one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use dwell_profile::LocationId;
use rustc_hash::FxHashMap;

use super::Host;
use crate::Binary;

/// One executable mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// The offset of `start` in the file.
    pub offset: u64,
    /// The file's inode, or 0.
    pub inode: u64,
    /// The file's path, a name such as `[vdso]`, or empty.
    pub path: Arc<str>,
}

/// What the code in a mapping comes from.
#[derive(Clone)]
pub enum Backing {
    /// An ELF file.
    Binary(Arc<Binary>),
    /// Memory that the program filled itself, as a JIT compiler does.
    Generated,
    /// A file that cannot be used, with a sentence that says why.
    Unusable(Arc<str>),
}

/// What lies where in one process. Files are opened when an address first falls into them.
#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: BTreeMap<u64, (Mapping, Option<Backing>)>,
    /// The place of each address seen so far.
    pub(super) places: FxHashMap<u64, LocationId>,
    /// The same for generated code, whose names can change.
    pub(super) generated: FxHashMap<u64, LocationId>,
}

impl AddressSpace {
    /// Adds a mapping, which replaces whatever it overlaps.
    pub fn map(&mut self, new: Mapping) {
        let below_end = self.mappings.range(..new.end).rev();
        let overlapping: Vec<_> =
            below_end.map(|(_, old)| old).take_while(|(old, _)| old.end > new.start).cloned().collect();
        if matches!(&overlapping[..], [(old, _)] if *old == new) {
            return;
        }
        if !overlapping.is_empty() {
            self.places.retain(|address, _| !(new.start..new.end).contains(address));
            self.generated.retain(|address, _| !(new.start..new.end).contains(address));
        }
        for (old, backing) in overlapping {
            self.mappings.remove(&old.start);
            let before = Mapping { end: new.start, ..old.clone() };
            let after =
                Mapping { start: new.end, offset: old.offset.wrapping_add(new.end - old.start), ..old };
            let rests = [before, after].into_iter().filter(|rest| rest.start < rest.end);
            self.mappings.extend(rests.map(|rest| (rest.start, (rest, backing.clone()))));
        }
        self.mappings.insert(new.start, (new, None));
    }

    /// Takes `current` as the whole list of mappings.
    pub fn replace_all(&mut self, current: Vec<Mapping>) {
        let count = self.mappings.len();
        self.mappings.retain(|start, _| current.binary_search_by_key(start, |mapping| mapping.start).is_ok());
        if self.mappings.len() != count {
            self.places.clear();
        }
        current.into_iter().for_each(|mapping| self.map(mapping));
    }

    /// Makes the names of generated code be asked for again.
    pub fn forget_generated(&mut self) {
        self.generated.clear();
    }

    /// The mappings, in order of address.
    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.values().map(|(mapping, _)| mapping)
    }

    /// Whether any mapping covers `address`.
    pub fn covers(&self, address: u64) -> bool {
        self.mappings.range(..=address).next_back().is_some_and(|(_, (mapping, _))| address < mapping.end)
    }

    /// What backs `address`, and the offset of the address in it.
    pub(super) fn resolve(&mut self, address: u64, host: &mut dyn Host) -> Option<(Backing, u64)> {
        let (_, (mapping, backing)) =
            self.mappings.range_mut(..=address).next_back().filter(|(_, (it, _))| address < it.end)?;
        Some((
            backing.get_or_insert_with(|| host.open(mapping)).clone(),
            mapping.offset.wrapping_add(address - mapping.start),
        ))
    }
}
