//! Files that exist only in memory, so that nothing needs a folder that allows running programs.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, Command};

use nix::sys::memfd::{MFdFlags, memfd_create};

/// An empty file with no path.
pub fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"dwell-bench", MFdFlags::MFD_CLOEXEC)?.into())
}

/// Starts the program whose file holds these bytes.
pub fn spawn(program: &[u8], configure: impl FnOnce(&mut Command) -> &mut Command) -> io::Result<Child> {
    let mut file = memory_file()?;
    file.write_all(program)?;
    configure(&mut Command::new(format!("/proc/self/fd/{}", file.as_raw_fd()))).spawn().map_err(|error| {
        let remedy = match error.kind() {
            io::ErrorKind::NotFound => "; mount /proc",
            io::ErrorKind::PermissionDenied => "; vm.memfd_noexec or a security policy forbids it",
            _ => "",
        };
        io::Error::other(format!("a program in memory does not start: {error}{remedy}"))
    })
}
