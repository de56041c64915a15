//! The call tree by function, from the roots down or from the innermost frames up.
//!
//! A node stands for a set of positions in the profile's stack tree. Moving each position one frame on
//! and grouping by function gives the node's children. Only branches that are large enough are followed,
//! which matters for the inverted tree: in full it has a node for each frame of each distinct stack.

use std::cmp::Reverse;
use std::ops::Range;

use dwell_profile::{Activity, Frame, FunctionId, Profile, StackId, Table};
use rustc_hash::FxHashMap;

use crate::focus::Focus;
use crate::measure::Residency;
use crate::report::{Row, Subject};
use crate::{Error, Measure, Step, Weight};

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

/// One frame of a node of the stack tree.
#[derive(Clone, Copy)]
struct Position {
    stack: StackId,
    frame: u32,
}

/// A position, and the stack whose samples have come this way.
#[derive(Clone, Copy)]
struct Cursor {
    at: Position,
    origin: StackId,
}

struct Grower<'a> {
    measure: &'a Measure<'a>,
    shape: &'a Shape,
    /// The samples off the CPU, if there can be any.
    waiting: Option<Measure<'a>>,
    /// In an inverted tree: for each stack, the nearest frame above it that is in another function
    /// than its outermost frame. It crosses a deep recursion in one step.
    above: Table<StackId, Option<Position>>,
}

impl<'a> Grower<'a> {
    fn new(measure: &'a Measure<'a>, shape: &'a Shape) -> Self {
        let profile = measure.profile;
        let off_cpu =
            profile.states.map(|state| matches!(state.activity, Activity::Waiting | Activity::Runnable));
        let waiting = off_cpu
            .contains(&true)
            .then(|| Measure::of_samples(profile, measure.metric, |sample| off_cpu[sample.state]));
        let mut grower = Self { measure, shape, waiting, above: Table::default() };
        if shape.inverted {
            for node in profile.stacks.iter() {
                let function = profile.locations[node.location].frames[0].function;
                let above =
                    node.parent.and_then(|parent| grower.other_than(function, grower.innermost(parent)));
                grower.above.push(above);
            }
        }
        grower
    }

    fn frames(&self, stack: StackId) -> &[Frame] {
        &self.measure.profile.leaf(stack).frames
    }

    fn function(&self, at: Position) -> FunctionId {
        self.frames(at.stack)[at.frame as usize].function
    }

    fn innermost(&self, stack: StackId) -> Position {
        Position { stack, frame: self.frames(stack).len() as u32 - 1 }
    }

    /// The nearest frame at or above `at` that is not in `function`.
    fn other_than(&self, function: FunctionId, at: Position) -> Option<Position> {
        let frames = &self.frames(at.stack)[..=at.frame as usize];
        match frames.iter().rposition(|frame| frame.function != function) {
            Some(frame) => Some(Position { frame: frame as u32, ..at }),
            None => self.above[at.stack],
        }
    }

    /// What a cursor's origin weighs.
    fn weights<'m>(&self, measure: &'m Measure) -> &'m Table<StackId, Weight> {
        if self.shape.inverted && self.shape.start.is_none() { &measure.own } else { &measure.under }
    }

    fn start(&self) -> Vec<Cursor> {
        let measure = self.measure;
        let Some(focus) = &self.shape.start else {
            if !self.shape.inverted {
                return self.entering(None).collect();
            }
            let sampled = measure.own.entries().filter(|(_, weight)| weight.value > 0);
            return sampled.map(|(origin, _)| Cursor { at: self.innermost(origin), origin }).collect();
        };
        let (mut cursors, mut inside) = (Vec::new(), None);
        measure.walk(|step| match step {
            Step::Enter(stack) if inside.is_none() => {
                if let Some(frame) = self.frames(stack).iter().position(|&frame| focus.holds(frame)) {
                    cursors.push(Cursor { at: Position { stack, frame: frame as u32 }, origin: stack });
                    inside = Some(stack);
                }
            }
            Step::Leave(stack) if inside == Some(stack) => inside = None,
            _ => {}
        });
        cursors
    }

    fn entering(&self, parent: Option<StackId>) -> impl Iterator<Item = Cursor> {
        self.measure.children(parent).map(|stack| Cursor { at: Position { stack, frame: 0 }, origin: stack })
    }

    /// Moves the cursors of `node` on to the next function, and notes on the node what they pass.
    fn advance(&self, node: &mut Node, mut cursors: Vec<Cursor>) -> Vec<Cursor> {
        let Label::Function(function) = node.label else { return Vec::new() };
        let is_innermost = |at: Position| at.frame == self.innermost(at.stack).frame;
        if self.shape.inverted {
            cursors.retain_mut(|Cursor { at, .. }| {
                if node.depth == 0 && is_innermost(*at) {
                    node.own += self.measure.own[at.stack];
                }
                let next = self.other_than(function, *at);
                node.recursive |=
                    next.is_none_or(|next| next.stack != at.stack) && self.measure.is_recursion(at.stack);
                next.map(|next| *at = next).is_some()
            });
            return cursors;
        }
        let (mut next, mut moved) = (Vec::new(), Vec::new());
        while let Some(Cursor { at, origin }) = cursors.pop() {
            if is_innermost(at) {
                node.own += self.measure.own[at.stack];
                moved.extend(self.entering(Some(at.stack)));
            } else {
                moved.push(Cursor { at: Position { frame: at.frame + 1, ..at }, origin });
            }
            for cursor in moved.drain(..) {
                let recurs = self.function(cursor.at) == function;
                node.recursive |=
                    recurs && cursor.at.frame == 0 && self.measure.is_recursion(cursor.at.stack);
                if recurs { &mut cursors } else { &mut next }.push(cursor);
            }
        }
        next
    }

    /// Groups cursors into sibling nodes, in the reverse of the order in which they are shown.
    fn branches(&self, cursors: Vec<Cursor>, depth: usize, least: u64) -> Vec<(Node, Vec<Cursor>)> {
        let weights = self.weights(self.measure);
        let waits = self.waiting.as_ref().map(|waiting| self.weights(waiting));
        let node = |label, cursors: &[Cursor]| Node {
            label,
            depth,
            inclusive: cursors.iter().map(|cursor| weights[cursor.origin]).sum(),
            own: Weight::default(),
            waiting: waits.map_or(0, |waits| cursors.iter().map(|cursor| waits[cursor.origin].value).sum()),
            recursive: false,
        };
        if depth == MAX_DEPTH && !cursors.is_empty() {
            return vec![(node(Label::Deeper, &cursors), Vec::new())];
        }
        let mut groups = FxHashMap::<FunctionId, Vec<Cursor>>::default();
        for cursor in cursors {
            groups.entry(self.function(cursor.at)).or_default().push(cursor);
        }
        let (mut large, mut small, mut smalls) = (Vec::new(), Vec::new(), 0);
        for (function, cursors) in groups {
            let node = node(Label::Function(function), &cursors);
            if node.inclusive.value >= least {
                large.push((function, node, cursors));
            } else {
                small.extend(cursors);
                smalls += 1;
            }
        }
        large.sort_unstable_by_key(|(function, node, _)| (node.inclusive.value, Reverse(*function)));
        let rest = (smalls > 0).then(|| (node(Label::Small(smalls), &small), Vec::new()));
        rest.into_iter().chain(large.into_iter().map(|(_, node, cursors)| (node, cursors))).collect()
    }
}
