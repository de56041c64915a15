//! dwell's end of the launcher, the small process that starts and times every command.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus, Stdio};

use crate::wire::{Message, Reply, Request};
use crate::{Error, Invocation, image};

static PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/launcher"));
/// So much of a failing command's standard error is shown.
const STDERR_BYTES: u64 = 8 << 10;

pub struct Launcher<'a> {
    process: Child,
    line: UnixStream,
    stderr: File,
    requests: Vec<(&'a Invocation, Request)>,
}

impl<'a> Launcher<'a> {
    /// One launcher serves all commands, so that the CPU it happens to sit on favours none of them.
    pub fn start(commands: impl Iterator<Item = &'a Invocation>) -> io::Result<Self> {
        let (mut words, mut requests) = (Vec::new(), Vec::new());
        for command in commands {
            // The launcher's own name comes first.
            let start = words.len() + 1;
            requests.push((command, Request { start, end: start + command.words.len() }));
            words.extend(command.words.iter().map(String::as_str).chain([""]));
        }
        let (line, far) = UnixStream::pair()?;
        let stderr = image::memory_file()?;
        let shared = stderr.try_clone()?;
        let process = image::spawn(PROGRAM, |it| {
            it.args(words).stdin(OwnedFd::from(far)).stdout(Stdio::null()).stderr(shared)
        })?;
        Ok(Self { process, line, stderr, requests })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Runs one of the commands that it was started with.
    pub fn run(&mut self, command: &Invocation) -> Result<Reply, Error> {
        let known = self.requests.iter().find(|(known, _)| *known == command);
        let (_, mut request) = *known.expect("the launcher was started with every command");
        if self.stderr.stream_position()? > 0 {
            self.stderr.set_len(0)?;
            self.stderr.rewind()?;
        }
        let mut reply = Reply::default();
        let cannot_run = |cause: String| Error::CannotRun(command.text.clone(), cause);
        (self.line.write_all(request.bytes()).and_then(|()| self.line.read_exact(reply.bytes())))
            .map_err(|_| cannot_run("the process that starts it was killed".into()))?;
        match reply.errno {
            0 => Ok(reply),
            libc::ENOENT => {
                Err(cannot_run(format!("`{}` or its interpreter was not found", command.words[0])))
            }
            errno => Err(cannot_run(nix::errno::Errno::from_raw(errno).desc().to_lowercase())),
        }
    }

    /// Fails unless the last command, which gave this reply, has succeeded.
    pub fn require_success(&mut self, command: &Invocation, reply: Reply) -> Result<(), Error> {
        if ExitStatus::from_raw(reply.status).success() { Ok(()) } else { Err(self.failure(command, reply)) }
    }

    /// The error for the last command, with its last words.
    pub fn failure(&mut self, command: &Invocation, reply: Reply) -> Error {
        let (command, status) = (command.text.clone(), ExitStatus::from_raw(reply.status));
        self.stderr().map_or_else(Error::from, |stderr| Error::Failed { command, status, stderr })
    }

    /// The end of what the last command wrote to standard error.
    fn stderr(&mut self) -> io::Result<String> {
        let skipped = self.stderr.metadata()?.len().saturating_sub(STDERR_BYTES);
        self.stderr.seek(SeekFrom::Start(skipped))?;
        let mut bytes = Vec::new();
        (&self.stderr).take(STDERR_BYTES).read_to_end(&mut bytes)?;
        Ok(format!("{}{}", if skipped > 0 { "…" } else { "" }, String::from_utf8_lossy(&bytes)))
    }
}

impl Drop for Launcher<'_> {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
