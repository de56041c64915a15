//! The events that `--event` can name.

use std::str::FromStr;

use perf_event_open_sys::bindings as abi;

const NAMED: [(&str, u32, u32); 8] = [
    ("cycles", abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_CPU_CYCLES),
    ("instructions", abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_INSTRUCTIONS),
    ("cache-references", abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_CACHE_REFERENCES),
    ("cache-misses", abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_CACHE_MISSES),
    ("branches", abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
    ("branch-misses", abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_BRANCH_MISSES),
    ("page-faults", abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_PAGE_FAULTS),
    ("context-switches", abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CONTEXT_SWITCHES),
];

/// An event of the processor or the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    /// The name of its metric.
    pub name: String,
    pub(super) kind: u32,
    pub(super) config: u64,
}

impl Counter {
    /// Every event that has a name.
    pub(crate) fn all() -> [Self; NAMED.len()] {
        NAMED.map(|(name, kind, config)| Self { name: name.to_owned(), kind, config: config.into() })
    }
    /// It happens only inside the kernel, so it cannot be seen from user space.
    pub(super) fn needs_kernel(&self) -> bool {
        (self.kind, self.config) == (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_CONTEXT_SWITCHES.into())
    }
}

impl FromStr for Counter {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let code = name.strip_prefix('r').and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let raw = code.map(|config| Self { name: name.to_owned(), kind: abi::PERF_TYPE_RAW, config });
        let unknown = || {
            format!(
                "the events are {}, and rNNN for a raw code in hex",
                NAMED.map(|known| known.0).join(", ")
            )
        };
        Self::all().into_iter().find(|known| known.name == name).or(raw).ok_or_else(unknown)
    }
}
