//! What an imported or counted profile may be without, and a view or a filter may need.

use dwell_profile::{Activity, Metric, Profile};

use crate::{Error, names};

/// A kind of data that not every profile has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// Which thread a sample is from.
    Threads,
    /// Which process it is from.
    Processes,
    /// When it was taken.
    Times,
    /// Whether the thread ran or waited.
    States,
    /// Source lines.
    Lines,
    /// Source files.
    Files,
    /// Executables and libraries.
    Modules,
    /// The labels of runs.
    Labels,
}

impl Data {
    /// Whether the profile has any of it.
    pub fn is_in(self, profile: &Profile) -> bool {
        let mut frames = profile.locations.iter().flat_map(|location| &location.frames);
        match self {
            Self::Threads => profile.threads.iter().any(|it| it.tid != 0 || !it.name.is_empty()),
            Self::Processes => profile.processes.iter().any(|it| it.pid != 0 || !it.name.is_empty()),
            Self::Times => profile.run.timed,
            Self::States => profile.states.iter().any(|state| state.activity != Activity::Unknown),
            Self::Lines => frames.any(|frame| frame.file.is_some() && frame.line > 0),
            Self::Files => frames.any(|frame| frame.file.is_some()),
            Self::Modules => profile.locations.iter().any(|location| location.module.is_some()),
            Self::Labels => profile.processes.iter().any(|process| !process.labels.is_empty()),
        }
    }

    /// Fails if the profile has samples and none of this, which the flag `wanted` needs.
    pub fn require(self, profile: &Profile, wanted: &'static str) -> Result<(), Error> {
        if profile.samples.is_empty() || self.is_in(profile) {
            return Ok(());
        }
        Err(Error::Lacks { data: self, wanted })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Threads => "threads",
            Self::Processes => "processes",
            Self::Times => "sample times",
            Self::States => "thread states",
            Self::Lines => "source lines",
            Self::Files => "source files",
            Self::Modules => "modules",
            Self::Labels => "labels",
        }
    }

    /// How to come by it, ready to be appended to a sentence.
    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Lines | Self::Files => "; they come from a build with -g, in a format that keeps them",
            Self::Times | Self::States => "; `dwell record` notes them",
            Self::Labels => "; give them when recording, as --label KEY=VALUE",
            Self::Threads | Self::Processes | Self::Modules => "",
        }
    }
}

/// The error for a metric that the profile does not have.
pub(crate) fn metric(profile: &Profile, wanted: &str) -> Error {
    let present = profile.metrics.iter().map(|metric| metric.name.as_str());
    let command = match wanted {
        Metric::WALL | Metric::CPU => "dwell record",
        Metric::PEAK_BYTES | Metric::LEAKED_BYTES | Metric::MAPPED_BYTES => "dwell heap",
        Metric::ALLOC_BYTES | Metric::ALLOC_COUNT | Metric::TEMPORARY_COUNT => "dwell heap",
        Metric::INSTRUCTIONS | Metric::CALLS => "dwell count",
        "i1-misses" | "d1-misses" | "ll-misses" | "branch-misses" | "estimated-cycles" => {
            "dwell count --cache"
        }
        "cycles" | "cache-misses" | "page-faults" | "context-switches" => "dwell record --event",
        _ => return names::no_match("metric", wanted, present),
    };
    Error::OtherMetric { wanted: wanted.to_owned(), present: present.collect::<Vec<_>>().join(", "), command }
}
