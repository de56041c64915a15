//! The cost of calls: pairs of a frame and the one that it leads to.

use std::hash::Hash;

use dwell_profile::{Frame, FunctionId, Id, StackId, Table};
use rustc_hash::FxHashMap;

use crate::measure::Residency;
use crate::{Measure, Step, Weight};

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
    /// Groups the calls between `visible` functions by `key`, and counts each sample once for each key.
    pub(crate) fn calls<K: Copy + Eq + Hash>(
        &self,
        visible: impl Fn(FunctionId) -> bool,
        key: impl Fn(Call) -> Option<K>,
    ) -> Vec<(K, CallCost)> {
        let mut groups = Groups { numbers: FxHashMap::default(), rows: Vec::new() };
        let has_stacks = self.has_stacks();
        if has_stacks {
            self.calls_on_stacks(&visible, &key, &mut groups);
        }
        for arc in &self.profile.arcs {
            let caller = self.profile.locations[arc.caller].innermost();
            let callee = Frame { function: arc.callee, file: None, line: 0 };
            let call = Call { caller: Some(caller), callee, direct: true, inlined: false, split: false };
            let Some(key) = key(call).filter(|_| visible(caller.function) && visible(arc.callee)) else {
                continue;
            };
            let number = groups.note(key, call);
            let group = &mut groups.rows[number].1;
            group.count = Some(group.count.unwrap_or(0).saturating_add(arc.calls));
            if !has_stacks {
                group.cost.inclusive = self.capped(group.cost.inclusive, arc.values[self.metric.index()]);
            }
        }
        let used = groups.rows.into_iter().filter(|(_, group, _)| group.cost.inclusive.value > 0);
        used.map(|(key, group, _)| (key, group)).collect()
    }

    fn calls_on_stacks<K: Copy + Eq + Hash>(
        &self,
        visible: impl Fn(FunctionId) -> bool,
        key: impl Fn(Call) -> Option<K>,
        groups: &mut Groups<K>,
    ) {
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
    }

    /// Whether the innermost out-of-line function of a stack was called from its own out-of-line code.
    pub(crate) fn is_recursion(&self, stack: StackId) -> bool {
        let host = |stack| self.profile.leaf(stack).frames[0].function;
        self.profile.stacks[stack].parent.is_some_and(|parent| host(parent) == host(stack))
    }

    /// What each function costs. Without stacks, a function's total is its own cost plus its calls'.
    pub(crate) fn functions(&self) -> Table<FunctionId, Residency> {
        let mut costs = self.profile.functions.map(|_| Residency::default());
        for (function, cost) in self.residency(|_, frame| frame.function) {
            costs[function] = cost;
        }
        if !self.has_stacks() {
            for arc in &self.profile.arcs {
                let caller = self.profile.locations[arc.caller].innermost().function;
                if caller != arc.callee {
                    let inclusive = &mut costs[caller].inclusive;
                    *inclusive = self.capped(*inclusive, arc.values[self.metric.index()]);
                }
            }
        }
        costs
    }

    /// Adds an arc's cost. Arcs count recursion once a level, so their sum can pass the total.
    fn capped(&self, weight: Weight, more: u64) -> Weight {
        self.total.part(weight.value.saturating_add(more))
    }
}
