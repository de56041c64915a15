//! gprof's estimate of inclusive time.
//!
//! From the leaves up, a function's time and what it inherited go to its callers in proportion to their
//! calls. Functions that call each other in a cycle count as one, and pass nothing among themselves.

use dwell_profile::{Profile, Total};

/// Fills in the totals and the arcs' values. An exact metric counts calls, and is not passed on.
pub(super) fn propagate(profile: &mut Profile) {
    let mut totals = profile.functions.map(|_| vec![0; profile.metrics.len()]);
    for (index, sample) in profile.samples.iter().enumerate() {
        let function = profile.leaf(sample.stack).frames[0].function;
        totals[function].iter_mut().zip(profile.samples.row(index)).for_each(|(sum, value)| *sum += value);
    }
    let ends: Vec<_> = profile.arcs.iter().map(|arc| (profile.host(arc.caller), arc.callee)).collect();
    let cycle_of = profile.cycles();
    let mut crossing: Vec<_> =
        (0..ends.len()).filter(|&arc| cycle_of[ends[arc].0] != cycle_of[ends[arc].1]).collect();
    crossing.sort_by_key(|&arc| std::cmp::Reverse(cycle_of[ends[arc].0]));
    let mut calls_into = vec![0u128; cycle_of.len()];
    crossing.iter().for_each(|&arc| calls_into[cycle_of[ends[arc].1]] += u128::from(profile.arcs[arc].calls));

    for (metric, _) in profile.metrics.iter().enumerate().filter(|(_, metric)| !metric.exact) {
        let mut costs = vec![0; cycle_of.len()];
        totals.entries().for_each(|(function, values)| costs[cycle_of[function]] += values[metric]);
        for &number in &crossing {
            let ((caller, callee), arc) = (ends[number], &mut profile.arcs[number]);
            let all = u128::from(costs[cycle_of[callee]]) * u128::from(arc.calls);
            let part = all.checked_div(calls_into[cycle_of[callee]]).unwrap_or(0) as u64;
            arc.values[metric] = part;
            costs[cycle_of[caller]] += part;
            totals[caller][metric] += part;
        }
    }
    let total = |(function, values): (_, &Vec<_>)| Total { function, thread: None, values: values.clone() };
    profile.totals = totals.entries().map(total).collect();
}
