//! Sends profiles to Grafana Pyroscope.
//!
//! ```text
//! samples ─▶ window ─▶ requests ─▶ queue ─▶ server
//!            sums by    pprof, split   only while
//!            series     to the limits  recording
//! ```
//!
//! [`push`] sends a finished profile, and [`Live`] one that is being recorded. Only stacks, their costs and
//! labels are sent: no command line, thread, machine code or source.

#![forbid(unsafe_code)]

mod access;
mod file;
mod limits;
mod live;
mod queue;
mod request;
mod series;
mod server;
mod window;

pub use access::{Access, TOKEN_VARIABLE};
pub use file::{Dating, push};
pub use live::Live;
pub use queue::Delivery;
pub use series::Naming;
pub use server::{Failure, Server};

/// Why nothing, or not everything, was sent. No message holds a token.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URL or the credentials cannot be used.
    #[error("{0}")]
    Settings(String),
    /// Pyroscope would refuse these labels.
    #[error("Pyroscope cannot take {0}")]
    Labels(String),
    /// Pyroscope would refuse the profile's time.
    #[error("it is dated {0}, and Pyroscope takes only the last hour; add --now to date it now")]
    Dated(String),
    /// There is nothing to send.
    #[error("it has no samples")]
    Empty,
    /// A request failed for good.
    #[error("{failure}{}", if *.sent > 0 { format!(" ({sent} earlier requests arrived)") } else { String::new() })]
    Undelivered {
        /// The last failure.
        failure: Failure,
        /// How many requests arrived before it.
        sent: usize,
    },
}

/// Nanoseconds since 1970.
fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}
