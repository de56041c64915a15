//! What all threads of a counted process share.

use std::ffi::CString;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::board::Board;
use crate::sys;
use crate::syscall::Heap;
use crate::translator::Translator;

static BOARD: OnceLock<Board> = OnceLock::new();

pub struct Process {
    pub board: &'static Board,
    /// What `/proc/self/exe` would name.
    pub executable: CString,
    pub translator: Mutex<Translator>,
    pub heap: Mutex<Heap>,
}

/// Locks a mutex. A panic ends the process, so none is ever poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `board` the one that [`stop`] reports to.
pub fn report_to(board: Board) -> &'static Board {
    std::panic::set_hook(Box::new(|panic| stop(format_args!("the translator has a fault: {panic}"))));
    BOARD.get_or_init(|| board)
}

/// Ends the process and tells dwell why. Going on would give wrong counts or change what the program does.
pub fn stop(reason: impl Display) -> ! {
    match BOARD.get() {
        Some(board) => board.report_failure(reason),
        None => eprintln!("dwell: cannot count: {reason}"),
    }
    sys::raise(libc::SIGKILL);
    // The first process of a pid namespace cannot kill itself.
    loop {
        _ = sys::ask(libc::SYS_exit_group, &[128 + libc::SIGKILL as u64]);
    }
}

/// Stops the process if the translator could not get what it needs.
pub trait OrStop<T> {
    /// `action` completes "cannot …".
    fn or_stop(self, action: &str) -> T;
}

impl<T, E: Display> OrStop<T> for Result<T, E> {
    fn or_stop(self, action: &str) -> T {
        self.unwrap_or_else(|error| stop(format_args!("the translator cannot {action}: {error}")))
    }
}
