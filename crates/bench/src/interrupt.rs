//! Ctrl-C ends the measuring, and keeps what was measured.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: libc::c_int) {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

/// From now on, the first Ctrl-C makes [`measure`](crate::measure) return the rounds that are complete.
pub fn catch_interrupt() {
    let flags = SaFlags::SA_RESTART | SaFlags::SA_RESETHAND;
    let action = SigAction::new(SigHandler::Handler(note), flags, SigSet::empty());
    // SAFETY: the handler only stores to an atomic, and the other action runs no code.
    unsafe {
        // A shell's background jobs ignore the signal, and should go on doing so.
        if let Ok(before) = sigaction(Signal::SIGINT, &action)
            && matches!(before.handler(), SigHandler::SigIgn)
        {
            _ = sigaction(Signal::SIGINT, &before);
        }
    }
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
