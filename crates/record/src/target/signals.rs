//! The signals that dwell receives, and which of them the program has not had.
//!
//! A signal for the whole process group, such as Ctrl-C, reaches the program directly and must not reach
//! it twice. One for dwell alone, as from a service manager, must be passed on. The two look alike, so a
//! witness stays in the group: a tiny child that blocks signals and is asked whether it got this one too.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{ForkResult, fork};

use crate::Error;

const TERMINATING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
const WITNESS_NAME: &std::ffi::CStr = c"signal-witness";
/// `timeout` signals its child first and the group right after.
const WITNESS_PATIENCE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 };

pub struct Signals {
    queue: SignalFd,
    /// The mask that dwell started with.
    pub original_mask: SigSet,
    witness: Option<UnixStream>,
}

impl Signals {
    /// Blocks the signals of interest, so that they queue up for [`Self::wait`].
    pub fn new() -> Result<Self, Error> {
        let set: SigSet =
            TERMINATING.into_iter().chain([Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGCHLD]).collect();
        let original_mask = set.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let queue = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { queue, original_mask, witness: None })
    }

    /// Sets what dwell needs and the program must not inherit.
    pub fn claim_dispositions(&self) -> Result<(), Error> {
        // SAFETY: neither disposition runs any code.
        unsafe {
            signal(Signal::SIGCHLD, SigHandler::SigDfl)?;
            signal(Signal::SIGXFSZ, SigHandler::SigIgn)?;
        }
        Ok(())
    }

    /// Starts the witness. dwell must still have only one thread.
    pub fn post_witness(&mut self) -> Result<(), Error> {
        let Ok((near, far)) = UnixStream::pair() else { return Ok(()) };
        // SAFETY: with one thread, the child can do anything that the parent could.
        if let ForkResult::Child = unsafe { fork() }? {
            drop(near);
            testify(far);
        }
        self.witness = Some(near);
        Ok(())
    }

    /// Sleeps until a signal comes or `timeout` nanoseconds pass.
    pub fn wait(&self, timeout: u64) -> Option<Signal> {
        let mut queue = [PollFd::new(self.queue.as_fd(), PollFlags::POLLIN)];
        ppoll(&mut queue, Some(Duration::from_nanos(timeout).into()), None)
            .ok()
            .filter(|&ready| ready > 0)?;
        Signal::try_from(self.queue.read_signal().ok()??.ssi_signo.cast_signed()).ok()
    }

    /// Whether a signal that dwell has just received went to its whole process group.
    pub fn reached_group(&mut self, signal: Signal) -> bool {
        let mut answer = [0];
        let ask = |witness: &mut UnixStream| {
            witness.write_all(&[signal as u8]).and_then(|()| witness.read_exact(&mut answer))
        };
        self.witness.as_mut().map(ask).is_some_and(|asked| asked.is_ok()) && answer[0] != 0
    }
}

/// Whether this child of dwell is the witness.
pub fn is_witness(pid: u32) -> bool {
    crate::procfs::Task::main(pid).name().is_some_and(|name| name.as_bytes() == WITNESS_NAME.to_bytes())
}

fn testify(mut line: UnixStream) -> ! {
    // Under dwell's name, `pkill dwell` would look like a signal to the group.
    _ = nix::sys::prctl::set_name(WITNESS_NAME);
    _ = SigSet::all().thread_block();
    // Whoever reads dwell's output must not wait for this process.
    (0..3).for_each(|descriptor| _ = nix::unistd::close(descriptor));
    let mut asked = [0];
    while line.read_exact(&mut asked).is_ok() {
        let set: SigSet = Signal::try_from(i32::from(asked[0])).into_iter().collect();
        // SAFETY: the set and the time are valid, and the details are not wanted.
        let got = unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), &WITNESS_PATIENCE) } > 0;
        _ = line.write_all(&[got.into()]);
    }
    // SAFETY: the child must end without running the parent's destructors.
    unsafe { libc::_exit(0) }
}
