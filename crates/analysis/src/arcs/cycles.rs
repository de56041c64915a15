//! The sets of functions that call each other, by Kosaraju's two searches.

use dwell_profile::{FunctionId, Profile, Table};

/// For each function, one that stands for all that it both leads to and is reached from.
pub fn cycles(profile: &Profile) -> Table<FunctionId, FunctionId> {
    let [mut callees, mut callers] = [(); 2].map(|()| profile.functions.map(|_| Vec::new()));
    for arc in &profile.arcs {
        let caller = super::host(profile, arc.caller);
        callees[caller].push(arc.callee);
        callers[arc.callee].push(caller);
    }
    let mut leaders = profile.functions.map(|_| None);
    for leader in by_finishing_time(callees).into_iter().rev() {
        let mut pending = vec![leader];
        while let Some(function) = pending.pop() {
            if leaders[function].is_none() {
                leaders[function] = Some(leader);
                pending.append(&mut callers[function]);
            }
        }
    }
    leaders.map(|leader| leader.expect("the first search finishes every function"))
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
