//! System calls.
//!
//! Nearly all go to the kernel as they are. The rest would reveal the translator, harm it, or escape it:
//!
//! | Calls | Why | Module |
//! |---|---|---|
//! | `brk`, `mmap` and kin | The heap is the translator's own, and changed code must be translated anew. | `memory` |
//! | `clone`, `fork`, `vfork` | A child needs its own context and books. | `clone` |
//! | `execve` | The new program must run under the translator too. | `exec` |
//! | `close`, `dup2`, paths | The board's descriptor must stay, and `/proc/self/exe` must name the guest. | `files` |
//! | Signal actions, masks and returns | The kernel has the translator's handler. | `crate::signal` |

mod clone;
mod exec;
mod files;
mod memory;

use std::ffi::{c_int, c_long};

use iced_x86::Register::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP};

pub use self::memory::Heap;
use crate::guest;
use crate::process::{lock, stop};
use crate::signal::{INTERRUPTED, interruptible};
use crate::sys::{self, Answer, Errno};
use crate::thread::{Next, Thread};

const SYSCALL_BYTES: u64 = 2;
const ARCH_SET_GS: u64 = 0x1001;
const ARCH_SET_FS: u64 = 0x1002;
const ARCH_GET_FS: u64 = 0x1003;
const ARCH_GET_GS: u64 = 0x1004;
/// The requests for shadow stacks, of early C libraries and of the kernel.
const ARCH_SHADOW_STACKS: std::ops::Range<u64> = 0x3001..0x6000;
const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;
const USER_ADDRESS_END: u64 = 1 << 47;

impl Thread {
    /// Carries out the guest's system call. Translated code goes on at `resume`, and the guest at `rcx`.
    pub fn syscall(&mut self, resume: u64) -> Next {
        // The call may block for ever, or be the thread's last.
        self.tally.settle();
        let cpu = self.area.cpu();
        let (number, arguments, after) =
            (cpu[RAX] as c_int as c_long, [RDI, RSI, RDX, R10, R8, R9].map(|it| cpu[it]), cpu[RCX]);
        cpu[R11] = cpu.flags;
        let next = match number {
            libc::SYS_rt_sigreturn => self.return_from_handler().map(Next::Guest),
            libc::SYS_exit => self.exit(arguments[0]),
            _ => match self.answer(number, arguments) {
                Err(INTERRUPTED) => Err(INTERRUPTED),
                answer => {
                    self.area.cpu()[RAX] = answer.unwrap_or_else(|errno| i64::from(-errno.into_raw()) as u64);
                    if self.area.mailbox().is_empty() {
                        return Next::Host(resume);
                    }
                    if answer == Err(Errno::EINTR) {
                        self.signals.note_interrupted(number, &arguments);
                    }
                    Ok(Next::Guest(after))
                }
            },
        };
        next.unwrap_or(Next::Guest(after - SYSCALL_BYTES))
    }

    fn answer(&mut self, number: c_long, arguments: [u64; 6]) -> Answer {
        let [first, second, ..] = arguments;
        match number {
            libc::SYS_brk => Ok(lock(&self.process.heap).set_end(first)),
            libc::SYS_mmap
            | libc::SYS_munmap
            | libc::SYS_mremap
            | libc::SYS_mprotect
            | libc::SYS_pkey_mprotect => memory::remap(self.process, number, &arguments),
            libc::SYS_mlockall => memory::lock_all(first),
            libc::SYS_clone => self.clone(arguments),
            libc::SYS_fork => self.clone([libc::SIGCHLD as u64, 0, 0, 0, 0, 0]),
            libc::SYS_vfork => {
                self.clone([(libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD) as u64, 0, 0, 0, 0, 0])
            }
            libc::SYS_execve => self.exec([libc::AT_FDCWD as u64, first, second, arguments[2], 0, 0]),
            libc::SYS_execveat => self.exec(arguments),
            libc::SYS_rt_sigaction => self.signals.sigaction(arguments),
            libc::SYS_rt_sigprocmask => self.signals.sigprocmask(arguments),
            libc::SYS_sigaltstack => self.signals.sigaltstack(arguments, self.area.cpu()[RSP]),
            libc::SYS_arch_prctl => self.arch_prctl(&arguments),
            libc::SYS_prctl => self.prctl(&arguments),
            // dwell would act on its signal a moment later, which is many instructions.
            libc::SYS_kill
                if self.process.board.settings.paused_by == Some(first as u32)
                    && [libc::SIGUSR1, libc::SIGUSR2].contains(&(second as c_int)) =>
            {
                self.process.board.set_paused(second as c_int == libc::SIGUSR2);
                Ok(0)
            }
            // Libraries fall back from both. The kernel would restart a sequence at an address in the guest.
            libc::SYS_clone3 | libc::SYS_rseq => Err(Errno::ENOSYS),
            libc::SYS_ptrace if first == libc::PTRACE_TRACEME.into() => {
                stop("it asks to be traced by a debugger")
            }
            _ => files::pass_on(self.process, number, arguments),
        }
    }

    fn exit(&mut self, status: u64) -> Answer<Next> {
        self.signals.hold()?;
        sys::block_only(u64::MAX);
        self.rename();
        Ok(Next::Exit(status))
    }

    fn arch_prctl(&mut self, arguments: &[u64; 6]) -> Answer {
        match *arguments {
            [ARCH_SET_FS, base, ..] if base >= USER_ADDRESS_END => return Err(Errno::EPERM),
            [ARCH_SET_FS, base, ..] => self.area.cpu().fs = base,
            [ARCH_GET_FS, cell, ..] => guest::write(cell, &self.area.cpu().fs)?,
            [ARCH_GET_GS, cell, ..] => guest::write(cell, &0u64)?,
            [ARCH_SET_GS, ..] => stop("it sets the gs register, which dwell needs for itself"),
            [request, ..] if ARCH_SHADOW_STACKS.contains(&request) => return Err(Errno::EINVAL),
            _ => return interruptible(libc::SYS_arch_prctl, arguments),
        }
        Ok(0)
    }

    fn prctl(&mut self, arguments: &[u64; 6]) -> Answer {
        match arguments[0] as c_int {
            PR_SET_SYSCALL_USER_DISPATCH => stop("it asks to intercept its own system calls"),
            libc::PR_SET_NAME => interruptible(libc::SYS_prctl, arguments).inspect(|_| self.rename()),
            _ => interruptible(libc::SYS_prctl, arguments),
        }
    }
}
