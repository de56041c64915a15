//! The call tree by function, from the roots down or from the innermost frames up.

mod grow;

use std::ops::Range;

use dwell_profile::{FunctionId, Profile};

use self::grow::Grower;
use crate::focus::Focus;
use crate::measure::Residency;
use crate::report::{Row, Subject};
use crate::{Error, Measure, Weight};

/// No path is followed further than this, so that mutual recursion leaves a tree that can be shown.
pub const MAX_DEPTH: usize = 200;
/// A chain stays straight while it keeps this much of the weight that it began with.
const STRAIGHT: f64 = 0.99;

/// What a node stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// A function, with its direct calls of itself.
    Function(FunctionId),
    /// This many siblings that are too small to follow.
    Small(usize),
    /// Everything past [`MAX_DEPTH`].
    Deeper,
}

impl Label {
    /// The function's name, or a description in brackets.
    pub fn name(self, profile: &Profile) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Function(id) => profile.functions[id].name.as_str().into(),
            Self::Small(count) => format!("[{count} smaller]").into(),
            Self::Deeper => "[deeper frames]".into(),
        }
    }
}

/// One path from a root of the tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// What the path ends in.
    pub label: Label,
    /// How many nodes are above it.
    pub depth: usize,
    /// The samples that take this path.
    pub inclusive: Weight,
    /// Those on which this function is innermost.
    pub own: Weight,
    /// The part of `inclusive` that was spent off the CPU.
    pub waiting: u64,
    /// The function calls itself directly here. An inlined copy of itself does not count.
    pub recursive: bool,
}

impl Node {
    /// The node as a row of a table.
    pub fn row(&self, measure: &Measure) -> Row {
        let subject = match self.label {
            Label::Function(id) => Subject::function(measure.profile, id),
            other => Subject { name: other.name(measure.profile).into_owned(), ..Subject::default() },
        };
        Residency { own: self.own, inclusive: self.inclusive }.row(measure, subject)
    }
}

/// Which tree to build.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Lead from functions to their callers.
    pub inverted: bool,
    /// Start at the outermost frames that are in this focus.
    pub start: Option<Focus>,
    /// Branches with less than this share of the tree's weight are summed up.
    pub min_share: f64,
}

/// The answer of `dwell tree`, and the frames of a flame graph.
#[derive(Clone, Debug, PartialEq)]
pub struct CallTree {
    /// Children are callers.
    pub inverted: bool,
    /// Each node followed by its subtree. Siblings fall by weight, with [`Label::Small`] last.
    pub nodes: Vec<Node>,
}

/// Nodes of which each hands nearly all of its weight to the next, to be shown as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    /// Their positions in [`CallTree::nodes`].
    pub nodes: Range<usize>,
    /// How many chains are above it.
    pub depth: usize,
}

impl CallTree {
    /// Builds the tree.
    pub fn new(measure: &Measure, shape: &Shape) -> Result<Self, Error> {
        measure.require_stacks()?;
        let grower = Grower::new(measure, shape);
        let start = grower.start();
        let whole: u64 = start.iter().map(|cursor| grower.weights(measure)[cursor.origin].value).sum();
        let least = (whole as f64 * shape.min_share).ceil() as u64;
        let (mut nodes, mut pending) = (Vec::new(), grower.branches(start, 0, least));
        while let Some((mut node, cursors)) = pending.pop() {
            let next = grower.advance(&mut node, cursors);
            pending.extend(grower.branches(next, node.depth + 1, least));
            nodes.push(node);
        }
        Ok(Self { inverted: shape.inverted, nodes })
    }

    /// The tree with its straight chains folded. What little branches off inside a chain is left out.
    pub fn chains(&self) -> Vec<Chain> {
        let mut chains = Vec::<Chain>::new();
        // The node depths at which the children of the chains above lie.
        let mut open = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            while open.last().is_some_and(|&(first, _)| node.depth <= first) {
                open.pop();
            }
            if open.last().is_some_and(|&(_, last)| node.depth <= last) {
                continue;
            }
            // A sum of all of a node's children says no more than the node's own line.
            if matches!(node.label, Label::Small(_)) && index > 0 && self.nodes[index - 1].depth < node.depth
            {
                continue;
            }
            let continues = |chain: &&mut Chain| {
                let (first, last) = (&self.nodes[chain.nodes.start], &self.nodes[chain.nodes.end - 1]);
                chain.nodes.end == index
                    && node.depth == last.depth + 1
                    && matches!(node.label, Label::Function(_))
                    && node.inclusive.fraction_of(first.inclusive) >= STRAIGHT
                    && self.has_only_small_siblings(index)
            };
            if let (Some(chain), Some((_, last))) = (chains.last_mut().filter(continues), open.last_mut()) {
                (chain.nodes.end, *last) = (index + 1, node.depth);
            } else {
                chains.push(Chain { nodes: index..index + 1, depth: open.len() });
                open.push((node.depth, node.depth));
            }
        }
        chains
    }

    fn has_only_small_siblings(&self, index: usize) -> bool {
        let depth = self.nodes[index].depth;
        let next = self.nodes[index + 1..].iter().find(|node| node.depth <= depth);
        next.is_none_or(|node| node.depth < depth || matches!(node.label, Label::Small(_)))
    }
}
