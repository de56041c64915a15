//! The profile as a whole.

use serde::{Deserialize, Serialize};

use crate::{
    Code, File, FileId, Frame, Function, FunctionId, Location, LocationId, Metric, MetricId, Module,
    ModuleId, Process, ProcessId, Run, Samples, StackId, StackNode, State, StateId, Table, Thread, ThreadId,
};

/// Everything that one recording or imported file holds.
///
/// In a [valid](Profile::validate) profile every id names an entry and no metric's total overflows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What was run.
    pub run: Run,
    /// The kinds of cost.
    pub metrics: Table<MetricId, Metric>,
    /// Executables and libraries.
    pub modules: Table<ModuleId, Module>,
    /// Source files.
    pub files: Table<FileId, File>,
    /// Functions.
    pub functions: Table<FunctionId, Function>,
    /// Places in the code.
    pub locations: Table<LocationId, Location>,
    /// The prefix tree of all stacks.
    pub stacks: Table<StackId, StackNode>,
    /// Processes.
    pub processes: Table<ProcessId, Process>,
    /// Threads.
    pub threads: Table<ThreadId, Thread>,
    /// The states that threads were seen in.
    pub states: Table<StateId, State>,
    /// The costs.
    pub samples: Samples,
    /// Calls, for data that has caller-callee pairs instead of whole stacks.
    pub arcs: Vec<Arc>,
    /// Inclusive costs that were measured, for data with arcs: under recursion, arcs do not add up to them.
    pub totals: Vec<Total>,
    /// How often jumps were taken, for counted data.
    pub jumps: Vec<Jump>,
    /// Memory over time, for heap data.
    pub memory: Vec<MemorySnapshot>,
    /// Allocations by size, for heap data. Entries with the same bound add up.
    pub sizes: Vec<SizeClass>,
    /// The machine code of hot functions.
    pub code: Vec<Code>,
    /// What a reader should know about the data.
    pub notes: Vec<Note>,
}

/// The calls from one place to one function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arc {
    /// The call site.
    pub caller: LocationId,
    /// The function called.
    pub callee: FunctionId,
    /// The thread that called, if the data says.
    pub thread: Option<ThreadId>,
    /// How often.
    pub calls: u64,
    /// The inclusive cost of those calls, one value a metric.
    pub values: Vec<u64>,
}

/// The cost of one out-of-line function and all that it called, counted once however deep the recursion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Total {
    /// The function. Entries for the same one add up.
    pub function: FunctionId,
    /// The thread that ran it, if the data says.
    pub thread: Option<ThreadId>,
    /// One value a metric.
    pub values: Vec<u64>,
}

/// The jumps from one instruction to another. Falling through a branch is no jump.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Jump {
    /// The jumping instruction.
    pub from: LocationId,
    /// The instruction that ran next.
    pub to: LocationId,
    /// The thread that jumped, if the data says.
    pub thread: Option<ThreadId>,
    /// How often.
    pub taken: u64,
}

/// The allocations whose size is at most `bound`, and above the next smaller bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeClass {
    /// The largest size in the class.
    pub bound: u64,
    /// How many there were.
    pub count: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

/// Who held memory at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemorySnapshot {
    /// Nanoseconds from the start of the run.
    pub time: u64,
    /// The resident size in bytes.
    pub resident: u64,
    /// The bytes that the program had mapped anonymously, apart from its allocator's.
    pub mapped: u64,
    /// Live bytes by the stack that allocated them.
    pub live: Vec<(StackId, u64)>,
}

/// A gap in the data, with its cause and remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// The [marker](crate::marker) that it explains, or none if it concerns the whole profile.
    pub about: Option<LocationId>,
    /// One sentence.
    pub text: String,
}

impl Profile {
    /// The metric of this name.
    pub fn metric(&self, name: &str) -> Option<MetricId> {
        self.metrics.find(|metric| metric.name == name)
    }

    /// The innermost location of a stack.
    pub fn leaf(&self, stack: StackId) -> &Location {
        &self.locations[self.stacks[stack].location]
    }

    /// The out-of-line function that a location is in.
    pub fn host(&self, location: LocationId) -> FunctionId {
        self.locations[location].frames[0].function
    }

    /// The locations of a stack, innermost first.
    pub fn locations_of(&self, stack: StackId) -> impl Iterator<Item = &Location> {
        std::iter::successors(Some(stack), |&node| self.stacks[node].parent).map(|node| self.leaf(node))
    }

    /// The frames of a stack with inlined functions spelled out, innermost first.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = Frame> {
        self.locations_of(stack).flat_map(|location| location.frames.iter().rev().copied())
    }

    /// The short name of a function's module, or an empty string.
    pub fn module_name(&self, function: FunctionId) -> &str {
        self.functions[function].module.map_or("", |module| self.modules[module].name())
    }
}
