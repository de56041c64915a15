//! Finds the children of each node.
//!
//! A node stands for a set of positions in the profile's stack tree. Moving each position one frame on
//! and grouping by function gives the node's children. Only branches that are large enough are followed,
//! which matters for the inverted tree: in full it has a node for each frame of each distinct stack.

use std::cmp::Reverse;

use dwell_profile::{Activity, Frame, FunctionId, StackId, Table};
use rustc_hash::FxHashMap;

use super::{Label, MAX_DEPTH, Node, Shape};
use crate::{Measure, Step, Weight};

/// One frame of a node of the stack tree.
#[derive(Clone, Copy)]
struct Position {
    stack: StackId,
    frame: u32,
}

/// A position, and the stack whose samples have come this way.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    at: Position,
    pub origin: StackId,
}

pub(super) struct Grower<'a> {
    measure: &'a Measure<'a>,
    shape: &'a Shape,
    /// The samples off the CPU, if there can be any.
    waiting: Option<Measure<'a>>,
    /// In an inverted tree: for each stack, the nearest frame above it that is in another function
    /// than its outermost frame. It crosses a deep recursion in one step.
    above: Table<StackId, Option<Position>>,
}

impl<'a> Grower<'a> {
    pub fn new(measure: &'a Measure<'a>, shape: &'a Shape) -> Self {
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
    pub fn weights<'m>(&self, measure: &'m Measure) -> &'m Table<StackId, Weight> {
        if self.shape.inverted && self.shape.start.is_none() { &measure.own } else { &measure.under }
    }

    pub fn start(&self) -> Vec<Cursor> {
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
    pub fn advance(&self, node: &mut Node, mut cursors: Vec<Cursor>) -> Vec<Cursor> {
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
    pub fn branches(&self, cursors: Vec<Cursor>, depth: usize, least: u64) -> Vec<(Node, Vec<Cursor>)> {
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
