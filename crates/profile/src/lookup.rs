//! Finds entries again while tables are built. With millions of entries, this is where readers spend their time.

use std::hash::{BuildHasher, Hash};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Id, Table};

/// Larger ids are always hashed, so that a stray one cannot take gigabytes.
const DENSE_IDS: usize = 1 << 24;

/// Gives equal entries of a table one id. It holds no copy of them, only a hash and an id for each.
#[derive(Debug)]
pub(crate) struct Interner<I>(HashTable<(u32, I)>);

impl<I> Default for Interner<I> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<I: Id> Interner<I> {
    /// Knows the entries that a table already has. Of equal ones it takes the first.
    pub fn of<T: Eq + Hash>(table: &Table<I, T>) -> Self {
        let mut interner = Self(HashTable::with_capacity(table.len()));
        table.entries().for_each(|(id, entry)| _ = interner.find_or_note(table, entry, id));
        interner
    }

    /// The id of `entry`, which is appended if it is new.
    #[inline]
    pub fn intern<T: Eq + Hash>(&mut self, table: &mut Table<I, T>, entry: T) -> I {
        self.find_or_note(table, &entry, I::new(table.len())).unwrap_or_else(|| table.push(entry))
    }

    #[inline]
    fn find_or_note<T: Eq + Hash>(&mut self, table: &Table<I, T>, entry: &T, new: I) -> Option<I> {
        // The hash table looks at the lowest bits and at the highest.
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let hash = FxBuildHasher.hash_one(entry) as u32;
        let is_equal = |&(known, id): &(u32, I)| known == hash && table[id] == *entry;
        match self.0.entry(spread(hash), is_equal, |&(hash, _)| spread(hash)) {
            Entry::Occupied(found) => Some(found.get().1),
            Entry::Vacant(room) => {
                room.insert((hash, new));
                None
            }
        }
    }
}

/// A map from an id and a further key, for when most ids occur with one key only.
///
/// That first one lies in a vector, so ids that come in order are found without a jump through memory.
#[derive(Debug)]
pub struct IdMap<I, K, V> {
    first: Vec<Option<(K, V)>>,
    others: FxHashMap<(I, K), V>,
}

impl<I, K, V> Default for IdMap<I, K, V> {
    fn default() -> Self {
        Self { first: Vec::new(), others: FxHashMap::default() }
    }
}

impl<I: Id + Eq + Hash, K: Copy + Eq + Hash, V: Copy> IdMap<I, K, V> {
    /// The value of this id and key. `make` is called if there is none yet.
    #[inline]
    pub fn get_or_insert_with(&mut self, id: I, key: K, make: impl FnOnce() -> V) -> V {
        if id.index() >= self.first.len() {
            if id.index() >= DENSE_IDS {
                return *self.others.entry((id, key)).or_insert_with(make);
            }
            self.first.resize(id.index() + 1, None);
        }
        match &mut self.first[id.index()] {
            Some((first, value)) if *first == key => *value,
            Some(_) => *self.others.entry((id, key)).or_insert_with(make),
            absent => absent.insert((key, make())).1,
        }
    }
}
