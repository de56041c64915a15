//! Builds a profile, giving equal things one id.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{
    File, FileId, Frame, Function, FunctionId, Id, Location, LocationId, Metric, Module, ModuleId, Profile,
    Samples, StackId, StackNode, State, StateId, Table,
};

/// A [`Profile`] under construction.
#[derive(Debug, Default)]
pub struct Builder {
    /// The profile so far. Threads, processes, samples and notes are pushed to it directly.
    pub profile: Profile,
    modules: FxHashMap<Module, ModuleId>,
    files: FxHashMap<File, FileId>,
    functions: FxHashMap<Function, FunctionId>,
    locations: FxHashMap<Location, LocationId>,
    states: FxHashMap<State, StateId>,
    stacks: StackTree,
}

impl Builder {
    /// Starts a profile with these metrics.
    pub fn new(metrics: impl IntoIterator<Item = Metric>) -> Self {
        let metrics: Table<_, _> = metrics.into_iter().collect();
        let profile = Profile { samples: Samples::new(metrics.len()), metrics, ..Profile::default() };
        Self { profile, ..Self::default() }
    }

    /// Continues a profile, so that what it already holds keeps its ids.
    pub fn resume(profile: Profile) -> Self {
        Self {
            modules: known(&profile.modules),
            files: known(&profile.files),
            functions: known(&profile.functions),
            locations: known(&profile.locations),
            states: known(&profile.states),
            stacks: StackTree(known(&profile.stacks)),
            profile,
        }
    }

    /// The id of a module.
    pub fn module(&mut self, module: Module) -> ModuleId {
        intern(&mut self.modules, &mut self.profile.modules, module)
    }

    /// The id of a source file.
    pub fn file(&mut self, file: File) -> FileId {
        intern(&mut self.files, &mut self.profile.files, file)
    }

    /// The id of a function.
    pub fn function(&mut self, function: Function) -> FunctionId {
        intern(&mut self.functions, &mut self.profile.functions, function)
    }

    /// The id of a location.
    pub fn location(&mut self, location: Location) -> LocationId {
        intern(&mut self.locations, &mut self.profile.locations, location)
    }

    /// The id of a state.
    pub fn state(&mut self, state: State) -> StateId {
        intern(&mut self.states, &mut self.profile.states, state)
    }

    /// A frame of which only the name and module are known.
    pub fn named_frame(&mut self, name: &str, module: Option<ModuleId>) -> Frame {
        let function = self.function(Function { name: name.to_owned(), module, ..Function::default() });
        Frame { function, file: None, line: 0 }
    }

    /// A location of which only the function's name is known.
    pub fn named_location(&mut self, name: &str) -> LocationId {
        let frames = vec![self.named_frame(name, None)];
        self.location(Location { module: None, address: 0, frames })
    }

    /// The stack on which `parent` calls `location`.
    pub fn stack(&mut self, parent: Option<StackId>, location: LocationId) -> StackId {
        self.stacks.child(parent, location, |node| {
            self.profile.stacks.push(node);
        })
    }
}

fn known<I: Id, T: Clone + Eq + Hash>(table: &Table<I, T>) -> FxHashMap<T, I> {
    table.entries().rev().map(|(id, entry)| (entry.clone(), id)).collect()
}

fn intern<I: Id, T: Clone + Eq + Hash>(known: &mut FxHashMap<T, I>, table: &mut Table<I, T>, entry: T) -> I {
    *known.entry(entry).or_insert_with_key(|entry| table.push(entry.clone()))
}

/// Numbers the nodes of a stack tree in the order in which they first appear.
#[derive(Debug, Default)]
pub struct StackTree(FxHashMap<StackNode, StackId>);

impl StackTree {
    /// The stack on which `parent` calls `location`. A node not seen before is passed to `store`.
    #[inline]
    pub fn child(
        &mut self,
        parent: Option<StackId>,
        location: LocationId,
        store: impl FnOnce(StackNode),
    ) -> StackId {
        let next = StackId::new(self.0.len());
        *self.0.entry(StackNode { parent, location }).or_insert_with_key(|&node| {
            store(node);
            next
        })
    }
}
