//! Builds a profile, giving equal things one id.

use crate::lookup::Interner;
use crate::{
    File, FileId, Frame, Function, FunctionId, Id, IdMap, Location, LocationId, Metric, Module, ModuleId,
    Profile, Samples, StackId, StackNode, State, StateId, Table,
};

/// A [`Profile`] under construction.
#[derive(Debug, Default)]
pub struct Builder {
    /// The profile so far. Threads, processes, samples and notes are pushed to it directly.
    pub profile: Profile,
    modules: Interner<ModuleId>,
    files: Interner<FileId>,
    functions: Interner<FunctionId>,
    locations: Interner<LocationId>,
    states: Interner<StateId>,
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
            modules: Interner::of(&profile.modules),
            files: Interner::of(&profile.files),
            functions: Interner::of(&profile.functions),
            locations: Interner::of(&profile.locations),
            states: Interner::of(&profile.states),
            stacks: StackTree::of(&profile.stacks),
            profile,
        }
    }

    /// The id of a module.
    pub fn module(&mut self, module: Module) -> ModuleId {
        self.modules.intern(&mut self.profile.modules, module)
    }

    /// The id of a source file.
    pub fn file(&mut self, file: File) -> FileId {
        self.files.intern(&mut self.profile.files, file)
    }

    /// The id of a function.
    pub fn function(&mut self, function: Function) -> FunctionId {
        self.functions.intern(&mut self.profile.functions, function)
    }

    /// The id of a location.
    pub fn location(&mut self, location: Location) -> LocationId {
        self.locations.intern(&mut self.profile.locations, location)
    }

    /// The id of a state.
    pub fn state(&mut self, state: State) -> StateId {
        self.states.intern(&mut self.profile.states, state)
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

/// Numbers the nodes of a stack tree in the order in which they first appear.
#[derive(Debug, Default)]
pub struct StackTree {
    roots: IdMap<LocationId, (), StackId>,
    children: IdMap<StackId, LocationId, StackId>,
    count: usize,
}

impl StackTree {
    fn of(stacks: &Table<StackId, StackNode>) -> Self {
        let mut tree = Self::default();
        for (id, node) in stacks.entries() {
            tree.child(node.parent, node.location, |_| {});
            // A node that repeats an earlier one has a number too.
            tree.count = id.index() + 1;
        }
        tree
    }

    /// The stack on which `parent` calls `location`. A node not seen before is passed to `store`.
    #[inline]
    pub fn child(
        &mut self,
        parent: Option<StackId>,
        location: LocationId,
        store: impl FnOnce(StackNode),
    ) -> StackId {
        let make = || {
            store(StackNode { parent, location });
            self.count += 1;
            StackId::new(self.count - 1)
        };
        match parent {
            Some(parent) => self.children.get_or_insert_with(parent, location, make),
            None => self.roots.get_or_insert_with(location, (), make),
        }
    }
}

/// The stack that was built last. The next mostly begins the same, and that part then needs no lookups.
#[derive(Debug, Default)]
pub struct LastStack(Vec<(LocationId, StackId)>);

impl LastStack {
    /// The stack of these locations, from the root. `child` is [`Builder::stack`] or its like.
    #[inline]
    pub fn follow(
        &mut self,
        locations: impl Iterator<Item = LocationId> + Clone,
        mut child: impl FnMut(Option<StackId>, LocationId) -> StackId,
    ) -> Option<StackId> {
        let shared = self.0.iter().zip(locations.clone()).take_while(|((old, _), new)| old == new).count();
        self.0.truncate(shared);
        let mut stack = self.0.last().map(|&(_, stack)| stack);
        for location in locations.skip(shared) {
            let next = child(stack, location);
            self.0.push((location, next));
            stack = Some(next);
        }
        stack
    }
}
