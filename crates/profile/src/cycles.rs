//! The sets of functions that call each other, by Kosaraju's two searches.

use crate::{FunctionId, Profile, Table};

impl Profile {
    /// Numbers the cycles of the arcs, so that a call from one to another leads to a higher number.
    ///
    /// A function that is in none has a number of its own. All numbers are below that of the functions.
    pub fn cycles(&self) -> Table<FunctionId, usize> {
        let [mut callees, mut callers] = [(); 2].map(|()| self.functions.map(|_| Vec::new()));
        for arc in &self.arcs {
            let caller = self.host(arc.caller);
            callees[caller].push(arc.callee);
            callers[arc.callee].push(caller);
        }
        let mut numbers = self.functions.map(|_| None);
        for (number, leader) in by_finishing_time(callees).into_iter().rev().enumerate() {
            let mut pending = vec![leader];
            while let Some(function) = pending.pop() {
                if numbers[function].is_none() {
                    numbers[function] = Some(number);
                    pending.append(&mut callers[function]);
                }
            }
        }
        numbers.map(|number| number.expect("the first search finishes every function"))
    }
}

/// Every function, in the order in which a depth-first search is done with it.
fn by_finishing_time(mut callees: Table<FunctionId, Vec<FunctionId>>) -> Vec<FunctionId> {
    let (mut seen, mut finished, mut path) = (callees.map(|_| false), Vec::new(), Vec::new());
    for root in callees.ids() {
        path.extend((!std::mem::replace(&mut seen[root], true)).then_some(root));
        while let Some(&function) = path.last() {
            match callees[function].pop() {
                Some(callee) => path.extend((!std::mem::replace(&mut seen[callee], true)).then_some(callee)),
                None => finished.extend(path.pop()),
            }
        }
    }
    finished
}
