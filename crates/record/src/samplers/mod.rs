//! The ways to see a running thread. Each yields registers and stack bytes as [`Event`]s.

mod choose;
pub mod perf;
pub mod ptrace;
pub mod timer;

use dwell_binary::arch::Registers;
use dwell_binary::unwind::Mapping;

pub use choose::Samplers;

use crate::procfs::Task;
use crate::target::launch::Environment;

/// Which sampler sees a thread. It decides what that thread's samples are worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Perf,
    /// `perf`, blind to the time that the thread spends in the kernel.
    PerfUser,
    Timer,
    Ptrace,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::PerfUser => "perf (user space only)",
            Self::Timer => "timer",
            Self::Ptrace => "ptrace",
        }
    }
}

pub trait Sampler {
    fn source(&self) -> Source;

    /// Samples a second of a running thread.
    fn frequency(&self) -> u32;

    /// Appends what has happened since the last call, in any order, and returns how many samples were lost.
    fn drain(&mut self, events: &mut Vec<Event>) -> u64;

    /// The longest time that may pass until the next drain.
    fn patience(&self) -> u64;

    fn set_paused(&mut self, _paused: bool) {}

    /// What a launched program needs in its environment.
    fn environment(&self) -> Environment {
        Vec::new()
    }

    /// Starts sampling one more thread, which no other sampler reaches.
    fn adopt(&mut self, _task: Task) -> bool {
        false
    }

    /// One of its threads was found running, after `gap` nanoseconds out of sight. `is_brief` says that
    /// its turns on a CPU fit between two ticks.
    fn seen_running(&mut self, _task: Task, _gap: u64, _is_brief: bool) {}

    /// The program's threads are put on a CPU this many times a second, for each CPU that they keep busy.
    fn adapt(&mut self, _switch_rate: u64) {}

    /// What the user should know about how it sampled.
    fn note(&self) -> Option<String> {
        None
    }
}

/// Something that happened in one thread.
pub struct Event {
    pub time: u64,
    pub task: Task,
    pub what: What,
}

pub enum What {
    /// The thread began. If it is a new process, it has a copy of the mappings of `parent`.
    Started {
        parent: u32,
        source: Source,
    },
    /// It is about to load another program, and has used `cpu` so far.
    Executing {
        cpu: u64,
    },
    /// It runs another program. `cpu` is given by a sampler that could not see the loading.
    Loaded {
        name: String,
        source: Source,
        cpu: Option<u64>,
    },
    Renamed(String),
    Mapped(Vec<Mapping>),
    /// Some mapping is gone.
    Unmapped,
    Sampled(Box<Sample>),
    /// It is gone, and `cpu` is all the CPU time that it used.
    Ended {
        cpu: Option<u64>,
    },
}

pub struct Sample {
    pub source: Source,
    pub registers: Option<Registers>,
    /// The memory from the stack pointer up.
    pub stack: Vec<u8>,
    /// Addresses in the kernel, innermost first.
    pub kernel: Vec<u64>,
    /// The nanoseconds or events that it stands for.
    pub weight: u64,
    /// Which of the requested counters it belongs to, or none for time.
    pub counter: Option<usize>,
}

/// Text up to the first zero byte.
pub fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
