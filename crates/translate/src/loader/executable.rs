//! Decides what an `exec` would run, or with which error it would fail, while the old program can still be told.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use super::elf::Headers;
use crate::process::stop;
use crate::sys::{self, Answer, Errno};

/// The kernel's limits on the first line of a script, and on scripts that are run by scripts.
const FIRST_LINE_BYTES: usize = 256;
const MAX_SCRIPTS: usize = 5;

/// An ELF file that is ready to be loaded.
pub struct Executable {
    pub(super) file: File,
    /// What was passed to `exec`, which may be a script.
    pub(super) path: CString,
    pub(super) arguments: Vec<CString>,
}

impl Executable {
    pub fn resolve(path: CString, mut arguments: Vec<CString>) -> Answer<Self> {
        let mut current = path.clone();
        for _ in 0..=MAX_SCRIPTS {
            let file = open(&current)?;
            let mut start = [0; FIRST_LINE_BYTES];
            file.read_at(&mut start, 0).map_err(|_| Errno::EIO)?;
            let Some(line) = start.strip_prefix(b"#!") else {
                Headers::read(&file, &current)?.loader.as_deref().map(open).transpose()?;
                refuse_privileges(&file, &current);
                return Ok(Self { file, path, arguments });
            };
            let interpreter = interpreter(line)?;
            let script = std::mem::replace(&mut current, interpreter[0].clone());
            arguments.splice(..arguments.len().min(1), interpreter.into_iter().chain([script]));
        }
        Err(Errno::ELOOP)
    }
}

/// Opens a file that the process may run.
pub fn open(path: &CStr) -> Answer<File> {
    let is_file =
        sys::open(path, libc::O_PATH | libc::O_CLOEXEC)?.metadata().is_ok_and(|metadata| metadata.is_file());
    let arguments = [libc::AT_FDCWD as u64, sys::address(path), libc::X_OK as u64, libc::AT_EACCESS as u64];
    // Some containers forbid the newer call, which tests the effective user as `exec` does.
    sys::ask(libc::SYS_faccessat2, &arguments).or_else(|_| sys::ask(libc::SYS_faccessat, &arguments))?;
    match is_file.then(|| sys::open(path, libc::O_RDONLY | libc::O_CLOEXEC)).ok_or(Errno::EACCES)? {
        Err(Errno::EACCES) => {
            stop(format_args!("it runs {}, which may be run but not read", path.to_string_lossy()))
        }
        opened => opened,
    }
}

/// The program on the first line of a script, and its one argument if it has any.
fn interpreter(line: &[u8]) -> Answer<Vec<CString>> {
    let is_blank = |byte: &u8| b" \t".contains(byte);
    let trimmed = |text: &[u8]| {
        let start = text.iter().position(|byte| !is_blank(byte))?;
        Some(text[start..=text.iter().rposition(|byte| !is_blank(byte))?].to_vec())
    };
    let line = line.split(|byte| b"\n\0".contains(byte)).next().and_then(trimmed).ok_or(Errno::ENOEXEC)?;
    Ok(line.splitn(2, is_blank).filter_map(trimmed).filter_map(|word| CString::new(word).ok()).collect())
}

/// The kernel runs dwell's executable, so it would not grant what the program's mode bits ask for.
fn refuse_privileges(file: &File, path: &CStr) {
    let Ok(metadata) = file.metadata() else { return };
    let changes = |bit: u32, id: u32, own| metadata.mode() & bit != 0 && sys::ask(own, &[]) != Ok(id.into());
    if changes(libc::S_ISUID, metadata.uid(), libc::SYS_geteuid)
        || changes(libc::S_ISGID, metadata.gid(), libc::SYS_getegid)
    {
        stop(format_args!("it runs {}, which is set-user-ID or set-group-ID", path.to_string_lossy()));
    }
}
