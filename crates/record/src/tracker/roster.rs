//! Numbers processes and threads, and keeps their names until the output takes them.

use dwell_profile::{Id, Process, ProcessId, Thread, ThreadId};

#[derive(Default)]
pub struct Roster {
    /// The names that the output has not had yet. A later one replaces an earlier.
    pub processes: Vec<(ProcessId, Process)>,
    pub threads: Vec<(ThreadId, Thread)>,
    process_count: usize,
    thread_count: usize,
}

impl Roster {
    pub fn add_process(&mut self, pid: u32, name: &str) -> ProcessId {
        let id = ProcessId::new(self.process_count);
        self.process_count += 1;
        self.name_process(id, pid, name);
        id
    }

    pub fn add_thread(&mut self, process: ProcessId, tid: u32, name: &str) -> ThreadId {
        let id = ThreadId::new(self.thread_count);
        self.thread_count += 1;
        self.name_thread(id, process, tid, name);
        id
    }

    pub fn name_process(&mut self, id: ProcessId, pid: u32, name: &str) {
        self.processes.push((id, Process { pid, name: name.to_owned(), labels: Vec::new() }));
    }

    pub fn name_thread(&mut self, id: ThreadId, process: ProcessId, tid: u32, name: &str) {
        self.threads.push((id, Thread { process, tid, name: name.to_owned() }));
    }
}
