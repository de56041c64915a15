//! Memory over time, allocations by size, and the few lines that answer "who holds the memory?".
//!
//! Memory is charged to a *site*: the innermost function that is neither part of a standard library nor a
//! wrapper such as `xmalloc`. Otherwise one wrapper would hold all the memory of most programs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dwell_profile::{
    FunctionId, LocationId, MemorySnapshot, Metric, Profile, Run, SizeClass, StackId, Table,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::names::without_parameters;
use crate::{Gap, Measure, Share, Weight};

const LIBRARY_MODULES: [&str; 5] = ["libc.so", "libc-", "ld-", "libstdc++", "libc++"];
const LIBRARY_SCOPES: [&str; 6] =
    ["std::", "core::", "alloc::", "hashbrown::", "__gnu_cxx::", "operator new"];
const WRAPPER_PARTS: [&str; 5] = ["malloc", "calloc", "realloc", "strdup", "_alloc"];
/// No line has room for more callers than this.
const PATH_FRAMES: usize = 6;

/// The function that is charged for a stack's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The function.
    pub function: FunctionId,
    /// The place on the stack that has it.
    pub location: LocationId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A bracketed name, which any real function replaces.
    Marker,
    Library,
    Wrapper,
    /// It says less than a wrapper that it calls.
    Main,
    Other,
}

/// The site of every stack.
#[derive(Default)]
pub struct Sites {
    roles: Table<FunctionId, Role>,
    sites: Table<StackId, Site>,
}

impl Sites {
    /// Finds them.
    pub fn new(profile: &Profile) -> Self {
        let mut sites = Self::default();
        sites.catch_up(profile);
        sites
    }

    /// Takes in the stacks that a growing profile has gained.
    pub fn catch_up(&mut self, profile: &Profile) {
        self.roles.extend(profile.functions.ids().skip(self.roles.len()).map(|id| role(profile, id)));
        for node in profile.stacks.iter().skip(self.sites.len()) {
            let (frames, location) = (&profile.locations[node.location].frames, node.location);
            let inner = frames.iter().map(|frame| Site { function: frame.function, location });
            let site = node.parent.map(|parent| self.sites[parent]).into_iter().chain(inner).reduce(
                |outer, inner| match (self.roles[outer.function], self.roles[inner.function]) {
                    (Role::Marker | Role::Library, _)
                    | (Role::Main, Role::Wrapper)
                    | (_, Role::Main | Role::Other) => inner,
                    _ => outer,
                },
            );
            self.sites.push(site.expect("a location has a frame"));
        }
    }

    /// The site of one stack.
    pub fn of(&self, stack: StackId) -> Site {
        self.sites[stack]
    }

    /// Who held the memory at one moment, largest first.
    pub fn holders(&self, live: &[(StackId, u64)]) -> Vec<(FunctionId, u64)> {
        let mut sums = FxHashMap::<FunctionId, u64>::default();
        for &(stack, bytes) in live {
            let sum = sums.entry(self.of(stack).function).or_default();
            *sum = sum.saturating_add(bytes);
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_unstable_by_key(|&(function, bytes)| (Reverse(bytes), function));
        sums
    }
}

fn role(profile: &Profile, id: FunctionId) -> Role {
    let (name, module) = (without_parameters(&profile.functions[id].name), profile.module_name(id));
    let own_name = name.rsplit("::").next().unwrap_or(name).to_ascii_lowercase();
    if name.starts_with('[') {
        Role::Marker
    } else if LIBRARY_MODULES.iter().any(|prefix| module.starts_with(prefix))
        || LIBRARY_SCOPES.iter().any(|scope| name.trim_start_matches('<').starts_with(scope))
    {
        Role::Library
    } else if WRAPPER_PARTS.iter().any(|part| own_name.contains(part)) {
        Role::Wrapper
    } else if own_name == "main" {
        Role::Main
    } else {
        Role::Other
    }
}

/// Memory at one moment of a [`Series`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    /// The index of its snapshot in [`Profile::memory`].
    pub snapshot: usize,
    /// Nanoseconds from the start of the run.
    pub time: u64,
    /// The resident size in bytes.
    pub resident: u64,
    /// The bytes that the program had mapped anonymously.
    pub mapped: u64,
    /// The live bytes of each of the series' sites, and last of all other sites together.
    pub layers: Vec<u64>,
}

impl Point {
    /// All live bytes.
    pub fn heap(&self) -> u64 {
        self.layers.iter().fold(0, |sum, &bytes| sum.saturating_add(bytes))
    }
}

/// Memory over time, stacked by the top sites.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Series {
    /// The sites that held the most at any one moment, largest first.
    pub sites: Vec<FunctionId>,
    /// The moments, in order of time.
    pub points: Vec<Point>,
}

impl Series {
    /// The series with at most `top` sites. It has no points unless the profile is of a heap.
    pub fn new(profile: &Profile, sites: &Sites, top: usize) -> Self {
        let holders: Vec<_> = profile.memory.iter().map(|snapshot| sites.holders(&snapshot.live)).collect();
        let mut leaders: Vec<_> = holders.iter().flat_map(|holders| holders.iter().take(top)).collect();
        leaders.sort_by_key(|&&(function, bytes)| (Reverse(bytes), function));
        let mut seen = FxHashSet::default();
        let sites: Vec<_> = leaders
            .into_iter()
            .map(|&(function, _)| function)
            .filter(|&it| seen.insert(it))
            .take(top)
            .collect();
        let point =
            |(snapshot, (&MemorySnapshot { time, resident, mapped, .. }, holders)): (usize, (_, &Vec<_>))| {
                let mut layers = vec![0u64; sites.len() + 1];
                for &(function, bytes) in holders {
                    let layer =
                        &mut layers[sites.iter().position(|&it| it == function).unwrap_or(sites.len())];
                    *layer = layer.saturating_add(bytes);
                }
                Point { snapshot, time, resident, mapped, layers }
            };
        let mut points: Vec<_> = profile.memory.iter().zip(&holders).enumerate().map(point).collect();
        points.sort_by_key(|point| point.time);
        Self { sites, points }
    }

    /// The first moment at which the heap was largest.
    pub fn peak(&self) -> Option<&Point> {
        self.points.iter().rev().max_by_key(|point| point.heap())
    }
}

/// Allocations by size, with one entry for each bound, smallest first.
pub fn histogram(profile: &Profile) -> Vec<SizeClass> {
    let mut classes = BTreeMap::new();
    for &SizeClass { bound, count, bytes } in &profile.sizes {
        let class = classes.entry(bound).or_insert(SizeClass { bound, count: 0, bytes: 0 });
        (class.count, class.bytes) = (class.count.saturating_add(count), class.bytes.saturating_add(bytes));
    }
    classes.into_values().collect()
}

/// One site's part in a metric.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    /// The site.
    pub function: FunctionId,
    /// Its bytes or count.
    pub value: u64,
    /// Its share of the metric.
    pub share: Share,
    /// Its name, then those of the callers on its heaviest stack, as far as they lead to half of its part.
    pub path: Vec<String>,
}

/// One metric's total, and its top sites.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranking {
    /// The total.
    pub total: u64,
    /// Half the width of the total's 95% interval, as a part of it, if it is estimated.
    pub margin: Option<f64>,
    /// The sites, largest first.
    pub holders: Vec<Holder>,
}

impl Ranking {
    const SITES: usize = 5;

    fn new(profile: &Profile, sites: &Sites, metric: &str) -> Option<Self> {
        let measure = Measure::new(profile, profile.metric(metric)?);
        let own = measure.own.entries().filter(|(_, weight)| weight.value > 0);
        let stacks: Vec<_> = own.map(|(stack, weight)| (stack, weight.value)).collect();
        let holder = |(function, value)| {
            let stacks: Vec<_> =
                stacks.iter().copied().filter(|&(stack, _)| sites.of(stack).function == function).collect();
            let weight: Weight = stacks.iter().map(|&(stack, _)| measure.own[stack]).sum();
            Holder {
                function,
                value,
                share: measure.share(weight),
                path: main_path(profile, sites, function, &stacks),
            }
        };
        let Weight { value: total, squares, .. } = measure.total;
        let margin = (!measure.metric().exact && total > 0).then(|| 1.96 * squares.sqrt() / total as f64);
        Some(Self {
            total,
            margin,
            holders: sites.holders(&stacks).into_iter().take(Self::SITES).map(holder).collect(),
        })
    }
}

/// A site, and its callers for as long as one of them leads to half of its memory.
fn main_path(profile: &Profile, sites: &Sites, site: FunctionId, stacks: &[(StackId, u64)]) -> Vec<String> {
    let path_of = |stack| {
        // The bound keeps a very deep recursion from being walked to its end for every stack.
        let functions = profile.frames_of(stack).map(|frame| frame.function).take(64 * PATH_FRAMES);
        let mut path = vec![site];
        for id in functions.skip_while(|&id| id != site).filter(|&id| sites.roles[id] != Role::Library) {
            if path.len() == PATH_FRAMES || path.last().is_some_and(|&last| sites.roles[last] == Role::Main) {
                break;
            }
            path.extend(Some(id).filter(|id| !path.contains(id)));
        }
        path
    };
    let mut paths: Vec<_> = stacks.iter().map(|&(stack, value)| (path_of(stack), value)).collect();
    let (half, mut names) = (stacks.iter().map(|(_, value)| value).sum::<u64>().div_ceil(2), Vec::new());
    loop {
        let mut sums = BTreeMap::<FunctionId, u64>::new();
        for (path, value) in &paths {
            path.get(names.len()).into_iter().for_each(|&id| *sums.entry(id).or_default() += value);
        }
        let Some((next, _)) = sums.into_iter().find(|&(_, sum)| sum >= half) else { return names };
        paths.retain(|(path, _)| path.get(names.len()) == Some(&next));
        names.push(profile.functions[next].name.clone());
    }
}

/// The answer that follows a heap recording.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// What was run.
    pub run: Run,
    /// What was live at the peak.
    pub peak: Ranking,
    /// What was live at the end.
    pub leaked: Ranking,
    /// All bytes that were allocated.
    pub bytes: Ranking,
    /// The number of allocations.
    pub count: Ranking,
    /// The number of those that were freed at once.
    pub temporary: Ranking,
    /// Anonymous mappings, when they were largest.
    pub mapped: Ranking,
    /// Memory over time.
    pub series: Series,
    /// The names of the sites in the series.
    pub site_names: Vec<String>,
    /// Allocations by size.
    pub sizes: Vec<SizeClass>,
    /// What is missing, and why.
    pub gaps: Vec<Gap>,
}

impl Summary {
    /// Summarizes a profile that has the metrics of `dwell heap`, with a series of `top` sites.
    pub fn new(profile: &Profile, top: usize) -> Option<Self> {
        let sites = Sites::new(profile);
        let (ranking, series) =
            (|metric| Ranking::new(profile, &sites, metric), Series::new(profile, &sites, top));
        Some(Self {
            run: profile.run.clone(),
            peak: ranking(Metric::PEAK_BYTES)?,
            leaked: ranking(Metric::LEAKED_BYTES)?,
            bytes: ranking(Metric::ALLOC_BYTES)?,
            count: ranking(Metric::ALLOC_COUNT)?,
            temporary: ranking(Metric::TEMPORARY_COUNT)?,
            mapped: ranking(Metric::MAPPED_BYTES)?,
            site_names: series.sites.iter().map(|&site| profile.functions[site].name.clone()).collect(),
            series,
            sizes: histogram(profile),
            gaps: Measure::new(profile, profile.metric(Metric::ALLOC_BYTES)?).gaps(),
        })
    }
}
