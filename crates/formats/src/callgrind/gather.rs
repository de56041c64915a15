//! A profile's costs in the shape of a callgrind file: by function, then by position, over all threads.
//!
//! Calls that were counted are kept as they are, and inlined code stays within its host, as in callgrind.
//! From stacks, each inlined frame becomes a call, so that its function keeps its row. A call of a function
//! that is already on the stack then carries no cost, and the calls into each function add up to its total.

use std::collections::BTreeMap;

use dwell_profile::{FileId, Frame, FunctionId, Id, LocationId, Metric, MetricId, Profile, StackId, Table};

/// One value for each metric that is written.
pub(super) type Values = Vec<u64>;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub address: u64,
    pub file: Option<FileId>,
    pub line: u32,
}

/// What happens at one position.
#[derive(Default)]
pub(super) struct Site {
    pub own: Values,
    /// How often each function is called, and at what cost.
    pub calls: BTreeMap<FunctionId, (u64, Values)>,
    /// How often it jumps to each position.
    pub jumps: BTreeMap<(FunctionId, Position), u64>,
}

/// One function.
#[derive(Default)]
pub(super) struct Entry {
    pub sites: BTreeMap<Position, Site>,
    /// Its inclusive cost, or nothing where that is not known.
    pub total: Values,
}

pub(super) struct Gathered {
    /// The chosen metric, then the others of its kind.
    pub metrics: Vec<MetricId>,
    pub functions: Table<FunctionId, Entry>,
    /// Calls are derived from stacks, and their counts are those of samples.
    pub from_stacks: bool,
}

pub(super) fn add(sums: &mut Values, values: impl IntoIterator<Item = u64>) {
    for (index, value) in values.into_iter().enumerate() {
        match sums.get_mut(index) {
            Some(sum) => *sum = sum.saturating_add(value),
            None => sums.push(value),
        }
    }
}

impl Gathered {
    pub fn new(profile: &Profile, chosen: MetricId) -> Self {
        let is_nested = |metric| {
            let mut pairs = profile.samples.iter().zip(profile.samples.values(metric));
            pairs.any(|(sample, &value)| value > 0 && profile.stacks[sample.stack].parent.is_some())
        };
        let from_stacks = profile.metrics.ids().map(|metric| {
            let is_sampled = profile.metrics[metric].name == Metric::SAMPLED_INSTRUCTIONS;
            profile.arcs.is_empty() || is_sampled || is_nested(metric)
        });
        let from_stacks: Table<MetricId, bool> = from_stacks.collect();
        let others = from_stacks.ids().filter(|&id| id != chosen && from_stacks[id] == from_stacks[chosen]);
        let mut gathered = Self {
            metrics: std::iter::once(chosen).chain(others).collect(),
            functions: profile.functions.map(|_| Entry::default()),
            from_stacks: from_stacks[chosen],
        };
        if gathered.from_stacks {
            gathered.add_stacks(profile)
        } else {
            gathered.add_arcs(profile)
        }
        gathered
    }

    /// The samples that have any of the metrics, each with its values and observations.
    fn samples<'p>(&self, profile: &'p Profile) -> impl Iterator<Item = (StackId, Values, u64)> + use<'p> {
        let columns: Vec<_> = self.metrics.iter().map(|&metric| profile.samples.values(metric)).collect();
        profile.samples.iter().enumerate().filter_map(move |(index, sample)| {
            let values: Values = columns.iter().map(|column| column[index]).collect();
            values.iter().any(|&value| value > 0).then(|| (sample.stack, values, sample.observations.into()))
        })
    }

    fn add_arcs(&mut self, profile: &Profile) {
        let place = |id: LocationId| {
            let location = &profile.locations[id];
            let Frame { file, line, .. } = location.innermost();
            (location.frames[0].function, Position { address: location.address, file, line })
        };
        for (stack, values, _) in self.samples(profile) {
            let (function, position) = place(profile.stacks[stack].location);
            add(&mut self.functions[function].sites.entry(position).or_default().own, values);
        }
        let chosen = |values: &[u64]| self.metrics.iter().map(|id| values[id.index()]).collect::<Values>();
        for arc in &profile.arcs {
            let (function, mut position) = place(arc.caller);
            let sites = &mut self.functions[function].sites;
            // A call is noted at its last byte, and the format wants its first.
            let start = sites.range(..=position).next_back().map(|(&start, _)| start);
            position =
                start.filter(|it| Position { address: it.address, ..position } == *it).unwrap_or(position);
            let (calls, values) = sites.entry(position).or_default().calls.entry(arc.callee).or_default();
            *calls = calls.saturating_add(arc.calls);
            add(values, chosen(&arc.values));
        }
        for jump in &profile.jumps {
            let (function, position) = place(jump.from);
            let site = self.functions[function].sites.entry(position).or_default();
            let taken = site.jumps.entry(place(jump.to)).or_default();
            *taken = taken.saturating_add(jump.taken);
        }
        for total in &profile.totals {
            add(&mut self.functions[total.function].total, chosen(&total.values));
        }
    }

    fn site(&mut self, address: u64, frame: Frame) -> &mut Site {
        let position = Position { address, file: frame.file, line: frame.line };
        self.functions[frame.function].sites.entry(position).or_default()
    }

    fn add_stacks(&mut self, profile: &Profile) {
        let mut under = profile.stacks.map(|_| (Values::new(), 0));
        for (stack, values, observations) in self.samples(profile) {
            let leaf = profile.leaf(stack);
            add(&mut self.site(leaf.address, leaf.innermost()).own, values.iter().copied());
            add(&mut under[stack].0, values);
            under[stack].1 += observations;
        }
        let (mut children, mut pending) = (profile.stacks.map(|_| Vec::new()), Vec::new());
        for (id, node) in profile.stacks.entries().rev() {
            let (values, observations) = under[id].clone();
            match node.parent {
                _ if values.is_empty() => {}
                None => pending.push((id, true)),
                Some(parent) => {
                    add(&mut under[parent].0, values);
                    under[parent].1 += observations;
                    children[parent].push((id, true));
                }
            }
        }
        let mut depths = profile.functions.map(|_| 0u32);
        while let Some((id, enters)) = pending.pop() {
            if enters {
                self.enter(profile, id, &under[id], &mut depths);
                pending.push((id, false));
                pending.append(&mut children[id]);
            } else {
                profile.leaf(id).frames.iter().for_each(|frame| depths[frame.function] -= 1);
            }
        }
    }

    /// Adds the calls that lead from a stack's parent to its innermost frame.
    fn enter(
        &mut self,
        profile: &Profile,
        stack: StackId,
        (values, observations): &(Values, u64),
        depths: &mut Table<FunctionId, u32>,
    ) {
        let (leaf, parent) = (profile.leaf(stack), profile.stacks[stack].parent);
        let mut caller = parent.map(|parent| profile.leaf(parent)).map(|it| (it.address, it.innermost()));
        for &frame in &leaf.frames {
            let outermost = values.iter().map(|&value| if depths[frame.function] == 0 { value } else { 0 });
            add(&mut self.functions[frame.function].total, outermost.clone());
            if let Some((address, caller)) = caller.replace((leaf.address, frame)) {
                let (calls, sums) = self.site(address, caller).calls.entry(frame.function).or_default();
                *calls = calls.saturating_add(*observations);
                add(sums, outermost);
            }
            depths[frame.function] += 1;
        }
    }
}
