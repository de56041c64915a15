//! What one translator tells the next across an `exec`.

use std::ffi::{CStr, CString, OsString};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::Executable;
use crate::board::Board;
use crate::process::stop;
use crate::sys::{self, Errno};

const VARIABLE: &str = "DWELL_TRANSLATE";
/// Goes before the variables that are meant for the guest's loader and C library, to hide them from dwell's.
const ESCAPE: &str = "~";
const ESCAPED: [&str; 4] = ["LD_", "GLIBC_TUNABLES", "MALLOC_", ESCAPE];
const NO_PROGRAM: RawFd = -1;

pub struct Handoff {
    pub board: RawFd,
    /// The ELF file to load. In dwell's own launch there is none, and `path` is yet to be resolved.
    pub program: Option<RawFd>,
    /// The guest's signal mask.
    pub mask: u64,
    /// What was passed to `exec`.
    pub path: &'static CStr,
}

/// The numbers have a fixed width, so that the guest's strings lie at the same addresses in each run.
fn value(board: &Board, program: RawFd, mask: u64, path: &[u8]) -> Vec<u8> {
    [format!("{:08x}:{program:08x}:{mask:016x}:", board.descriptor()).as_bytes(), path].concat()
}

impl Handoff {
    /// Removes the handoff from an environment that has one.
    pub fn take(environment: &mut Vec<&'static CStr>) -> Option<Self> {
        let value = |variable: &'static CStr| {
            variable.to_bytes_with_nul().strip_prefix(VARIABLE.as_bytes())?.strip_prefix(b"=")
        };
        let index = environment.iter().rposition(|variable| value(variable).is_some())?;
        let mut fields = value(environment.remove(index))?.splitn(4, |&byte| byte == b':');
        let mut number = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
        let (board, program, mask) = (number()? as RawFd, number()? as RawFd, number()?);
        let path = CStr::from_bytes_with_nul(fields.next()?).ok()?;
        Some(Self { board, program: (program != NO_PROGRAM).then_some(program), mask, path })
    }
}

/// The variable that makes dwell's own executable count the program at `path`, with the arguments that it is given.
pub fn first_handoff(board: &Board, path: &Path) -> (OsString, OsString) {
    (VARIABLE.into(), OsString::from_vec(value(board, NO_PROGRAM, 0, path.as_os_str().as_bytes())))
}

/// Replaces the process with a new translator for `executable`, or returns why the kernel would not.
///
/// What the kernel reads is put into `storage`. Signals must be held.
pub fn restart(
    board: &Board,
    mask: u64,
    executable: Executable,
    environment: Vec<CString>,
    storage: &mut (Vec<CString>, Vec<u64>),
) -> Errno {
    let Executable { file, path, arguments } = executable;
    let joined = |parts: &[&[u8]]| CString::new(parts.concat()).unwrap_or_default();
    let escaped = environment.into_iter().map(|variable| {
        let is_hidden = ESCAPED.iter().any(|prefix| variable.as_bytes().starts_with(prefix.as_bytes()));
        if is_hidden { joined(&[ESCAPE.as_bytes(), variable.as_bytes()]) } else { variable }
    });
    let handoff =
        joined(&[VARIABLE.as_bytes(), b"=", &value(board, file.as_raw_fd(), mask, path.as_bytes())]);
    let (count, (strings, pointers)) = (arguments.len(), storage);
    *strings = arguments.into_iter().chain(escaped).chain([handoff]).collect();
    *pointers = strings.iter().map(|string| sys::address(string.as_c_str())).chain([0]).collect();
    pointers.insert(count, 0);
    _ = sys::ask(libc::SYS_fcntl, &[file.as_raw_fd() as u64, libc::F_SETFD as u64, 0]);
    let lists = [&pointers[0], &pointers[count + 1]].map(sys::address);
    match sys::ask(libc::SYS_execve, &[sys::address(c"/proc/thread-self/exe"), lists[0], lists[1]]) {
        Err(errno @ (Errno::E2BIG | Errno::ENOMEM | Errno::EAGAIN)) => errno,
        answer => stop(format_args!("dwell cannot run itself through /proc to follow an exec: {answer:?}")),
    }
}

/// Gives the guest its hidden variables back.
pub fn unescape(environment: &mut [&'static CStr]) {
    for variable in
        environment.iter_mut().filter(|variable| variable.to_bytes().starts_with(ESCAPE.as_bytes()))
    {
        *variable = &variable[ESCAPE.len()..];
    }
}
