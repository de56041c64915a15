//! The `ptrace` sampler, for when nothing else is allowed.
//!
//! A thread that was just seen running is seized, stopped, copied and let go again. It is traced only for
//! those microseconds, so its signals, forks and `exec` need no handling, and if dwell dies the kernel
//! lets it run on. The stop can still land in a system call; [`repair`] undoes what that does.

mod repair;

use std::ptr::null_mut;

use dwell_binary::arch::Register;
use dwell_runtime::wire;
use libc::user_regs_struct;
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};

use self::repair::Transfer;
use super::{Event, Sample, Sampler, Source, What};
use crate::Error;
use crate::clock::{self, MICROSECOND, MILLISECOND, SECOND};
use crate::procfs::{self, Task};

/// Each sample stops the thread for tens of microseconds, so the default rate is modest.
const DEFAULT_FREQUENCY: u32 = 251;
/// A thread on a CPU stops within this time. One in a run queue is attended to when it does.
const PROMPT_STOP: u64 = 60 * MICROSECOND;
/// How long a transfer under repair may take once the recording is over.
const LAST_WAIT: u64 = SECOND;
const SMALL_STACK_BYTES: usize = 16 << 10;
const MAX_STACK_BYTES: usize = 8 << 20;
/// What `PTRACE_O_TRACESYSGOOD` makes of a stop at a system call.
const CALL_STOP: i32 = libc::SIGTRAP | 0x80;

pub struct Ptrace {
    frequency: u32,
    seized: Vec<Seized>,
    events: Vec<Event>,
}

struct Seized {
    task: Task,
    weight: u64,
    is_brief: bool,
    transfer: Option<Transfer>,
}

enum Stop {
    NotYet,
    Gone,
    /// dwell's own interruption, or a stop of the whole process.
    Interrupted,
    /// At the entry or exit of a system call.
    Call,
    /// A signal is about to be delivered.
    Signal(i32),
    /// The same, and it comes from the `timer` sampler.
    Timer,
}

impl Ptrace {
    /// Makes sure, without touching `pid`, that it can be traced.
    pub fn checked(pid: u32, frequency: Option<u32>) -> Result<Self, Error> {
        let task = Task::main(pid);
        if let Some(tracer) = task.status("TracerPid").filter(|tracer| tracer != "0") {
            return Err(Error::CannotAttach(
                pid,
                format!("process {tracer} already traces it; detach that debugger first"),
            ));
        }
        // Opening this file takes the same right as tracing, and so does no harm to try.
        if std::fs::File::open(task.path("mem")).is_err()
            || ptrace::getregs(procfs::pid(pid)).err() != Some(Errno::ESRCH)
        {
            let remedy = "tracing is not allowed; use sudo, or in a container add the SYS_PTRACE capability";
            return Err(Error::Sampler("ptrace", remedy.to_owned()));
        }
        Ok(Self { frequency: frequency.unwrap_or(DEFAULT_FREQUENCY), seized: Vec::new(), events: Vec::new() })
    }

    /// Deals with the threads that have stopped, for up to `patience` or until none is left.
    fn attend(&mut self, patience: u64) {
        let deadline = clock::now() + patience;
        loop {
            self.seized.retain_mut(|seized| seized.advance(&mut self.events));
            if self.seized.is_empty() || clock::now() >= deadline {
                return;
            }
            std::thread::yield_now();
        }
    }
}

impl Seized {
    /// Handles a stop if there is one, and says whether the thread is still traced.
    fn advance(&mut self, events: &mut Vec<Event>) -> bool {
        let (stop, id) = (next_stop(self.task), procfs::pid(self.task.tid));
        let mut registers = match stop {
            Stop::NotYet => return true,
            Stop::Gone => return false,
            // It can be killed at any moment, and then its end has yet to be collected.
            _ => match ptrace::getregs(id) {
                Ok(registers) => registers,
                Err(_) => return true,
            },
        };
        let resume = match (&mut self.transfer, &stop) {
            (Some(transfer), Stop::Call) => transfer.at_call_stop(&mut registers),
            (Some(_), Stop::Timer) => true,
            (Some(transfer), _) => transfer.give_up(&mut registers),
            (None, Stop::Interrupted) => {
                let was_waiting = repair::restart_wait(&mut registers);
                // A thread with brief turns has begun to wait by now. It was on its way there.
                if !was_waiting || self.is_brief {
                    events.push(self.sample(&registers));
                }
                self.transfer = Transfer::resume(self.task, &mut registers);
                // The timer's handler would turn the restart into EINTR, so its signal is awaited and dropped.
                self.transfer.is_some() || was_waiting && has_timer_signal(self.task)
            }
            (None, _) => {
                repair::restart_wait(&mut registers);
                false
            }
        };
        _ = ptrace::setregs(id, registers);
        let signal = if let Stop::Signal(signal) = stop { signal as usize } else { 0 };
        // SAFETY: both requests take a signal number, which the library's type could not hold if real-time.
        let failed = unsafe {
            libc::ptrace(
                if resume { libc::PTRACE_SYSCALL } else { libc::PTRACE_DETACH },
                id.as_raw(),
                null_mut::<u8>(),
                signal,
            )
        } != 0;
        resume || failed
    }

    fn sample(&self, it: &user_regs_struct) -> Event {
        let values = [
            it.r8, it.r9, it.r10, it.r11, it.r12, it.r13, it.r14, it.r15, it.rdi, it.rsi, it.rbp, it.rbx,
            it.rdx, it.rax, it.rcx, it.rsp, it.rip,
        ];
        // The copy ends with the stack's mapping. Most stacks are small, so it starts small.
        let (mut stack, mut room) = (Vec::new(), SMALL_STACK_BYTES);
        while stack.len() < room && room <= MAX_STACK_BYTES {
            let had = stack.len();
            stack.resize(room, 0);
            let read = self.task.read(it.rsp + had as u64, &mut stack[had..]);
            stack.truncate(had + read);
            room = if stack.len() == room { room * 4 } else { 0 };
        }
        let registers = Some(Register::SIGNAL_ORDER.into_iter().zip(values).collect());
        let sample = Sample {
            source: Source::Ptrace,
            registers,
            stack,
            kernel: Vec::new(),
            weight: self.weight,
            counter: None,
        };
        Event { time: clock::now(), task: self.task, what: What::Sampled(Box::new(sample)) }
    }
}

/// Whether the timer's signal is the next thing that a stopped thread will meet.
fn has_timer_signal(task: Task) -> bool {
    let has = |key| {
        let set = task.status(key).and_then(|digits| u64::from_str_radix(&digits, 16).ok());
        set.is_some_and(|set| set >> (wire::SIGNAL - 1) & 1 != 0)
    };
    has("SigPnd") && !has("SigBlk")
}

fn is_from_timer(task: Task) -> bool {
    // SAFETY: a timer's signal has a value.
    let value = |info: libc::siginfo_t| unsafe { info.si_value() }.sival_ptr as u32;
    ptrace::getsiginfo(procfs::pid(task.tid))
        .is_ok_and(|info| info.si_code == libc::SI_TIMER && value(info) == wire::TIMER_MARK)
}

fn next_stop(task: Task) -> Stop {
    // SAFETY: a zeroed `siginfo_t` is valid, and `waitid` fills in the fields that are read.
    let wait = |flags| unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let failed = libc::waitid(
            libc::P_PID,
            task.tid,
            &mut info,
            flags | libc::WEXITED | libc::WNOHANG | libc::__WALL,
        ) != 0;
        (!failed).then_some((info.si_code, info.si_status()))
    };
    match wait(libc::WNOWAIT | libc::WSTOPPED) {
        Some((0, _)) => Stop::NotYet,
        Some((libc::CLD_TRAPPED, CALL_STOP)) => Stop::Call,
        Some((libc::CLD_TRAPPED, status)) if status >> 8 == libc::PTRACE_EVENT_STOP => Stop::Interrupted,
        Some((libc::CLD_TRAPPED, wire::SIGNAL)) if is_from_timer(task) => Stop::Timer,
        Some((libc::CLD_TRAPPED, signal)) => Stop::Signal(signal),
        _ => {
            // The real parent learns of the end only after the tracer. dwell's own children are reaped elsewhere.
            if task.tid != task.pid || task.status("PPid") != Some(std::process::id().to_string()) {
                wait(0);
            }
            Stop::Gone
        }
    }
}

impl Sampler for Ptrace {
    fn source(&self) -> Source {
        Source::Ptrace
    }

    fn frequency(&self) -> u32 {
        self.frequency
    }

    fn drain(&mut self, events: &mut Vec<Event>) -> u64 {
        self.attend(0);
        events.append(&mut self.events);
        0
    }

    fn patience(&self) -> u64 {
        (SECOND / u64::from(self.frequency)).min(10 * MILLISECOND)
    }

    fn adopt(&mut self, _: Task) -> bool {
        true
    }

    fn seen_running(&mut self, task: Task, gap: u64, is_brief: bool) {
        // Threads are looked at more often than they are to be stopped, so each look gets a chance.
        let weight = gap.max(SECOND / u64::from(self.frequency));
        if fastrand::u64(..weight) >= gap {
            return;
        }
        let id = procfs::pid(task.tid);
        if self.seized.iter().all(|seized| seized.task != task)
            && ptrace::seize(id, Options::PTRACE_O_TRACESYSGOOD).is_ok()
        {
            _ = ptrace::interrupt(id);
            self.seized.push(Seized { task, weight, is_brief, transfer: None });
            self.attend(PROMPT_STOP);
        }
    }
}

impl Drop for Ptrace {
    fn drop(&mut self) {
        self.attend(LAST_WAIT);
        self.seized.iter().for_each(|seized| _ = ptrace::interrupt(procfs::pid(seized.task.tid)));
        self.seized.iter_mut().filter_map(|seized| seized.transfer.as_mut()).for_each(Transfer::stop_early);
        self.attend(LAST_WAIT);
    }
}
