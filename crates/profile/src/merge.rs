//! Joins profiles of several runs or hosts into one.
//!
//! Code is shared and costs are kept apart. A module is known by its build-id, so one binary at two paths
//! is one module, and two builds at one path are two. Every process stays itself, under its labels and
//! the name of its host. On the time axis each run follows the one before.

mod code;
mod costs;

use rustc_hash::FxHashMap;

pub use self::code::{CodeIds, SharedCode};
use self::costs::{Costs, Translation};
use crate::{
    Builder, Invalid, Metric, MetricId, Note, Process, ProcessId, Profile, Run, Table, Thread, ThreadId,
};

/// Why a profile cannot join those before it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    /// They measure different things.
    #[error("it measures {0}, and the profiles before it measure {1}")]
    NoCommonMetric(String, String),
    /// One name stands for two units.
    #[error("its metric {0} is in {1}, and in {2} in the profiles before it")]
    Units(String, String, String),
    /// Inclusive costs would come from calls for one, and from stacks for the other.
    #[error("a profile of whole stacks cannot join one of callers and callees, such as callgrind's")]
    Shapes,
    /// A sum is too large.
    #[error("the sum of its costs and those before it does not fit in 64 bits")]
    Overflow,
    /// There was nothing to merge.
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

/// A merged profile under construction. After an error it is of no further use.
#[derive(Default)]
pub struct Merger {
    builder: Builder,
    code: SharedCode,
    costs: Costs,
    /// How many profiles were added, and how many of them had each metric.
    inputs: usize,
    coverage: Table<MetricId, usize>,
    /// Whether the profiles have arcs rather than stacks, once one has shown either.
    has_arcs: Option<bool>,
    /// Some profile had arcs and no measured inclusive costs.
    lacks_totals: bool,
    /// Processes and threads without a pid stand for no real ones, so equal ones are one.
    nameless_processes: FxHashMap<(String, Vec<(String, String)>), ProcessId>,
    nameless_threads: FxHashMap<(ProcessId, u32, String), ThreadId>,
    /// Each remark on a whole profile, with the first that made it and the number of others.
    remarks: Vec<(String, String, usize)>,
}

impl Merger {
    /// Adds a valid profile. Notes call it `name`.
    pub fn add(&mut self, name: &str, profile: &Profile) -> Result<(), MergeError> {
        self.check_shape(profile)?;
        let metrics = self.add_metrics(profile)?;
        let code = self.code.add(profile, &mut self.builder);
        let translation = Translation {
            metrics,
            code,
            threads: self.add_threads(profile),
            states: profile.states.map(|state| self.builder.state(state.clone())),
            start: self.builder.profile.run.duration,
        };
        self.costs.add(profile, &translation, &mut self.builder.profile).ok_or(MergeError::Overflow)?;
        self.add_run(profile).ok_or(MergeError::Overflow)?;
        for note in profile.notes.iter().filter(|note| note.about.is_none()) {
            match self.remarks.iter_mut().find(|(text, ..)| *text == note.text) {
                Some((_, _, others)) => *others += 1,
                None => self.remarks.push((note.text.clone(), name.to_owned(), 0)),
            }
        }
        self.inputs += 1;
        Ok(())
    }

    /// The merged profile.
    pub fn finish(self) -> Result<Profile, MergeError> {
        let mut profile = self.builder.profile;
        let mut notes = self.code.remarks(&profile);
        for (metric, &count) in profile.metrics.iter().zip(self.coverage.iter()) {
            if count < self.inputs {
                notes.push(format!(
                    "Only {count} of {} merged profiles measure {}.",
                    self.inputs, metric.name
                ));
            }
        }
        if self.lacks_totals && !std::mem::take(&mut profile.totals).is_empty() {
            notes.push("Not all merged profiles measure inclusive costs, so these come from calls.".into());
        }
        notes.extend(self.remarks.into_iter().map(|(text, first, others)| match others {
            0 => format!("{first}: {text}"),
            _ => format!("{first} and {others} more: {text}"),
        }));
        profile.notes.extend(notes.into_iter().map(|text| Note { about: None, text }));
        profile.validate()?;
        Ok(profile)
    }

    fn check_shape(&mut self, profile: &Profile) -> Result<(), MergeError> {
        let has_arcs = !profile.arcs.is_empty();
        self.lacks_totals |= has_arcs && profile.totals.is_empty();
        let tells = has_arcs || profile.stacks.iter().any(|node| node.parent.is_some());
        if tells && *self.has_arcs.get_or_insert(has_arcs) != has_arcs {
            return Err(MergeError::Shapes);
        }
        Ok(())
    }

    /// For each merged metric, the profile's own id of it.
    fn add_metrics(&mut self, profile: &Profile) -> Result<Table<MetricId, Option<MetricId>>, MergeError> {
        let merged = &mut self.builder.profile;
        if self.inputs > 0 && profile.metrics.iter().all(|metric| merged.metric(&metric.name).is_none()) {
            return Err(MergeError::NoCommonMetric(names(&profile.metrics), names(&merged.metrics)));
        }
        for metric in profile.metrics.iter() {
            let id = merged.metric(&metric.name).unwrap_or_else(|| {
                self.coverage.push(0);
                costs::add_metric(merged, metric.clone())
            });
            let known = &mut merged.metrics[id];
            if known.unit != metric.unit {
                let (new, old) = (metric.unit.name().to_owned(), known.unit.name().to_owned());
                return Err(MergeError::Units(metric.name.clone(), new, old));
            }
            known.exact &= metric.exact;
            self.coverage[id] += 1;
        }
        Ok(merged.metrics.map(|metric| profile.metric(&metric.name)))
    }

    fn add_threads(&mut self, profile: &Profile) -> Table<ThreadId, ThreadId> {
        let merged = &mut self.builder.profile;
        let add_process = |id| {
            let process = Process { labels: profile.labels_with_host(id), ..profile.processes[id].clone() };
            if process.pid != 0 {
                return merged.processes.push(process);
            }
            let key = (process.name.clone(), process.labels.clone());
            *self.nameless_processes.entry(key).or_insert_with(|| merged.processes.push(process))
        };
        let processes: Table<ProcessId, _> = profile.processes.ids().map(add_process).collect();
        profile.threads.map(|thread| {
            let thread = Thread { process: processes[thread.process], ..thread.clone() };
            if merged.processes[thread.process].pid != 0 {
                return merged.threads.push(thread);
            }
            let key = (thread.process, thread.tid, thread.name.clone());
            *self.nameless_threads.entry(key).or_insert_with(|| merged.threads.push(thread))
        })
    }

    /// Keeps the facts on which all runs agree.
    fn add_run(&mut self, profile: &Profile) -> Option<()> {
        fn keep_if_equal<T: PartialEq + Default>(known: &mut T, new: &T) {
            if known != new {
                *known = T::default();
            }
        }
        let (merged, run) = (&mut self.builder.profile.run, &profile.run);
        // A recording that was paused lasts longer than its duration.
        let times = profile.samples.times.iter().chain(profile.memory.iter().map(|snapshot| &snapshot.time));
        let span = times.fold(run.duration, |span, &time| span.max(time));
        if self.inputs == 0 {
            *merged = Run { duration: span, ..run.clone() };
            return Some(());
        }
        keep_if_equal(&mut merged.command, &run.command);
        keep_if_equal(&mut merged.host, &run.host);
        keep_if_equal(&mut merged.sampler, &run.sampler);
        keep_if_equal(&mut merged.frequency, &run.frequency);
        keep_if_equal(&mut merged.exit, &run.exit);
        // The joined axis is no stretch of real time.
        merged.started = 0;
        merged.timed &= run.timed;
        merged.duration = merged.duration.checked_add(span)?;
        merged.lost = merged.lost.saturating_add(run.lost);
        Some(())
    }
}

impl Profile {
    /// A process's labels, with `host` among them if the profile knows its machine.
    pub fn labels_with_host(&self, process: ProcessId) -> Vec<(String, String)> {
        const HOST: &str = "host";
        let mut labels = self.processes[process].labels.clone();
        if !self.run.host.is_empty() && labels.iter().all(|(key, _)| key != HOST) {
            labels.push((HOST.to_owned(), self.run.host.clone()));
        }
        labels
    }
}

impl Process {
    /// Adds labels, which replace those with the same key.
    pub fn set_labels(&mut self, labels: &[(String, String)]) {
        for label in labels {
            self.labels.retain(|(key, _)| *key != label.0);
            self.labels.push(label.clone());
        }
    }
}

fn names(metrics: &[Metric]) -> String {
    metrics.iter().map(|metric| &*metric.name).collect::<Vec<_>>().join(", ")
}
