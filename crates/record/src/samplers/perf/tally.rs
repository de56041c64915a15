//! Counts an event without sampling it.

use std::fs::File;
use std::io::{self, Read};

use nix::errno::Errno;
use perf_event_open_sys::bindings as abi;

use super::ring::{self, Descriptor};
use super::{Counter, explain};

const ANY_CPU: i32 = -1;

/// The count of an event in a process and all that it starts: in user space, unless it has none there.
pub struct Tally {
    file: File,
    /// The count, the time enabled and the time on the hardware, at the last reading.
    last: [u64; 3],
}

impl Tally {
    /// Starts counting, or says why it cannot.
    pub fn open(counter: &Counter, pid: u32) -> Result<Self, String> {
        let mut it = ring::attributes(counter.kind, counter.config);
        it.read_format = (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        it.set_exclude_kernel((!counter.needs_kernel()).into());
        it.set_inherit(1);
        it.set_disabled(0);
        match Descriptor::open(it, pid, ANY_CPU) {
            Ok(descriptor) => Ok(Self { file: descriptor.0.into(), last: [0; 3] }),
            Err(Errno::ENOENT | Errno::EOPNOTSUPP | Errno::ENODEV) => {
                Err("this machine has no such counter".into())
            }
            Err(errno) => Err(explain(errno)),
        }
    }

    /// The events since the last call, scaled up if the event had to share the hardware.
    /// `None` if it had no turn at all.
    pub fn take(&mut self) -> io::Result<Option<f64>> {
        let mut words = [[0; 8]; 3];
        self.file.read_exact(words.as_flattened_mut())?;
        let before = std::mem::replace(&mut self.last, words.map(u64::from_ne_bytes));
        let [count, enabled, running] =
            std::array::from_fn(|it| self.last[it].saturating_sub(before[it]) as f64);
        Ok((running > 0.0).then(|| count * enabled / running))
    }
}
