//! The call trees of two profiles laid over each other.

use std::cmp::Reverse;

use dwell_profile::{Id, IdMap, StackId};

use super::{Change, Comparison};
use crate::tree::{CallTree, Label, Shape};
use crate::{Error, Gap, Weight};

/// Each tree is built this much finer than it is shown, so that a path which shrank a little below the
/// limit does not read as gone.
const FINER: f64 = 8.0;

/// One path, in either profile or in both.
#[derive(Clone, Debug, PartialEq)]
pub struct DiffNode {
    /// The function that it ends in.
    pub name: String,
    /// How many nodes are above it.
    pub depth: usize,
    /// Its cost.
    pub change: Change,
    /// Room for it and its children in whichever profile they are larger, so that vanished paths show.
    pub extent: u64,
}

/// The frames of a differential flame graph.
#[derive(Clone, Debug, PartialEq)]
pub struct DiffTree {
    /// Children are callers.
    pub inverted: bool,
    /// The metric's total.
    pub total: Change,
    /// Each node followed by its subtree. Siblings fall by extent.
    pub nodes: Vec<DiffNode>,
    /// What is missing from either profile, and what else a reader should know.
    pub gaps: Vec<Gap>,
}

#[derive(Default)]
struct Path {
    /// The function's number in the matching, or none past the depth limit.
    function: Option<usize>,
    /// Before and after, then the same for the part that the machine does not make erratic.
    weights: [Weight; 4],
    parent: usize,
    /// Those that are large enough to be shown.
    children: Vec<usize>,
    extent: u64,
}

impl DiffTree {
    /// Compares two profiles by path. Each has its own shape, since a focus holds one profile's ids.
    pub fn new(comparison: &Comparison, shapes: [&Shape; 2]) -> Result<Self, Error> {
        let measures = comparison.measures;
        let (mut paths, mut known) = (vec![Path::default()], IdMap::default());
        let steady = comparison.steady.iter().flatten();
        for (column, measure) in measures.into_iter().chain(steady).enumerate() {
            let (side, shape) = (column % 2, shapes[column % 2]);
            let tree =
                CallTree::new(measure, &Shape { min_share: shape.min_share / FINER, ..shape.clone() })?;
            let mut above = vec![0];
            for node in &tree.nodes {
                if node.depth == 0 {
                    paths[0].weights[column] += node.inclusive;
                }
                let function = match node.label {
                    Label::Function(id) => Some(comparison.matching.numbers[side][id]),
                    Label::Deeper => None,
                    Label::Small(_) => continue,
                };
                above.truncate(node.depth + 1);
                let parent = above[node.depth];
                let path = known.get_or_insert_with(StackId::new(parent), function, || paths.len());
                if path == paths.len() {
                    paths.push(Path { function, parent, ..Path::default() });
                }
                paths[path].weights[column] += node.inclusive;
                above.push(path);
            }
        }
        let larger = |path: &Path| path.weights[0].value.max(path.weights[1].value);
        let [_, shape] = shapes;
        let least = (larger(&paths[0]) as f64 * shape.min_share) as u64;
        for index in (0..paths.len()).rev() {
            if larger(&paths[index]) < least {
                continue;
            }
            let mut children = std::mem::take(&mut paths[index].children);
            children.sort_by_key(|&child| (Reverse(paths[child].extent), child));
            let needed = children.iter().fold(0u64, |sum, &child| sum.saturating_add(paths[child].extent));
            (paths[index].extent, paths[index].children) = (larger(&paths[index]).max(needed), children);
            let parent = paths[index].parent;
            paths[parent].children.extend((index > 0).then_some(index));
        }
        let noise = comparison.noise(paths.iter().filter(|path| larger(path) >= least).count());
        let change = |[before, after, steady @ ..]: [Weight; 4]| {
            Change::new(
                &noise,
                [before, after],
                if comparison.steady.is_some() { steady } else { [before, after] },
            )
        };
        let mut pending: Vec<_> = paths[0].children.iter().rev().map(|&root| (root, 0)).collect();
        let mut nodes = Vec::new();
        while let Some((index, depth)) = pending.pop() {
            let Path { function, weights, ref children, extent, .. } = paths[index];
            let name = match function {
                Some(number) => comparison.matching.subjects[number].name.clone(),
                None => Label::Deeper.name(measures[1].profile).into_owned(),
            };
            nodes.push(DiffNode { name, depth, change: change(weights), extent });
            pending.extend(children.iter().rev().map(|&child| (child, depth + 1)));
        }
        Ok(Self {
            inverted: shape.inverted,
            total: change(paths[0].weights),
            nodes,
            gaps: super::gaps(measures, noise.drift),
        })
    }
}
