//! The threads and processes of the recorded machine, as the records tell of them.

use std::rc::Rc;

use dwell_binary::unwind::{AddressSpace, Mapping};
use dwell_profile::{LocationId, Process, ProcessId, Profile, Thread, ThreadId};
use dwell_record::Task;
use rustc_hash::FxHashMap;

/// The id of a task that had gone when it was sampled, and of the kernel in its mappings.
const NOBODY: u32 = u32::MAX;

/// The code of one process. A child shares its parent's until either changes it.
#[derive(Clone, Default)]
pub struct Image {
    pub space: AddressSpace,
    /// The spot of each address that was looked up, and whether it was a return address.
    pub spots: FxHashMap<(u64, bool), LocationId>,
}

/// A process or thread, which gets its entry in the profile with its first sample.
#[derive(Clone)]
struct Named<I> {
    name: String,
    id: Option<I>,
}

impl<I> Named<I> {
    fn new(name: &str) -> Self {
        Self { name: name.to_owned(), id: None }
    }
}

#[derive(Default)]
pub struct Machine {
    images: FxHashMap<u32, Rc<Image>>,
    processes: FxHashMap<u32, Named<ProcessId>>,
    threads: FxHashMap<(u32, u32), Named<ThreadId>>,
}

impl Machine {
    pub fn image(&mut self, pid: u32) -> &mut Image {
        Rc::make_mut(self.images.entry(pid).or_default())
    }

    pub fn map(&mut self, pid: u32, mapping: Mapping) {
        let image = self.image(pid);
        image.spots.clear();
        image.space.map(mapping);
    }

    /// With `inherits`, a new process has its parent's mappings.
    pub fn start(&mut self, task: Task, parent: Task, inherits: bool) {
        let name = self.threads.get(&(parent.pid, parent.tid)).map_or("", |parent| &parent.name).to_owned();
        self.threads.insert((task.pid, task.tid), Named::new(&name));
        if task.pid != parent.pid {
            self.processes.insert(task.pid, Named::new(&name));
            let image = self.images.get(&parent.pid).filter(|_| inherits).cloned();
            self.images.insert(task.pid, image.unwrap_or_default());
        }
    }

    pub fn execute(&mut self, task: Task, name: &str) {
        self.images.remove(&task.pid);
        self.processes.insert(task.pid, Named::new(name));
        self.threads.insert((task.pid, task.tid), Named::new(name));
    }

    pub fn rename(&mut self, task: Task, name: &str, profile: &mut Profile) {
        let thread = self.threads.entry((task.pid, task.tid)).or_insert_with(|| Named::new(name));
        name.clone_into(&mut thread.name);
        thread.id.into_iter().for_each(|id| name.clone_into(&mut profile.threads[id].name));
        if task.pid == task.tid {
            let process = self.processes.entry(task.pid).or_insert_with(|| Named::new(name));
            name.clone_into(&mut process.name);
            process.id.into_iter().for_each(|id| name.clone_into(&mut profile.processes[id].name));
        }
    }

    /// Samples can follow the end of a process, so only what was learnt about its addresses is dropped.
    pub fn end(&mut self, task: Task) {
        if let Some(image) =
            self.images.get_mut(&task.pid).filter(|_| task.pid == task.tid).and_then(Rc::get_mut)
        {
            let old = std::mem::take(image);
            old.space.mappings().for_each(|mapping| image.space.map(mapping.clone()));
        }
    }

    pub fn thread(&mut self, task: Task, profile: &mut Profile) -> ThreadId {
        // The idle task has no record of its name.
        let unnamed = if task.pid == 0 { "swapper" } else { "" };
        let [pid, tid] = [task.pid, task.tid].map(|id| if id == NOBODY { 0 } else { id });
        let Named { name, id } =
            self.threads.entry((task.pid, task.tid)).or_insert_with(|| Named::new(unnamed));
        *id.get_or_insert_with(|| {
            let Named { name: program, id } =
                self.processes.entry(task.pid).or_insert_with(|| Named::new(name));
            let new = || profile.processes.push(Process { pid, name: program.clone(), labels: Vec::new() });
            let process = *id.get_or_insert_with(new);
            profile.threads.push(Thread { process, tid, name: name.clone() })
        })
    }
}
