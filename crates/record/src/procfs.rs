//! What `/proc` and `process_vm_readv` tell about another process, without stopping it.

use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::os::unix::fs::{FileExt, MetadataExt};

use dwell_binary::arch::{Register, Registers};
use dwell_binary::unwind::Mapping;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// A thread, by the ids that dwell's pid namespace gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// Its process.
    pub pid: u32,
    /// The thread itself.
    pub tid: u32,
}

pub fn pid(id: u32) -> Pid {
    Pid::from_raw(id.cast_signed())
}

impl Task {
    /// The first thread of a process.
    pub fn main(pid: u32) -> Self {
        Self { pid, tid: pid }
    }

    /// The path of one of its files in `/proc`.
    pub fn path(self, file: &str) -> String {
        format!("/proc/{}/task/{}/{file}", self.pid, self.tid)
    }

    fn text(self, file: &str) -> Option<String> {
        fs::read(self.path(file)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Whether it is alive or a zombie.
    pub fn exists(self) -> bool {
        fs::exists(self.path("")).unwrap_or(false)
    }

    /// Its name, of at most 15 bytes.
    pub fn name(self) -> Option<String> {
        self.text("comm").map(|name| name.trim_end_matches('\n').to_owned())
    }

    /// One line of `status`, such as `Tgid`.
    pub fn status(self, key: &str) -> Option<String> {
        self.text("status")?
            .lines()
            .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
    }

    /// Its process's arguments.
    pub fn command_line(self) -> Vec<String> {
        self.text("cmdline")
            .unwrap_or_default()
            .trim_end_matches('\0')
            .split('\0')
            .map(str::to_owned)
            .collect()
    }

    /// The processes that this thread has started.
    pub fn children(self) -> Vec<u32> {
        self.text("children")
            .unwrap_or_default()
            .split_whitespace()
            .filter_map(|pid| pid.parse().ok())
            .collect()
    }

    /// Its process's executable mappings.
    pub fn mappings(self) -> Vec<Mapping> {
        parse_maps(&self.text("maps").unwrap_or_default())
    }

    /// Reads memory up to the first gap, and returns how much that was.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> usize {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        process_vm_readv(pid(self.tid), &mut [IoSliceMut::new(buffer)], &[remote]).unwrap_or(0)
    }
}

pub fn threads(pid: u32) -> Vec<Task> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(Task { pid, tid: entry.file_name().to_str()?.parse().ok()? })).collect()
}

/// How many threads a process has. The folder that lists them has a link for each, and two more.
pub fn thread_count(pid: u32) -> usize {
    fs::metadata(format!("/proc/{pid}/task")).map_or(0, |folder| folder.nlink().saturating_sub(2) as usize)
}

/// Every thread of a process and of its descendants.
pub fn family(pid: u32) -> Vec<Task> {
    let mut tasks = threads(pid);
    let mut next = 0;
    while let Some(task) = tasks.get(next) {
        tasks.extend(task.children().into_iter().flat_map(threads));
        next += 1;
    }
    tasks
}

/// The executable mappings in the text of a `maps` file.
pub fn parse_maps(text: &str) -> Vec<Mapping> {
    let parse = |line: &str| {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next().filter(|permissions| permissions.contains('x'))?;
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        Some(mapping(hex(start)?..hex(end)?, offset, inode, fields.next().unwrap_or("").trim_start()))
    };
    text.lines().filter_map(parse).collect()
}

/// A mapping in the one form that makes reports from `perf` and from `maps` compare equal.
pub fn mapping(range: std::ops::Range<u64>, offset: u64, inode: u64, path: &str) -> Mapping {
    let (offset, path) =
        if inode == 0 { (0, if path == "[vdso]" { path } else { "" }) } else { (offset, path) };
    let path = path.strip_suffix(" (deleted)").unwrap_or(path).into();
    Mapping { start: range.start, end: range.end, offset, inode, path }
}

/// The scheduler's account of a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedstat {
    /// Nanoseconds on a CPU. While the thread runs, this lags by up to a tick.
    pub running: u64,
    /// Nanoseconds in a run queue. A stay is added when it ends.
    pub runnable: u64,
    /// How many times it has been put on a CPU.
    pub arrivals: u64,
}

/// Why a thread is blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    System(u32),
    /// Outside a system call, it can only be waiting for a page or be stopped.
    PageFault,
    Stop,
}

/// Where a thread is, as far as the kernel can say without stopping it.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// On a CPU or in a run queue.
    Running,

    Blocked {
        call: Call,
        registers: Registers,
    },
    /// Blocked, and dwell may not see where.
    Hidden,
    Gone,
}

/// Descriptors for the two files that are read on every tick. Reopening them would cost twice as much.
pub struct Probe {
    task: Task,
    schedstat: Option<File>,
    syscall: Option<File>,
}

impl Probe {
    pub fn new(task: Task) -> Self {
        Self { task, schedstat: None, syscall: None }
    }

    pub fn schedstat(&mut self) -> Option<Schedstat> {
        let mut buffer = [0; 80];
        let text = reread(&mut self.schedstat, self.task, "schedstat", &mut buffer).ok()?;
        let mut numbers = text.split_ascii_whitespace().map(|number| number.parse().ok());
        Some(Schedstat { running: numbers.next()??, runnable: numbers.next()??, arrivals: numbers.next()?? })
    }

    pub fn position(&mut self) -> Position {
        match reread(&mut self.syscall, self.task, "syscall", &mut [0; 200]) {
            Ok(text) => parse_position(self.task, text).unwrap_or(Position::Running),
            Err(_) => match self.task.status("State").and_then(|state| state.chars().next()) {
                Some('R') => Position::Running,
                Some('Z' | 'X') | None => Position::Gone,
                Some(_) => Position::Hidden,
            },
        }
    }
}

/// Grows the table of descriptors. Once a process has threads, each doubling of it blocks for some 15 ms.
pub fn make_room_for_probes() {
    const DESCRIPTORS: u64 = 1 << 14;
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(limit, _)| limit);
    if let Ok(file) = File::open("/") {
        let highest = FcntlArg::F_DUPFD_CLOEXEC(DESCRIPTORS.min(limit) as i32 - 1);
        _ = fcntl(file, highest).and_then(nix::unistd::close);
    }
}

/// Reads a small file from its start. Descriptors near the limit are not kept, so that some stay free.
fn reread<'b>(kept: &mut Option<File>, task: Task, name: &str, buffer: &'b mut [u8]) -> io::Result<&'b str> {
    const SPARE_DESCRIPTORS: u64 = 256;
    let length = match kept {
        Some(file) => file.read_at(buffer, 0)?,
        None => {
            let file = File::open(task.path(name))?;
            let length = file.read_at(buffer, 0)?;
            let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
            let number = std::os::fd::AsRawFd::as_raw_fd(&file) as u64;
            *kept = (number + SPARE_DESCRIPTORS < limit).then_some(file);
            length
        }
    };
    str::from_utf8(&buffer[..length]).map_err(io::Error::other)
}

/// The line is `running`, or the call's number, its arguments if it is one, and the stack pointer and pc.
fn parse_position(task: Task, text: &str) -> Option<Position> {
    let mut fields = text.split_ascii_whitespace();
    let call = u32::try_from(fields.next()?.parse::<i64>().ok()?).ok();
    let mut numbers = fields.filter_map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok());
    let (pc, sp) = (numbers.next_back()?, numbers.next_back()?);
    let mut registers = Registers::new(pc, sp);
    // `vfork` keeps its return address in the first argument, and `syscall` leaves the pc in rcx.
    registers.set(Register::RDI, numbers.next());
    registers.set(Register::RCX, call.map(|_| pc));
    let stopped = || task.status("State").is_some_and(|state| state.starts_with(['T', 't']));
    let call = call.map_or_else(|| if stopped() { Call::Stop } else { Call::PageFault }, Call::System);
    Some(if sp == 0 { Position::Gone } else { Position::Blocked { call, registers } })
}
