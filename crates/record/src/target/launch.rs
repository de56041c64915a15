//! Starts the program, holding it just before `exec` until the samplers are ready.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use dwell_profile::Exit;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::SigSet;
use nix::unistd::{AccessFlags, ForkResult, access, fork};

use crate::Error;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Variables to add to the program's environment.
pub type Environment = Vec<(OsString, OsString)>;

/// The file that a shell would run for `name`.
pub fn find_program(name: &OsStr) -> Result<PathBuf, Error> {
    let shown = || name.to_string_lossy().into_owned();
    if name.as_bytes().contains(&b'/') {
        let path = PathBuf::from(name);
        return match if path.is_dir() { Err(Errno::EISDIR) } else { access(name, AccessFlags::X_OK) } {
            Ok(()) => Ok(path),
            Err(Errno::ENOENT) => Err(Error::CommandNotFound(shown())),
            Err(errno) => Err(Error::CannotRun(shown(), errno.into())),
        };
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(name));
    paths
        .find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok())
        .ok_or_else(|| Error::CommandNotFound(shown()))
}

/// A file to run, and the arguments that it sees.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// The file, which is sought as a shell would.
    pub file: &'a OsStr,
    /// The arguments, from the program's own name on. There is at least that one.
    pub words: &'a [OsString],
    /// A descriptor that stays open in the program, under the same number.
    pub inherited: Option<BorrowedFd<'a>>,
}

impl<'a> Invocation<'a> {
    /// A command as a shell would run it.
    pub fn of(words: &'a [OsString]) -> Self {
        Self { file: &words[0], words, inherited: None }
    }
}

/// A child that has not run the program yet. If this is dropped, it never does.
pub struct Held {
    pub pid: u32,
    name: String,
    gate: PipeWriter,
    failure: PipeReader,
}

impl Held {
    /// Forks. dwell must still have only one thread. `mask` is the signal mask that dwell started with.
    pub fn new(invocation: Invocation, mask: SigSet) -> Result<Self, Error> {
        let name = invocation.words[0].to_string_lossy().into_owned();
        let pipe = || io::pipe().map_err(|error| Error::CannotRun(name.clone(), error));
        let ((gate_out, gate), (failure, failure_in)) = (pipe()?, pipe()?);
        // SAFETY: with one thread, the child can do anything that the parent could.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => {
                Ok(Self { pid: child.as_raw().cast_unsigned(), name, gate, failure })
            }
            ForkResult::Child => {
                drop((gate, failure));
                run_when_released(invocation, mask, gate_out, failure_in);
                // SAFETY: the child must end without running the parent's destructors.
                unsafe { libc::_exit(127) }
            }
        }
    }

    /// Lets the program start with these variables added to its environment.
    pub fn release(mut self, environment: &Environment) -> Result<(), Error> {
        let fields =
            environment.iter().flat_map(|(name, value)| [name.as_bytes(), b"\0", value.as_bytes(), b"\0"]);
        let message: Vec<u8> = fields.flatten().chain(b"\0").copied().collect();
        let sent = self.gate.write_all(&message);
        drop(self.gate);
        // The pipe closes on a successful `exec`.
        let mut errno = [0; 4];
        let failed = self
            .failure
            .read_exact(&mut errno)
            .map(|()| io::Error::from_raw_os_error(i32::from_ne_bytes(errno)));
        match sent.err().or(failed.ok()) {
            Some(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::CannotRun(
                self.name,
                io::Error::other("its interpreter or dynamic loader does not exist"),
            )),
            Some(error) => Err(Error::CannotRun(self.name, error)),
            None => Ok(()),
        }
    }
}

fn run_when_released(invocation: Invocation, mask: SigSet, mut gate: PipeReader, mut failure: PipeWriter) {
    let mut message = Vec::new();
    if gate.read_to_end(&mut message).is_err() || message.is_empty() {
        return;
    }
    let fields: Vec<_> = message.split(|&byte| byte == 0).map(OsStr::from_bytes).collect();
    let Invocation { file, words, inherited } = invocation;
    if let Some(descriptor) = inherited {
        _ = fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::empty()));
    }
    let mut command = Command::new(file);
    command
        .arg0(&words[0])
        .args(&words[1..])
        .envs(fields.chunks_exact(2).map(|pair| (pair[0], pair[1])).filter(|(name, _)| !name.is_empty()));
    // SAFETY: the closure makes one system call.
    let error = unsafe { command.pre_exec(move || Ok(mask.thread_set_mask()?)) }.exec();
    _ = failure.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
}

/// A child or adopted orphan that has ended. It stays a zombie, with its clocks readable, until [`reap`].
pub fn ended_child() -> Option<(u32, Exit)> {
    // SAFETY: a zeroed `siginfo_t` is valid, and `waitid` fills in the fields that are read.
    let (pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        (info.si_pid().cast_unsigned(), info.si_code, info.si_status() as u8)
    };
    match code {
        libc::CLD_EXITED => Some((pid, Exit::Code(status))),
        libc::CLD_KILLED | libc::CLD_DUMPED => Some((pid, Exit::Signal(status))),
        _ => None,
    }
}

/// Collects a child that has ended, and returns the most bytes that it or one of its children had resident.
pub fn reap(pid: u32) -> u64 {
    // SAFETY: a zeroed `rusage` is valid, and the status may be null.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid.cast_signed(), std::ptr::null_mut(), libc::__WALL, &mut usage);
        usage
    };
    usage.ru_maxrss.cast_unsigned() << 10
}
