//! pprof's protocol buffers, as `profile.proto` defines them.
//!
//! The messages are read in place and written as they arise, with no generated code. That keeps memory in
//! proportion to the file, and gives every error its byte.

mod encode;
mod message;
mod places;
mod read;
mod wire;
mod write;

pub use encode::{Bounds, Encoder, Header, Label, Labels, compress};
pub use read::{read, recognise};
pub use write::{check, write};

use dwell_profile::{Metric, Unit};

/// The sample type that counts observations.
const SAMPLES: &str = "samples";

/// The labels that stand for parts of dwell's model.
mod key {
    pub const PROCESS: &str = "process";
    pub const PID: &str = "pid";
    pub const THREAD: &str = "thread";
    pub const TID: &str = "tid";
    pub const STATE: &str = "thread_state";
}

/// What one column of values measures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueType {
    /// Such as `cpu`.
    pub name: String,
    /// Such as `nanoseconds`.
    pub unit: String,
}

impl ValueType {
    /// A metric in pprof's spelling.
    pub fn of(metric: &Metric) -> Self {
        let unit = if metric.unit == Unit::Nanoseconds { "nanoseconds" } else { metric.unit.name() };
        Self { name: metric.name.clone(), unit: unit.to_owned() }
    }

    pub(crate) fn metric(&self) -> Metric {
        let unit = match &*self.unit {
            "nanoseconds" | "nanosecond" | "ns" => Unit::Nanoseconds,
            "bytes" | "byte" => Unit::Bytes,
            "count" | "" => Unit::Count,
            other => Unit::Other(other.to_owned()),
        };
        Metric::sampled(&self.name, unit)
    }
}
