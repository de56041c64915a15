//! Turns registers and stack memory into a list of places.
//!
//! The first time that an address appears, its [`Rule`](rule::Rule) is derived and stored: from
//! `.eh_frame`, else from `.debug_frame`, else by reading the code. After that a frame costs one hash
//! lookup and a few reads.

pub(crate) mod cfi;
mod compact;
mod derive;
mod places;
pub(crate) mod rule;
mod space;
mod walk;

pub use compact::Compact;
pub use places::{Place, UNNAMED_CODE, Unwinder};
pub use space::{AddressSpace, Backing, Mapping};
pub use walk::{Ending, Step, Walk};

use crate::generated::{Generated, Methods};

/// What the unwinder asks about a process, the first time that it meets an address.
pub trait Host {
    /// Opens the file behind a mapping.
    fn open(&mut self, mapping: &Mapping) -> Backing;

    /// Describes an address in generated code, which is part of a call if `returned_to`.
    fn generated(&mut self, address: u64, returned_to: bool) -> Option<Generated>;

    /// Names the method that an interpreted frame points to.
    fn interpreted(&mut self, method: u64) -> Option<std::sync::Arc<Methods>>;
}

/// The memory of a sampled thread.
pub trait Memory {
    /// The eight bytes at `address`.
    fn word(&mut self, address: u64) -> Option<u64>;

    /// Whether any word so far was read later than the registers.
    fn is_late(&self) -> bool {
        false
    }
}
