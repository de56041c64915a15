//! The filters that all reading commands share. The result is again a profile.

mod hide;

use std::ops::Range;

use dwell_profile::{
    Activity, FunctionId, Id, Metric, MetricId, Profile, Sample, Samples, StackId, StateId, Table, ThreadId,
};

use self::hide::hide;
use crate::{Data, Error, arcs, labels, names};

/// Which samples and frames to keep. Entries of one list are alternatives; an empty list keeps all.
///
/// Names are matched by the rules of [`names::select`].
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Thread ids or names.
    pub threads: Vec<String>,
    /// Process ids or names.
    pub processes: Vec<String>,
    /// Keys and values. A process must have, for each key, one of the values given for it.
    pub labels: Vec<(String, String)>,
    /// `running`, `runnable`, `waiting`, or the system call of a wait.
    pub states: Vec<String>,
    /// Nanoseconds from the start of the run.
    pub from: Option<u64>,
    /// Nanoseconds from the start of the run.
    pub to: Option<u64>,
    /// Keep samples that have such a function on the stack.
    pub focus: Vec<String>,
    /// Drop samples that have such a function on the stack.
    pub ignore: Vec<String>,
    /// Remove these functions from stacks, and give their self cost to their callers.
    pub hide: Vec<String>,
    /// Charge inlined code to the function that it was inlined into.
    pub no_inline: bool,
    /// The name of the metric that the result is for, if the user chose one.
    pub metric: Option<String>,
}

impl Filter {
    /// Applies the filter. If it needs whole stacks, only the metrics that have them are left.
    ///
    /// Only the ids of stacks and metrics change; all others keep their meaning.
    pub fn apply(&self, mut profile: Profile) -> Result<Profile, Error> {
        self.check(&profile)?;
        let hidden = any_function(&profile, &self.hide);
        if let Some(flag) = self.needing_stacks(&profile, &hidden) {
            self.keep_metrics_of_stacks(&mut profile, flag)?;
        }
        let lists = [&self.threads, &self.processes, &self.states, &self.focus, &self.ignore];
        if lists.iter().any(|list| !list.is_empty()) || !self.labels.is_empty() || self.is_ranged() {
            let (threads, stacks) = (self.threads(&profile)?, self.stacks(&profile)?);
            profile.samples = self.select_samples(&profile, &threads, &stacks)?;
            select_calls(&mut profile, &threads)?;
            self.select_memory(&mut profile, threads.contains(&false), stacks);
        }
        if self.no_inline {
            profile.locations.iter_mut().for_each(|location| location.frames.truncate(1));
        }
        if !self.hide.is_empty() {
            hide(&mut profile, &hidden);
        }
        Ok(profile)
    }

    fn is_ranged(&self) -> bool {
        self.from.or(self.to).is_some()
    }

    /// The range of time. It may be empty.
    fn range(&self) -> Range<u64> {
        self.from.unwrap_or(0)..self.to.unwrap_or(u64::MAX)
    }

    fn check(&self, profile: &Profile) -> Result<(), Error> {
        let needs = [
            (!self.threads.is_empty(), Data::Threads, "--thread"),
            (!self.processes.is_empty(), Data::Processes, "--process"),
            (!self.states.is_empty(), Data::States, "--state"),
            (self.from.is_some(), Data::Times, "--from"),
            (self.to.is_some(), Data::Times, "--to"),
        ];
        needs
            .iter()
            .filter(|(used, ..)| *used)
            .try_for_each(|&(_, data, flag)| data.require(profile, flag))?;
        if self.range().is_empty() { Err(Error::EmptyRange) } else { Ok(()) }
    }

    /// The first flag in use that calls alone cannot answer. Code that is only ever inlined can be hidden.
    fn needing_stacks(&self, profile: &Profile, hidden: &Table<FunctionId, bool>) -> Option<&'static str> {
        let has_calls = !profile.arcs.is_empty();
        let hides_calls = || profile.locations.iter().any(|location| hidden[location.frames[0].function]);
        let needs = [
            (!self.focus.is_empty(), "--focus"),
            (!self.ignore.is_empty(), "--ignore"),
            (!self.hide.is_empty() && hides_calls(), "--hide"),
            (has_calls && !self.states.is_empty(), "--state"),
            (has_calls && self.is_ranged(), "a range of time"),
        ];
        needs.into_iter().find_map(|(used, flag)| used.then_some(flag))
    }

    fn keep_metrics_of_stacks(&self, profile: &mut Profile, flag: &'static str) -> Result<(), Error> {
        let kept: Vec<_> = profile.metrics.ids().filter(|&id| arcs::has_stacks(profile, id)).collect();
        let asked = self.metric.as_deref().and_then(|name| profile.metric(name));
        if kept.is_empty() || asked.is_some_and(|asked| !kept.contains(&asked)) {
            return Err(Error::no_stacks(profile, asked.unwrap_or(MetricId::new(0)), flag));
        }
        if kept.len() < profile.metrics.len() {
            let mut samples = Samples::new(kept.len());
            for (index, sample) in profile.samples.iter().enumerate() {
                let values = kept.iter().map(|&id| profile.samples.values(id)[index]);
                if values.clone().any(|value| value > 0) {
                    samples.push(sample, values);
                }
            }
            profile.metrics = kept.iter().map(|&id| profile.metrics[id].clone()).collect();
            profile.samples = samples;
        }
        (profile.arcs, profile.totals, profile.jumps) = Default::default();
        Ok(())
    }

    /// A snapshot does not name threads, so those are told by the stacks from which they allocated.
    fn select_memory(&self, profile: &mut Profile, by_thread: bool, mut stacks: Table<StackId, bool>) {
        if by_thread {
            stacks.fill(false);
            profile.samples.iter().for_each(|sample| stacks[sample.stack] = true);
        }
        profile.memory.retain(|snapshot| self.range().contains(&snapshot.time));
        profile.memory.iter_mut().for_each(|snapshot| snapshot.live.retain(|&(stack, _)| stacks[stack]));
    }

    fn select_samples(
        &self,
        profile: &Profile,
        threads: &Table<ThreadId, bool>,
        stacks: &Table<StackId, bool>,
    ) -> Result<Samples, Error> {
        let (states, Range { start: from, end: to }) = (self.states(profile)?, self.range());
        let lengths = profile.metric(Metric::WALL).map(|wall| profile.samples.values(wall));
        let mut kept = Samples::new(profile.metrics.len());
        for (index, sample) in profile.samples.iter().enumerate() {
            if !(threads[sample.thread] && states[sample.state] && stacks[sample.stack]) {
                continue;
            }
            // A sample that lies across an end of the range counts for the part inside.
            let length = lengths.map_or(1, |lengths| lengths[index].max(1));
            let start = sample.time.max(from);
            let inside = sample.time.saturating_add(length).min(to).saturating_sub(start);
            if inside == length {
                kept.push(sample, profile.samples.row(index));
            } else if inside > 0 {
                let part = |whole: u64| (u128::from(whole) * u128::from(inside) / u128::from(length)) as u64;
                let observations = (part(sample.observations.into()) as u32).max(sample.observations.min(1));
                kept.push(
                    Sample { time: start, observations, ..sample },
                    profile.samples.row(index).map(part),
                );
            }
        }
        Ok(kept)
    }

    fn threads(&self, profile: &Profile) -> Result<Table<ThreadId, bool>, Error> {
        let tasks: Vec<_> = profile.threads.iter().map(|thread| (thread.tid, thread.name.as_str())).collect();
        let threads = by_id_or_name("thread", &self.threads, &tasks)?;
        let tasks: Vec<_> =
            profile.processes.iter().map(|process| (process.pid, process.name.as_str())).collect();
        let processes = by_id_or_name("process", &self.processes, &tasks)?;
        let labelled = labels::select(profile, &self.labels)?;
        let both = profile.threads.iter().map(|thread| thread.process).zip(threads);
        Ok(both.map(|(process, wanted)| wanted && processes[process.index()] && labelled[process]).collect())
    }

    fn states(&self, profile: &Profile) -> Result<Table<StateId, bool>, Error> {
        let activities = [Activity::Running, Activity::Runnable, Activity::Waiting].map(Activity::name);
        let known =
            activities.into_iter().chain(profile.states.iter().filter_map(|state| state.call.as_deref()));
        if let Some(unknown) = self.states.iter().find(|wanted| !known.clone().any(|name| name == *wanted)) {
            return Err(names::no_match("state", unknown, known));
        }
        Ok(profile.states.map(|state| {
            let named =
                |wanted: &String| wanted == state.activity.name() || state.call.as_ref() == Some(wanted);
            self.states.is_empty() || self.states.iter().any(named)
        }))
    }

    fn stacks(&self, profile: &Profile) -> Result<Table<StackId, bool>, Error> {
        if let Some(absent) = self.focus.iter().find(|name| !names::functions(profile, name).contains(&true))
        {
            return Err(names::no_match("function", absent, names::function_names(profile)));
        }
        let holding = |patterns| stacks_holding(profile, &any_function(profile, patterns));
        let (focused, ignored) = (holding(&self.focus), holding(&self.ignore));
        Ok(profile.stacks.ids().map(|id| (self.focus.is_empty() || focused[id]) && !ignored[id]).collect())
    }
}

fn select_calls(profile: &mut Profile, threads: &Table<ThreadId, bool>) -> Result<(), Error> {
    if threads.contains(&false) && profile.arcs.iter().any(|arc| arc.thread.is_none()) {
        return Err(Error::SharedCalls);
    }
    let is_kept = |thread: Option<ThreadId>| thread.is_none_or(|thread| threads[thread]);
    profile.arcs.retain(|arc| is_kept(arc.thread));
    profile.totals.retain(|total| is_kept(total.thread));
    profile.jumps.retain(|jump| is_kept(jump.thread));
    Ok(())
}

fn by_id_or_name(kind: &'static str, patterns: &[String], tasks: &[(u32, &str)]) -> Result<Vec<bool>, Error> {
    let task_names = tasks.iter().map(|&(_, name)| name);
    let mut kept = vec![patterns.is_empty(); tasks.len()];
    for pattern in patterns {
        let mut selected: Vec<_> = tasks.iter().map(|&(id, _)| pattern.parse() == Ok(id)).collect();
        if !selected.contains(&true) {
            selected = names::select(pattern, task_names.clone());
        }
        if !selected.contains(&true) {
            return Err(names::no_match(kind, pattern, task_names));
        }
        kept.iter_mut().zip(selected).for_each(|(kept, selected)| *kept |= selected);
    }
    Ok(kept)
}

fn any_function(profile: &Profile, patterns: &[String]) -> Table<FunctionId, bool> {
    let selections: Vec<_> = patterns.iter().map(|pattern| names::functions(profile, pattern)).collect();
    profile.functions.ids().map(|id| selections.iter().any(|selected| selected[id])).collect()
}

/// Which stacks have one of these functions anywhere on them.
pub(crate) fn stacks_holding(profile: &Profile, functions: &Table<FunctionId, bool>) -> Table<StackId, bool> {
    let locations =
        profile.locations.map(|location| location.frames.iter().any(|frame| functions[frame.function]));
    let mut holding = Table::default();
    for node in profile.stacks.iter() {
        holding.push(locations[node.location] || node.parent.is_some_and(|parent| holding[parent]));
    }
    holding
}
