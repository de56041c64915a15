//! `execve` and `execveat`.

use std::ffi::{CString, c_int};

use super::files::is_own_executable;
use crate::guest;
use crate::loader::{self, Executable};
use crate::sys::{Answer, Errno};
use crate::thread::Thread;

impl Thread {
    pub(super) fn exec(&mut self, [folder, path, arguments, environment, ..]: [u64; 6]) -> Answer {
        let mut path = guest::string(path)?;
        if is_own_executable(&path) {
            path = self.process.executable.clone();
        } else if folder as c_int != libc::AT_FDCWD && !path.as_bytes().starts_with(b"/") {
            let within = if path.is_empty() { &[][..] } else { &[b"/", path.as_bytes()].concat() };
            let folder = format!("/dev/fd/{}", folder as c_int);
            path = CString::new([folder.as_bytes(), within].concat()).map_err(|_| Errno::EINVAL)?;
        }
        let executable = Executable::resolve(path, guest::strings(arguments)?)?;
        let environment = guest::strings(environment)?;
        self.signals.hold()?;
        let errno =
            loader::restart(self.process.board, self.signals.mask(), executable, environment, &mut self.exec);
        self.signals.release();
        Err(errno)
    }
}
