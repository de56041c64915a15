//! From registers and memory to the id of a stack.

use dwell_binary::arch::Registers;
use dwell_binary::unwind::{AddressSpace, Ending, Place, Step, Unwinder, Walk};
use dwell_profile::{LocationId, StackId, StackNode, StackTree, marker};

use super::binaries::Binaries;
use super::memory::StackMemory;
use super::runtimes::{ProcessHost, Runtimes};
use crate::clock::{self, MILLISECOND};
use crate::procfs::Task;
use crate::target::preload;

/// After a look at `/proc` that did not explain an address, the next one waits this long.
const FRUITLESS_PAUSE: u64 = 100 * MILLISECOND;

/// The code of one process.
#[derive(Clone, Default)]
pub struct Image {
    pub space: AddressSpace,
    pub runtimes: Runtimes,
    /// A mapping may have been replaced by another.
    pub stale: bool,
    next_refresh: u64,
}

/// What makes one thread's next stack quicker or more complete.
#[derive(Default)]
pub struct History {
    /// The last stack from the root, as each location and the stack that ends there.
    last: Vec<(LocationId, Option<StackId>)>,
    /// The last walk that went past the copied bytes and reached the root.
    deep: Vec<Step>,
}

/// The frames of one stack, before they get an id.
pub struct Unwound {
    pub ending: Ending,
    /// How many times the process's memory was read.
    pub reads: u32,
}

pub struct Stacks {
    pub unwinder: Unwinder,
    binaries: Binaries,
    tree: StackTree,
    /// The nodes that the output has not had yet.
    pub new_nodes: Vec<StackNode>,
    steps: Vec<Step>,
    buffer: Vec<u8>,
}

impl Stacks {
    pub fn new(binaries: Binaries) -> Self {
        let (unwinder, tree, new_nodes, steps, buffer) = Default::default();
        Self { unwinder, binaries, tree, new_nodes, steps, buffer }
    }

    /// A stack that is nothing but a marker.
    pub fn marker(&mut self, name: &'static str, note: &str) -> StackId {
        let location = self.unwinder.marker(name, note);
        self.child(None, location)
    }

    fn child(&mut self, parent: Option<StackId>, location: LocationId) -> StackId {
        self.tree.child(parent, location, |node| self.new_nodes.push(node))
    }

    /// Walks a stack, which [`Self::intern`] can then store. `copy` is the memory at the stack pointer.
    pub fn unwind(
        &mut self,
        task: Task,
        image: &mut Image,
        registers: Registers,
        copy: &[u8],
        at_rest: bool,
    ) -> Unwound {
        if std::mem::take(&mut image.stale) {
            Some(task.mappings())
                .filter(|current| !current.is_empty())
                .into_iter()
                .for_each(|it| image.space.replace_all(it));
        }
        let unwound = self.walk(task, image, registers, copy, at_rest);
        let Ending::Unmapped(address) = unwound.ending else { return unwound };
        if clock::now() < image.next_refresh {
            return unwound;
        }
        task.mappings().into_iter().for_each(|mapping| image.space.map(mapping));
        if !image.space.covers(address) {
            image.next_refresh = clock::now() + FRUITLESS_PAUSE;
        }
        self.walk(task, image, registers, copy, at_rest)
    }

    fn walk(
        &mut self,
        task: Task,
        image: &mut Image,
        registers: Registers,
        copy: &[u8],
        at_rest: bool,
    ) -> Unwound {
        self.steps.clear();
        let mut memory = StackMemory::new(task, registers.sp(), copy, at_rest, &mut self.buffer);
        image.runtimes.catch_up(task, &mut image.space, &mut self.binaries);
        let mut host = ProcessHost {
            task,
            binaries: &mut self.binaries,
            runtimes: &mut image.runtimes,
            too_early: false,
        };
        let mut walk = Walk {
            unwinder: &mut self.unwinder,
            space: &mut image.space,
            host: &mut host,
            memory: &mut memory,
            steps: &mut self.steps,
        };
        let unwound = Unwound { ending: walk.run(registers), reads: memory.reads };
        if host.too_early { self.walk(task, image, registers, copy, at_rest) } else { unwound }
    }

    /// Where live memory had moved on, takes the outer frames from the last deep stack through the same frame.
    pub fn mend(&mut self, unwound: &mut Unwound, history: &mut History, copy_end: u64) {
        if unwound.ending == Ending::Root {
            if unwound.reads > 0 {
                history.deep.clone_from(&self.steps);
            }
            return;
        }
        if unwound.reads == 0 && unwound.ending != Ending::Unreadable {
            return;
        }
        let is_code = |step: &Step| !matches!(self.unwinder.place(step.location), Place::Marker(..));
        let Some(seam) = self.steps.iter().rposition(|step| step.sp < copy_end && is_code(step)) else {
            return;
        };
        let Some(known) = history.deep.iter().position(|step| *step == self.steps[seam]) else { return };
        let outer: Vec<_> = history.deep[known + 1..].iter().copied().filter(is_code).collect();
        self.steps.truncate(seam + 1);
        self.steps.push(Step { location: self.unwinder.stitched(), sp: copy_end });
        self.steps.extend(outer);
        unwound.ending = Ending::Root;
    }

    /// The id of the stack that was just unwound. Only the part that differs from the last is looked up.
    pub fn intern(&mut self, ending: Ending, history: &mut History) -> StackId {
        if self.steps.is_empty() {
            let note = "The code at these addresses was unmapped before dwell could look.";
            self.steps.push(Step { location: self.unwinder.marker(marker::UNKNOWN, note), sp: 0 });
        }
        if ending != Ending::Root {
            self.steps.push(Step { location: self.unwinder.cut(ending, &self.steps), sp: 0 });
        }
        // The innermost frame is never reused, since only there does the preloaded library show.
        let shared = history
            .last
            .iter()
            .zip(self.steps[1..].iter().rev())
            .take_while(|(old, new)| old.0 == new.location)
            .count();
        history.last.truncate(shared);
        let mut stack = history.last.last().and_then(|&(_, stack)| stack);
        for index in (1..self.steps.len() - shared).rev() {
            let location = self.steps[index].location;
            if !matches!(self.unwinder.place(location), Place::Code(binary, _) if preload::is_library(binary.name()))
            {
                stack = Some(self.child(stack, location));
            }
            history.last.push((location, stack));
        }
        self.child(stack, self.steps[0].location)
    }

    /// Continues a stack into the kernel. Callers are looked up at their call, as in user space.
    pub fn with_kernel(&mut self, user: Option<StackId>, kernel: &[u64]) -> Option<StackId> {
        kernel.iter().enumerate().rev().fold(user, |stack, (depth, &address)| {
            let location = self.unwinder.kernel(address - u64::from(depth > 0));
            Some(self.child(stack, location))
        })
    }
}
