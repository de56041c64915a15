//! What tells one machine from another.

use std::ffi::OsStr;

use nix::sys::utsname::{UtsName, uname};
use serde::{Deserialize, Serialize};

/// Where a benchmark ran. What cannot be found out is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The host name.
    pub host: String,
    /// The processor's model name.
    pub cpu: String,
    /// How many CPUs the benchmark could use.
    pub cpus: usize,
    /// The kernel's release.
    pub kernel: String,
}

impl Machine {
    /// The machine that this runs on.
    pub fn current() -> Self {
        let system = uname().ok();
        let text = |field: fn(&UtsName) -> &OsStr| {
            system.as_ref().map(field).unwrap_or_default().to_string_lossy().into_owned()
        };
        let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        Self {
            host: text(UtsName::nodename),
            cpu: model.map_or("", |(_, name)| name.trim()).to_owned(),
            cpus: std::thread::available_parallelism().map_or(0, usize::from),
            kernel: text(UtsName::release),
        }
    }

    /// Each way in which this machine differs from `here`, in words.
    pub(crate) fn differences(&self, here: &Self) -> Vec<String> {
        let facts = |it: &Self| [it.cpu.clone(), it.cpus.to_string(), it.kernel.clone(), it.host.clone()];
        let pairs = ["processor", "CPUs", "kernel", "host"].into_iter().zip(facts(self)).zip(facts(here));
        let differing = pairs.filter(|((_, there), here)| there != here);
        differing.map(|((what, there), here)| format!("{what}: {there}, here {here}")).collect()
    }
}
