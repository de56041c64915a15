//! The call graph, pruned to what a picture can hold.
//!
//! Weights come from whole stacks, so each function and each edge counts a sample once, and functions
//! that call each other stay apart. Where a function is left out, an edge spans it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dwell_profile::{FunctionId, Table};

use crate::calls::{Call, CallCost};
use crate::measure::Residency;
use crate::report::{Row, Subject};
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
    /// Its name and cost.
    pub row: Row,
    /// How often it was called, where the profile counts calls.
    pub calls: Option<u64>,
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
        let (profile, costs) = (measure.profile, measure.functions());
        let least = (measure.total.value as f64 * pruning.min_share).ceil().max(1.0) as u64;
        let mut kept: Vec<_> = costs.ids().filter(|&id| costs[id].inclusive.value > 0).collect();
        let all = kept.len();
        kept.sort_by_key(|&id| Reverse(costs[id].inclusive.value));
        kept.truncate(kept.partition_point(|&id| costs[id].inclusive.value >= least).max(1));
        if kept.len() > pruning.max_nodes {
            kept = most_telling(measure, &costs, &kept, pruning.max_nodes);
        }
        let mut counts = profile.functions.map(|_| None);
        for arc in &profile.arcs {
            counts[arc.callee] = Some(arc.calls.saturating_add(counts[arc.callee].unwrap_or(0)));
        }
        let node = |&id: &FunctionId| Node {
            row: costs[id].row(measure, Subject::function(profile, id)),
            calls: counts[id],
        };
        let edges = prune_edges(calls_among(measure, &kept), kept.len(), least);
        Ok(Self { nodes: kept.iter().map(node).collect(), edges, omitted: all - kept.len() })
    }
}

/// The caller's and callee's positions among the kept functions. A root has no caller.
type Ends = (Option<usize>, usize);

fn calls_among(measure: &Measure, kept: &[FunctionId]) -> Vec<(Ends, CallCost)> {
    let mut positions = measure.profile.functions.map(|_| None);
    kept.iter().enumerate().for_each(|(position, &id)| positions[id] = Some(position));
    let ends = |call: Call| {
        if call.split {
            return None;
        }
        Some((call.caller.and_then(|frame| positions[frame.function]), positions[call.callee.function]?))
    };
    measure.calls(|id| positions[id].is_some(), ends)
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
        Some(Edge { from: from?, to, weight: call.cost.inclusive, direct: call.direct, calls: call.count })
    };
    chosen.into_iter().filter_map(edge).collect()
}
