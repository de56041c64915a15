//! The few lines that answer "where did the time go?" right after a recording.
//!
//! Paths are read from the inside out, so that the frames which all stacks share never fill the screen.
//! Waits are ranked by the longest time that one thread spent in them, so that a pool of idle threads
//! counts no more than one.

mod counted;

use std::cmp::Reverse;

use dwell_profile::{Activity, FunctionId, Metric, Module, Profile, Run, StackId, StateId, ThreadId, marker};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Gap, Measure, Share, Weight};

const HOT_PATHS: usize = 6;
const WAITS: usize = 4;
/// No line has room for more callers than this.
const PATH_FRAMES: usize = 8;
/// A function gets a line for each caller if those with this share of all CPU time cover most of its own.
const MAJOR_SHARE: f64 = 0.1;
const SPLIT_COVERS: f64 = 0.9;
/// A path or wait with less than this part of the run is left out.
const NOTABLE_SHARE: f64 = 0.01;
/// This many threads that do nothing but wait in one place are an idle pool.
const POOL_THREADS: usize = 3;
/// A thread that spends this part of its life in one wait does nothing else.
const IDLE_SHARE: f64 = 0.9;
/// Such a thread's wait ranks as if it were this many times shorter. It may still be a thread that is stuck.
const IDLE_DISCOUNT: u64 = 12;

/// Modules that only relay a wait which the program asked for.
const RUNTIME_MODULES: [&str; 6] = ["libc.so", "libc-", "libpthread", "ld-", "libstdc++", "libc++"];
/// The same for language libraries that are linked into the program.
const RUNTIME_SCOPES: [&str; 10] =
    ["runtime.", "java.", "jdk.", "sun.", "std::", "core::", "alloc::", "<std::", "<core::", "__gthread"];
/// Markers that stand between real frames.
const SEAMS: [&str; 2] = [marker::STITCHED, marker::GUESSED];
/// Frames that only start a program or thread.
const STARTERS: [&str; 9] = [
    "StubRoutines",
    "runtime.main",
    "_start",
    "__libc_start",
    "start_thread",
    "clone",
    "__clone",
    "std::rt::lang_start",
    "std::sys::backtrace::",
];

/// A function that uses CPU time itself, and how it is mostly reached.
#[derive(Clone, Debug, PartialEq)]
pub struct HotPath {
    /// Its share of all CPU time, with the kernel's work on its behalf.
    pub share: Share,
    /// How often it was called, in a counted profile. Its share is then one of all instructions.
    pub calls: Option<u64>,
    /// The function, then the callers that account for at least half of that time.
    pub path: Vec<String>,
}

/// A place where threads wait.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    /// The most nanoseconds that one thread waited there.
    pub longest: u64,
    /// How many threads waited there.
    pub threads: usize,
    /// The system call.
    pub call: Option<String>,
    /// The program's function that waits, then its main callers.
    pub path: Vec<String>,
}

/// The answer that follows a recording.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// What was run.
    pub run: Run,
    /// Nanoseconds on a CPU, over all threads.
    pub cpu: u64,
    /// Nanoseconds spent ready and without a CPU, over all threads.
    pub runnable: u64,
    /// How many samples found a thread running.
    pub cpu_samples: u64,
    /// In a counted profile, which has no times, each exact metric with its total.
    pub counts: Vec<(Metric, u64)>,
    /// How many threads were seen.
    pub threads: usize,
    /// How many processes were seen.
    pub processes: usize,
    /// Where the CPU time went, most first.
    pub hot: Vec<HotPath>,
    /// Where threads waited, longest first, and those of threads that did nothing else last.
    pub waits: Vec<Wait>,
    /// How many threads sat idle in pools.
    pub idle_threads: usize,
    /// What is missing, and why.
    pub gaps: Vec<Gap>,
}

impl Summary {
    /// Summarizes a profile that has the `wall` and `cpu` metrics, or else `instructions`.
    pub fn new(profile: &Profile) -> Option<Self> {
        Self::of_times(profile).or_else(|| counted::summarize(profile))
    }

    fn of_times(profile: &Profile) -> Option<Self> {
        let (wall, cpu) =
            (profile.metric(Metric::WALL)?, Measure::new(profile, profile.metric(Metric::CPU)?));
        let (waits, idle) = waits(&Measure::new(profile, wall));
        let active = Measure::of_samples(profile, wall, |sample| !idle.contains(&sample.thread));
        let runnable = active
            .samples()
            .filter(|(sample, _)| profile.states[sample.state].activity == Activity::Runnable);
        Some(Self {
            cpu: cpu.total.value,
            runnable: runnable.map(|(_, weight)| weight.value).sum(),
            cpu_samples: cpu.total.observations,
            hot: hot_paths(&cpu),
            waits,
            idle_threads: idle.len(),
            gaps: active.gaps(),
            ..Self::of_run(profile)
        })
    }

    fn of_run(profile: &Profile) -> Self {
        Self {
            run: profile.run.clone(),
            threads: profile.threads.iter().map(|thread| thread.tid).collect::<FxHashSet<_>>().len(),
            processes: profile.processes.iter().map(|process| process.pid).collect::<FxHashSet<_>>().len(),
            ..Self::default()
        }
    }
}

/// The innermost functions of a stack, from the first that `skip` lets through.
///
/// Recursion counts once. Above a managed language's method, the runtime's own frames are left out.
fn inner_functions(profile: &Profile, stack: StackId, skip: impl Fn(FunctionId) -> bool) -> Vec<FunctionId> {
    // The bound keeps a very deep recursion from being walked to its end for every stack.
    let functions = || {
        profile
            .frames_of(stack)
            .map(|frame| frame.function)
            .take(64 * PATH_FRAMES)
            .filter(|&id| !SEAMS.contains(&&*profile.functions[id].name))
    };
    let skipped = functions().position(|id| !skip(id));
    let mut path = Vec::new();
    for id in functions().skip(skipped.unwrap_or(0)) {
        if path.len() == PATH_FRAMES || (!path.is_empty() && is_starter(profile, id)) {
            break;
        }
        let in_runtime =
            path.first().is_some_and(|&first| is_managed(profile, first)) && !is_managed(profile, id);
        if !in_runtime && !path.contains(&id) {
            path.push(id);
        }
    }
    path
}

fn is_starter(profile: &Profile, id: FunctionId) -> bool {
    STARTERS.iter().any(|name| profile.functions[id].name.starts_with(name))
}

fn is_managed(profile: &Profile, id: FunctionId) -> bool {
    profile.functions[id].module.is_some_and(|module| profile.modules[module].is_managed())
}

/// Stacks as their innermost functions, which all start alike.
type Paths = Vec<(Vec<FunctionId>, Weight)>;

fn weight_of(paths: &Paths) -> Weight {
    paths.iter().map(|&(_, weight)| weight).sum()
}

/// Groups paths by their function at `depth`, heaviest first.
fn branches(paths: Paths, depth: usize) -> Vec<Paths> {
    let mut groups = FxHashMap::<FunctionId, Paths>::default();
    for entry in paths.into_iter().filter(|(path, _)| path.len() > depth) {
        groups.entry(entry.0[depth]).or_default().push(entry);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_cached_key(|group| (Reverse(weight_of(group).value), group[0].0[depth]));
    groups
}

/// The longest prefix that holds at least half of the weight.
fn main_path(profile: &Profile, mut paths: Paths) -> Vec<String> {
    let (half, mut names) = (weight_of(&paths).value / 2, Vec::new());
    while let Some(heaviest) =
        branches(paths, names.len()).into_iter().next().filter(|it| weight_of(it).value >= half)
    {
        names.push(profile.functions[heaviest[0].0[names.len()]].name.clone());
        paths = heaviest;
    }
    names
}

/// Splits a function's paths where they divide among a few callers that each weigh at least `major`.
fn split(paths: Paths, depth: usize, major: u64) -> Vec<Paths> {
    let mut parts = branches(paths.clone(), depth);
    parts.retain(|part| weight_of(part).value >= major.max(1));
    let covered: u64 = parts.iter().map(|part| weight_of(part).value).sum();
    if (covered as f64) < SPLIT_COVERS * weight_of(&paths).value as f64 {
        return vec![paths];
    }
    let parts: Vec<_> = parts.into_iter().flat_map(|part| split(part, depth + 1, major)).collect();
    if parts.len() > 1 { parts } else { vec![paths] }
}

fn hot_paths(cpu: &Measure) -> Vec<HotPath> {
    let profile = cpu.profile;
    let in_kernel = |id: FunctionId| {
        profile.functions[id].module.is_some_and(|module| profile.modules[module].is_kernel())
    };
    let any_managed = profile.modules.iter().any(Module::is_managed);
    let path =
        |(stack, &weight): (StackId, &Weight)| {
            // An interpreter's work belongs to the method that it runs.
            let managed =
                any_managed && profile.frames_of(stack).any(|frame| is_managed(profile, frame.function));
            (
                inner_functions(profile, stack, |id| {
                    if managed { !is_managed(profile, id) } else { in_kernel(id) }
                }),
                weight,
            )
        };
    let leaves = branches(cpu.own.entries().filter(|(_, weight)| weight.value > 0).map(path).collect(), 0);
    let major = (cpu.total.value as f64 * MAJOR_SHARE) as u64;
    let mut groups: Vec<_> =
        leaves.into_iter().take(HOT_PATHS).flat_map(|leaf| split(leaf, 1, major)).collect();
    groups.sort_by_cached_key(|group| Reverse(weight_of(group).value));
    let hot_path = |group: Paths| HotPath {
        share: cpu.share(weight_of(&group)),
        calls: None,
        path: main_path(profile, group),
    };
    groups.into_iter().take(HOT_PATHS).map(hot_path).filter(|hot| hot.share.share >= NOTABLE_SHARE).collect()
}

/// The waits in one system call under one function of the program and one caller.
#[derive(Default)]
struct Site {
    by_thread: FxHashMap<ThreadId, u64>,
    paths: Paths,
}

/// Where threads waited, as in [`Summary::waits`].
pub fn longest_waits(wall: &Measure) -> Vec<Wait> {
    waits(wall).0
}

/// The longest waits, and the threads of idle pools.
fn waits(wall: &Measure) -> (Vec<Wait>, FxHashSet<ThreadId>) {
    let profile = wall.profile;
    let relays = |id: FunctionId| {
        let (name, module) = (&profile.functions[id].name, profile.module_name(id));
        RUNTIME_MODULES.iter().any(|prefix| module.starts_with(prefix))
            || RUNTIME_SCOPES.iter().any(|prefix| name.starts_with(prefix))
    };
    let path_of = |stack| {
        let managed = profile.frames_of(stack).take(64).any(|frame| is_managed(profile, frame.function));
        let own = inner_functions(profile, stack, |id| relays(id) || (managed && !is_managed(profile, id)));
        if own.first().is_some_and(|&id| is_starter(profile, id)) {
            inner_functions(profile, stack, |_| false)
        } else {
            own
        }
    };
    let mut lives = profile.threads.map(|_| 0);
    let mut sites = FxHashMap::<([Option<FunctionId>; 2], StateId), Site>::default();
    for (sample, weight) in wall.samples() {
        lives[sample.thread] += weight.value;
        if profile.states[sample.state].activity == Activity::Waiting {
            let path = path_of(sample.stack);
            let site = sites.entry(([0, 1].map(|depth| path.get(depth).copied()), sample.state)).or_default();
            *site.by_thread.entry(sample.thread).or_default() += weight.value;
            site.paths.push((path, weight));
        }
    }
    let (mut ranked, mut idle) = (Vec::new(), FxHashSet::default());
    for ((_, state), Site { by_thread, paths }) in sites {
        let sits = |thread: ThreadId| by_thread[&thread] as f64 >= IDLE_SHARE * lives[thread] as f64;
        let sitting: Vec<_> = by_thread.keys().copied().filter(|&thread| sits(thread)).collect();
        if sitting.len() >= POOL_THREADS {
            idle.extend(sitting);
        }
        let interest =
            |(&thread, &time): (&ThreadId, &u64)| if sits(thread) { time / IDLE_DISCOUNT } else { time };
        let (longest, call) =
            (by_thread.values().copied().max().unwrap_or(0), profile.states[state].call.clone());
        if longest as f64 > NOTABLE_SHARE * profile.run.duration as f64 {
            let wait = Wait { longest, threads: by_thread.len(), call, path: main_path(profile, paths) };
            ranked.push((by_thread.iter().map(interest).max(), wait));
        }
    }
    ranked.sort_by(|a, b| b.0.cmp(&a.0).then_with(|| a.1.path.cmp(&b.1.path)));
    (ranked.into_iter().take(WAITS).map(|(_, wait)| wait).collect(), idle)
}
