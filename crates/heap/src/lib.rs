//! Records who allocates and who holds the memory of an unmodified program.
//!
//! ```text
//! program's threads ─ lanes ─▶ ledger ─ totals ─▶ output thread ─▶ .dwell file
//!         │ ▲                    ▲                    ▲ names addresses
//!         ▼ │ unwind rules     /proc                  │
//!      oracle thread ──────────── places ─────────────┘
//! ```
//!
//! The library inside the program is in `dwell-runtime`. It only unwinds and sends. The ledger puts the events
//! of all threads in one order and keeps every sum, which is how the peak can be exact although the threads
//! share nothing.

mod census;
mod ledger;
mod oracle;
mod output;
mod session;
mod system;

use std::ffi::OsString;

use dwell_record::Setup;

pub use session::record;

/// The settings of one recording.
#[derive(Clone, Debug)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The file and its names.
    pub setup: Setup,
    /// The mean number of bytes between samples, if not every allocation is wanted.
    pub sample: Option<u64>,
    /// Keep frames such as `operator new` on stacks.
    pub allocator_frames: bool,
}
