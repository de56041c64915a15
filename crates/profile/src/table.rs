//! Typed ids, and the vectors that they index.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Deref, DerefMut, Index, IndexMut};

use serde::{Deserialize, Serialize};

/// The position of an entry in a [`Table`].
pub trait Id: Copy {
    /// The id of the entry at `index`.
    ///
    /// # Panics
    /// If `index` does not fit in 32 bits.
    fn new(index: usize) -> Self;

    /// The entry's position, from 0.
    fn index(self) -> usize;
}

/// Declares types that implement [`Id`]. They hold the position plus one, so that `Option` is free.
macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(NonZeroU32);

        impl Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                let number = u32::try_from(index + 1).ok().and_then(NonZeroU32::new);
                Self(number.expect("a table holds fewer than 2^32 entries"))
            }

            #[inline]
            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

ids! {
    /// Names a [`Metric`](crate::Metric).
    MetricId,
    /// Names a [`Module`](crate::Module).
    ModuleId,
    /// Names a source [`File`](crate::File).
    FileId,
    /// Names a [`Function`](crate::Function).
    FunctionId,
    /// Names a [`Location`](crate::Location).
    LocationId,
    /// Names a whole stack, by its innermost [`StackNode`](crate::StackNode).
    StackId,
    /// Names a [`Process`](crate::Process).
    ProcessId,
    /// Names a [`Thread`](crate::Thread).
    ThreadId,
    /// Names a [`State`](crate::State).
    StateId,
}

/// A vector that only its own kind of id can index. It dereferences to a slice for everything else.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<I, T>(Vec<T>, PhantomData<fn(I)>);

impl<I: Id, T> Table<I, T> {
    /// Appends an entry and returns its id.
    pub fn push(&mut self, entry: T) -> I {
        let id = I::new(self.0.len());
        self.0.push(entry);
        id
    }

    /// Replaces the entry `id`, or appends it if it is the next. Returns false if that would leave a hole.
    pub fn put(&mut self, id: I, entry: T) -> bool {
        match id.index().cmp(&self.0.len()) {
            std::cmp::Ordering::Less => self[id] = entry,
            std::cmp::Ordering::Equal => self.0.push(entry),
            std::cmp::Ordering::Greater => return false,
        }
        true
    }

    /// Whether `id` names an entry.
    pub fn has(&self, id: I) -> bool {
        id.index() < self.0.len()
    }

    /// Every id, in order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + use<I, T> {
        (0..self.0.len()).map(I::new)
    }

    /// Every entry with its id, in order.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.0.iter().enumerate().map(|(index, entry)| (I::new(index), entry))
    }

    /// The id of the first entry that `wanted` accepts.
    pub fn find(&self, wanted: impl FnMut(&T) -> bool) -> Option<I> {
        self.0.iter().position(wanted).map(I::new)
    }

    /// A table under the same ids.
    pub fn map<U>(&self, convert: impl FnMut(&T) -> U) -> Table<I, U> {
        self.0.iter().map(convert).collect()
    }
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<I, T> FromIterator<T> for Table<I, T> {
    fn from_iter<E: IntoIterator<Item = T>>(entries: E) -> Self {
        Self(entries.into_iter().collect(), PhantomData)
    }
}

impl<I, T> Extend<T> for Table<I, T> {
    fn extend<E: IntoIterator<Item = T>>(&mut self, entries: E) {
        self.0.extend(entries);
    }
}

impl<I, T> Deref for Table<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I, T> DerefMut for Table<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}
