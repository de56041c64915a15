//! The filters that all reading commands share. The result is again a profile.

use dwell_profile::{
    Activity, Frame, Function, FunctionId, Id, Location, Metric, Profile, Sample, Samples, StackId,
    StackTree, StateId, Table, ThreadId, marker,
};

use crate::{Error, names};

/// Which samples and frames to keep. Entries of one list are alternatives; an empty list keeps all.
///
/// Names are matched by the rules of [`names::select`].
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Thread ids or names.
    pub threads: Vec<String>,
    /// Process ids or names.
    pub processes: Vec<String>,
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
}

impl Filter {
    /// Applies the filter. Only stack ids change; all other ids keep their meaning.
    pub fn apply(&self, mut profile: Profile) -> Result<Profile, Error> {
        let lists = [&self.threads, &self.processes, &self.states, &self.focus, &self.ignore];
        if lists.iter().any(|list| !list.is_empty()) || self.from.or(self.to).is_some() {
            profile.samples = self.select_samples(&profile)?;
        }
        if self.no_inline {
            profile.locations.iter_mut().for_each(|location| location.frames.truncate(1));
        }
        if !self.hide.is_empty() {
            let hidden = any_function(&profile, &self.hide);
            hide(&mut profile, &hidden);
        }
        Ok(profile)
    }

    fn select_samples(&self, profile: &Profile) -> Result<Samples, Error> {
        let (threads, states, stacks) =
            (self.threads(profile)?, self.states(profile)?, self.stacks(profile)?);
        if self.from.or(self.to).is_some() && !profile.run.timed {
            return Err(Error::Untimed);
        }
        let (from, to) = (self.from.unwrap_or(0), self.to.unwrap_or(u64::MAX));
        if from >= to {
            return Err(Error::EmptyRange);
        }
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
        let both = profile.threads.iter().zip(threads);
        Ok(both.map(|(thread, wanted)| wanted && processes[thread.process.index()]).collect())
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

fn hide(profile: &mut Profile, hidden: &Table<FunctionId, bool>) {
    let visible =
        profile.locations.map(|location| location.frames.iter().any(|frame| !hidden[frame.function]));
    for (location, _) in profile.locations.iter_mut().zip(visible.iter()).filter(|(_, visible)| **visible) {
        location.frames.retain(|frame| !hidden[frame.function]);
    }
    let function =
        profile.functions.push(Function { name: marker::HIDDEN.to_owned(), ..Function::default() });
    let frames = vec![Frame { function, file: None, line: 0 }];
    let nothing_left = profile.locations.push(Location { module: None, address: 0, frames });

    let (mut tree, old) = (StackTree::default(), std::mem::take(&mut profile.stacks));
    let mut child = |parent, location| tree.child(parent, location, |node| _ = profile.stacks.push(node));
    let mut moved = Table::<StackId, Option<StackId>>::default();
    for node in old.iter() {
        let parent = node.parent.and_then(|parent| moved[parent]);
        moved.push(if visible[node.location] { Some(child(parent, node.location)) } else { parent });
    }
    let holders = profile.memory.iter_mut().flat_map(|snapshot| &mut snapshot.live).map(|(stack, _)| stack);
    for stack in profile.samples.stacks_mut().iter_mut().chain(holders) {
        *stack = moved[*stack].unwrap_or_else(|| child(None, nothing_left));
    }
}
