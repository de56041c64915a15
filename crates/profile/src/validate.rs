//! The checks that let every view index a profile's tables without checking again.

use crate::{Frame, Id, Profile, Table};

/// Why a profile is not valid.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) &'static str);

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(otherwise)) }
}

fn all_in<I: Id, T>(table: &Table<I, T>, ids: impl IntoIterator<Item = I>) -> bool {
    ids.into_iter().all(|id| table.has(id))
}

impl Profile {
    /// Checks that every id names an entry, that stacks form a tree, and that totals fit in 64 bits.
    pub fn validate(&self) -> Result<(), Invalid> {
        require(!self.metrics.is_empty(), "it has no metric")?;
        self.validate_code()?;
        self.validate_costs()?;
        let processes = self.threads.iter().map(|thread| thread.process);
        require(all_in(&self.processes, processes), "a thread belongs to an undefined process")?;
        let explained = self.notes.iter().filter_map(|note| note.about);
        require(all_in(&self.locations, explained), "a note refers to an undefined location")
    }

    fn frames_are_defined(&self, frames: &[Frame]) -> bool {
        let defined = |frame: &Frame| self.functions.has(frame.function) && all_in(&self.files, frame.file);
        !frames.is_empty() && frames.iter().all(defined)
    }

    fn validate_code(&self) -> Result<(), Invalid> {
        for function in self.functions.iter() {
            let defined = all_in(&self.modules, function.module) && all_in(&self.files, function.file);
            require(defined, "a function refers to an undefined module or file")?;
        }
        for location in self.locations.iter() {
            let defined = all_in(&self.modules, location.module) && self.frames_are_defined(&location.frames);
            require(defined, "a location refers to an undefined module, function or file")?;
        }
        for (id, node) in self.stacks.entries() {
            let defined = node.parent < Some(id) && self.locations.has(node.location);
            require(defined, "a stack refers to an undefined caller or location")?;
        }
        for code in &self.code {
            let defined = self.modules.has(code.module)
                && code.start.checked_add(code.bytes.len() as u64).is_some()
                && code.spans.iter().all(|span| self.frames_are_defined(&span.frames));
            require(defined, "machine code refers to an undefined module, function or file")?;
        }
        Ok(())
    }

    fn validate_costs(&self) -> Result<(), Invalid> {
        let samples = &self.samples;
        let defined = samples.values.len() == self.metrics.len()
            && all_in(&self.stacks, samples.stacks.iter().copied())
            && all_in(&self.threads, samples.threads.iter().copied())
            && all_in(&self.states, samples.states.iter().copied());
        require(defined, "a sample refers to an undefined metric, stack, thread or state")?;
        for column in &samples.values {
            let total = column.iter().try_fold(0u64, |total, &value| total.checked_add(value));
            require(total.is_some(), "a metric's total does not fit in 64 bits")?;
        }
        for arc in &self.arcs {
            let defined = self.locations.has(arc.caller)
                && self.functions.has(arc.callee)
                && all_in(&self.threads, arc.thread)
                && arc.values.len() == self.metrics.len();
            require(defined, "a call refers to an undefined location, function, thread or metric")?;
        }
        for total in &self.totals {
            let defined = self.functions.has(total.function)
                && all_in(&self.threads, total.thread)
                && total.values.len() == self.metrics.len();
            require(defined, "an inclusive cost refers to an undefined function, thread or metric")?;
        }
        for jump in &self.jumps {
            let defined = all_in(&self.locations, [jump.from, jump.to]) && all_in(&self.threads, jump.thread);
            require(defined, "a jump refers to an undefined location or thread")?;
        }
        let holders = self.memory.iter().flat_map(|snapshot| &snapshot.live).map(|&(stack, _)| stack);
        require(all_in(&self.stacks, holders), "a memory snapshot refers to an undefined stack")
    }
}
