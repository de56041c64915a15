//! The summary of a profile of counted instructions and calls.

use std::cmp::Reverse;

use dwell_profile::{FunctionId, Metric, Profile};

use super::{HOT_PATHS, HotPath, NOTABLE_SHARE, PATH_FRAMES, Summary, is_starter};
use crate::Measure;
use crate::calls::Call;

/// There are no waits to list, which leaves room for more functions.
const HOT_FUNCTIONS: usize = HOT_PATHS + 4;

pub(super) fn summarize(profile: &Profile) -> Option<Summary> {
    let measure = Measure::new(profile, profile.metric(Metric::INSTRUCTIONS)?);
    let mut main_callers = profile.functions.map(|_| (0, None));
    let ends = |call: Call| Some((call.caller?.function, call.callee.function));
    for ((caller, callee), call) in measure.calls(ends).into_iter().filter(|((from, to), _)| from != to) {
        main_callers[callee] = main_callers[callee].max((call.cost.inclusive.value, Some(caller)));
    }
    let costs = measure.functions();
    let hot_path = |function: FunctionId| {
        // The next caller is named only if it accounts for at least half of the last one's total.
        let mut path = vec![function];
        while let Some(&last) = path.last().filter(|_| path.len() < PATH_FRAMES)
            && let (value, Some(caller)) = main_callers[last]
            && value >= costs[last].inclusive.value.div_ceil(2)
            && !path.contains(&caller)
            && !is_starter(profile, caller)
        {
            path.push(caller);
        }
        HotPath {
            share: measure.share(costs[function].own),
            calls: measure.calls_of(function),
            path: path.into_iter().map(|id| profile.functions[id].name.clone()).collect(),
        }
    };
    let mut hot: Vec<_> =
        costs.ids().filter(|&id| measure.share(costs[id].own).share >= NOTABLE_SHARE).collect();
    hot.sort_by_key(|&id| Reverse(costs[id].own.value));
    let exact = profile.metrics.entries().filter(|(_, metric)| metric.exact);
    Some(Summary {
        counts: exact.map(|(id, metric)| (metric.clone(), profile.samples.values(id).iter().sum())).collect(),
        hot: hot.into_iter().take(HOT_FUNCTIONS).map(hot_path).collect(),
        gaps: measure.gaps(),
        ..Summary::of_run(profile)
    })
}
