//! The call graph, pruned to what a picture can hold.
//!
//! Weights come from whole stacks, so each function and each edge counts a sample once, and functions
//! that call each other stay apart. Where a function is left out, an edge spans it. Without stacks, such
//! an edge only says that a chain of calls exists, and weighs as much as the lightest of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dwell_profile::{FunctionId, Table};
use rustc_hash::FxHashSet;

use crate::calls::{Call, CallCost};
use crate::measure::Residency;
use crate::report::Row;
use crate::{Error, Measure, Weight, names};

/// Beyond the edges that connect the graph, there is room for this many for each node.
const EXTRA_EDGES_PER_NODE: f64 = 0.6;
/// How much a function's total counts towards its place in the picture, beside the cost that ends,
/// forks or joins in it. It is small so that long chains of wrappers do not crowd out the work.
const PASSING_WORTH: f64 = 0.004;
/// The same for the cost that reaches it from callers other than its main one.
const JOINING_WORTH: f64 = 0.5;
/// A function without a name tells less, so all but its self cost counts this much.
const UNNAMED_WORTH: f64 = 0.25;

/// How much of the graph to keep.
#[derive(Clone, Copy, Debug)]
pub struct Pruning {
    /// The most functions.
    pub max_nodes: usize,
    /// The least share of a function, and of an edge that no path depends on.
    pub min_share: f64,
}

/// A function.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// The function.
    pub function: FunctionId,
    /// Its name and cost.
    pub row: Row,
}

/// The calls from one function to another.
#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    /// The caller's position in [`CallGraph::nodes`].
    pub from: usize,
    /// The callee's position.
    pub to: usize,
    /// The samples on which the call is under way, each counted once.
    pub weight: Weight,
    /// False if it always passes through functions that were left out.
    pub direct: bool,
    /// False if `weight` is only good for ranking, since no stacks show what passes this way.
    pub measured: bool,
    /// How often the call was made, where the profile counts calls.
    pub calls: Option<u64>,
}

/// The answer of `dwell graph`.
#[derive(Clone, Debug, PartialEq)]
pub struct CallGraph {
    /// The functions, by falling total.
    pub nodes: Vec<Node>,
    /// First the edges by which every node is reached from a root, then others by falling weight.
    pub edges: Vec<Edge>,
    /// How many functions with any cost were left out.
    pub omitted: usize,
}

impl CallGraph {
    /// Builds the graph.
    pub fn new(measure: &Measure, pruning: Pruning) -> Result<Self, Error> {
        measure.require_samples()?;
        let costs = measure.functions();
        let least = (measure.total.value as f64 * pruning.min_share).ceil().max(1.0) as u64;
        let mut kept: Vec<_> = costs.ids().filter(|&id| costs[id].inclusive.value > 0).collect();
        let all = kept.len();
        kept.sort_by_key(|&id| Reverse(costs[id].inclusive.value));
        kept.truncate(kept.partition_point(|&id| costs[id].inclusive.value >= least).max(1));
        if kept.len() > pruning.max_nodes {
            kept = most_telling(measure, costs, &kept, pruning.max_nodes);
        }
        let node = |&function: &FunctionId| Node { function, row: Row::of_function(measure, function) };
        let mut edges = prune_edges(calls_among(measure, &kept), kept.len(), least);
        edges.iter_mut().for_each(|edge| edge.measured = edge.direct || measure.has_stacks());
        Ok(Self { nodes: kept.iter().map(node).collect(), edges, omitted: all - kept.len() })
    }
}

/// The caller's and callee's positions among the kept functions. A root has no caller.
type Ends = (Option<usize>, usize);

fn calls_among(measure: &Measure, kept: &[FunctionId]) -> Vec<(Ends, CallCost)> {
    let mut positions = measure.profile.functions.map(|_| None);
    kept.iter().enumerate().for_each(|(position, &id)| positions[id] = Some(position));
    if !measure.has_stacks() {
        return chains_among(measure, kept, &positions);
    }
    let ends = |call: Call| {
        if call.split {
            return None;
        }
        Some((call.caller.and_then(|frame| positions[frame.function]), positions[call.callee.function]?))
    };
    measure.calls_on_stacks(|id| positions[id].is_some(), ends)
}

/// The calls into each kept function, and the widest chains that reach it through the others.
fn chains_among(
    measure: &Measure,
    kept: &[FunctionId],
    positions: &Table<FunctionId, Option<usize>>,
) -> Vec<(Ends, CallCost)> {
    let mut callers = positions.map(|_| Vec::new());
    let ends = |call: Call| Some((call.caller.filter(|_| !call.split)?.function, call.callee.function));
    for ((caller, callee), call) in measure.calls(ends) {
        callers[callee].extend((call.cost.inclusive.value > 0).then_some((caller, call)));
    }
    let mut found = Vec::new();
    for (to, &function) in kept.iter().enumerate() {
        let (mut reached, mut frontier) = (FxHashSet::from_iter([function]), BinaryHeap::new());
        for &(caller, call) in &callers[function] {
            match positions[caller] {
                Some(from) => found.push(((Some(from), to), call)),
                None => frontier.push((call.cost.inclusive.value, caller)),
            }
        }
        // Many chains exist that nothing ever took, so they are added only until the cost is explained.
        let direct = callers[function].iter().filter(|&&(id, _)| id != function && positions[id].is_some());
        let mut open = direct.fold(measure.functions()[function].inclusive.value, |open, (_, call)| {
            open.saturating_sub(call.cost.inclusive.value)
        });
        while let Some((width, caller)) = frontier.pop().filter(|_| open > 0) {
            match (reached.insert(caller), positions[caller]) {
                (false, _) => {}
                (true, Some(from)) => {
                    let inclusive = measure.total.part(width.min(open));
                    let cost = Residency { inclusive, ..Residency::default() };
                    if callers[function].iter().all(|&(direct, _)| direct != caller) {
                        found.push(((Some(from), to), CallCost { cost, ..CallCost::default() }));
                    }
                    open -= inclusive.value;
                }
                (true, None) => frontier.extend(
                    callers[caller].iter().map(|&(id, call)| (call.cost.inclusive.value.min(width), id)),
                ),
            }
        }
    }
    found
}

/// The `count` functions in which most cost ends, forks or joins, in the order of `candidates`.
fn most_telling(
    measure: &Measure,
    costs: &Table<FunctionId, Residency>,
    candidates: &[FunctionId],
    count: usize,
) -> Vec<FunctionId> {
    let (mut main_in, mut main_out) = (vec![0; candidates.len()], vec![0; candidates.len()]);
    for ((from, to), call) in calls_among(measure, candidates) {
        if from != Some(to) {
            main_in[to] = call.cost.inclusive.value.max(main_in[to]);
            from.inspect(|&from| main_out[from] = call.cost.inclusive.value.max(main_out[from]));
        }
    }
    let worth = |position: usize| {
        let id = candidates[position];
        // Readers find their bearings by it.
        if count > 1 && measure.profile.functions[id].name == "main" {
            return u64::MAX;
        }
        let Residency { own, inclusive } = costs[id];
        let [forking, joining] =
            [&main_out, &main_in].map(|main| inclusive.value.saturating_sub(main[position]));
        let passing = PASSING_WORTH * inclusive.value as f64 + JOINING_WORTH * joining as f64;
        let weight = if names::is_unnamed(measure.profile, id) { UNNAMED_WORTH } else { 1.0 };
        (own.value as f64 + weight * (forking as f64 + passing)) as u64
    };
    let mut positions: Vec<_> = (0..candidates.len()).collect();
    positions.sort_by_cached_key(|&position| Reverse(worth(position)));
    positions.truncate(count);
    positions.sort_unstable();
    positions.into_iter().map(|position| candidates[position]).collect()
}

/// Grows a tree from the roots along the heaviest calls, then adds the heaviest of the others.
fn prune_edges(mut calls: Vec<(Ends, CallCost)>, nodes: usize, least: u64) -> Vec<Edge> {
    calls.sort_by_key(|&(ends, call)| (Reverse(call.cost.inclusive.value), ends));
    let (mut leaving, mut frontier) = (vec![Vec::new(); nodes], BinaryHeap::new());
    for (rank, &((from, _), _)) in calls.iter().enumerate() {
        match from {
            Some(from) => leaving[from].push(Reverse(rank)),
            None => frontier.push(Reverse(rank)),
        }
    }
    let (mut reached, mut in_tree, mut chosen) = (vec![false; nodes], vec![false; calls.len()], Vec::new());
    loop {
        let node = match frontier.pop() {
            Some(Reverse(rank)) if reached[calls[rank].0.1] => continue,
            Some(Reverse(rank)) => {
                in_tree[rank] = true;
                chosen.push(rank);
                calls[rank].0.1
            }
            // Without stacks nothing marks the roots, so the heaviest function not yet reached is one.
            None => match reached.iter().position(|&reached| !reached) {
                Some(node) => node,
                None => break,
            },
        };
        reached[node] = true;
        frontier.extend(leaving[node].drain(..));
    }
    let is_extra = |&rank: &usize| {
        let ((from, _), call) = calls[rank];
        !in_tree[rank] && from.is_some() && call.cost.inclusive.value >= least
    };
    /// A small graph has room for all of its edges.
    const FEWEST_EXTRAS: usize = 20;
    let room = ((nodes as f64 * EXTRA_EDGES_PER_NODE) as usize).max(FEWEST_EXTRAS);
    chosen.extend((0..calls.len()).filter(is_extra).take(room));
    let edge = |rank: usize| {
        let ((from, to), call) = calls[rank];
        let (weight, direct, calls) = (call.cost.inclusive, call.direct, call.count);
        Some(Edge { from: from?, to, weight, direct, measured: true, calls })
    };
    chosen.into_iter().filter_map(edge).collect()
}
