//! The instructions of one out-of-line function, without costs.

use dwell_profile::{Code, FunctionId, Instruction, Profile};

use super::{Entry, describe, entry_at, flow};

/// What a view needs in order to put its own costs beside a [`Code`].
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The function that the code belongs to.
    pub host: FunctionId,
    /// The instructions, by address. Their weights are empty.
    pub entries: Vec<Entry>,
}

impl Listing {
    /// Gives each of `instructions`, which are those of `code`, its lines and its target.
    pub fn new(profile: &Profile, host: FunctionId, code: &Code, instructions: Vec<Instruction>) -> Self {
        let mut entries: Vec<_> = describe(code, host, instructions).collect();
        flow::link(&mut entries, 0, code, &profile.functions[host].name);
        Self { host, entries }
    }

    /// The position of the entry whose bytes include `address`.
    pub fn position(&self, address: u64) -> Option<usize> {
        entry_at(&self.entries, address)
    }
}
