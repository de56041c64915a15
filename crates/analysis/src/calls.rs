//! The cost of calls: pairs of a frame and the one that it leads to.

use std::hash::Hash;

use dwell_profile::{Frame, FunctionId, StackId};
use rustc_hash::FxHashMap;

use crate::measure::Residency;
use crate::{Measure, Step};

/// One frame leading to another.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// The nearest visible frame above, or none at a root.
    pub caller: Option<Frame>,
    pub callee: Frame,
    /// No hidden frame lies between the two.
    pub direct: bool,
    /// The callee's code is part of its caller's.
    pub inlined: bool,
    /// A function leads to itself only because the compiler split it and inlined one part.
    pub split: bool,
}

/// What the calls with one key cost. `own` holds the samples on which the callee is innermost.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallCost {
    pub cost: Residency,
    /// Some of them have no hidden frame in between.
    pub direct: bool,
    /// Some of them are real calls, not inlined ones.
    pub out_of_line: bool,
    /// How many were made, where the profile counts them.
    pub count: Option<u64>,
}

impl CallCost {
    /// Adds the calls of arcs, whose inclusive values have no bound and no observations yet.
    pub fn join(&mut self, other: Self) {
        self.cost.own += other.cost.own;
        self.cost.inclusive.value = self.cost.inclusive.value.saturating_add(other.cost.inclusive.value);
        self.direct |= other.direct;
        self.out_of_line |= other.out_of_line;
        self.count = self.count.into_iter().chain(other.count).reduce(u64::saturating_add);
    }
}

/// The calls found so far, each with the number of times that it is on the current stack.
struct Groups<K> {
    numbers: FxHashMap<K, usize>,
    rows: Vec<(K, CallCost, u32)>,
}

impl<K: Copy + Eq + Hash> Groups<K> {
    fn note(&mut self, key: K, call: Call) -> usize {
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.rows.push((key, CallCost::default(), 0));
            self.rows.len() - 1
        });
        let group = &mut self.rows[number].1;
        group.direct |= call.direct;
        group.out_of_line |= !call.inlined;
        number
    }
}

impl Measure<'_> {
    /// Groups the calls by `key`, and counts each sample once for each key.
    pub(crate) fn calls<K: Copy + Eq + Hash>(&self, key: impl Fn(Call) -> Option<K>) -> Vec<(K, CallCost)> {
        match self.arcs() {
            Some(arcs) => arcs.calls(self, key),
            None => self.calls_on_stacks(|_| true, key),
        }
    }

    /// The same for the calls between `visible` functions, where there are stacks to show what lies between.
    pub(crate) fn calls_on_stacks<K: Copy + Eq + Hash>(
        &self,
        visible: impl Fn(FunctionId) -> bool,
        key: impl Fn(Call) -> Option<K>,
    ) -> Vec<(K, CallCost)> {
        let mut groups = Groups { numbers: FxHashMap::default(), rows: Vec::new() };
        let (mut caller, mut direct) = (None, true);
        let (mut open, mut saved) = (Vec::new(), Vec::new());
        self.walk(|step| match step {
            Step::Enter(id) => {
                saved.push((caller, direct, open.len()));
                let frames = &self.profile.leaf(id).frames;
                for (index, &callee) in frames.iter().enumerate() {
                    if !visible(callee.function) {
                        direct = false;
                        continue;
                    }
                    let to_itself =
                        direct && caller.is_some_and(|caller: Frame| caller.function == callee.function);
                    let split = to_itself && (index > 0 || !self.is_recursion(id));
                    let call = Call { caller, callee, direct, inlined: index > 0, split };
                    (caller, direct) = (Some(callee), true);
                    let Some(key) = key(call) else { continue };
                    let number = groups.note(key, call);
                    let (_, CallCost { cost, .. }, depth) = &mut groups.rows[number];
                    if *depth == 0 {
                        cost.inclusive += self.under[id];
                    }
                    if index + 1 == frames.len() {
                        cost.own += self.own[id];
                    }
                    *depth += 1;
                    open.push(number);
                }
            }
            Step::Leave(_) => {
                let kept;
                (caller, direct, kept) = saved.pop().expect("a stack is entered before it is left");
                open.drain(kept..).for_each(|number| groups.rows[number].2 -= 1);
            }
        });
        groups.rows.into_iter().map(|(key, group, _)| (key, group)).collect()
    }

    /// Whether the innermost out-of-line function of a stack was called from its own out-of-line code.
    pub(crate) fn is_recursion(&self, stack: StackId) -> bool {
        let host = |stack| self.profile.leaf(stack).frames[0].function;
        self.profile.stacks[stack].parent.is_some_and(|parent| host(parent) == host(stack))
    }
}
