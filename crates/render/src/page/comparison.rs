//! The comparison with an older profile, for each metric and activity that the page can choose.
//!
//! Times and threads of one run mean nothing in another, so those filters need no comparison of their own.

use dwell_analysis::diff::{Change, Comparison, Diff, DiffTree};
use dwell_analysis::tree::Shape;
use dwell_analysis::{Data, Error, Measure};
use dwell_profile::{Activity, Id, MetricId, Profile};
use serde_json::{Value, json};

use super::facts;
use crate::names::{printable, shorten};
use crate::svg::TOOLTIP_COLUMNS;

/// Smaller frames are left out of the flame graph.
const MIN_SHARE: f64 = 0.0005;
const ACTIVITIES: [Activity; 3] = [Activity::Running, Activity::Runnable, Activity::Waiting];

/// It fails only if the metric that the page opens on cannot be compared.
pub(super) fn describe(
    name: &str,
    base: &Profile,
    profile: &Profile,
    first: MetricId,
) -> Result<Value, Error> {
    let metrics: Vec<_> = profile.metrics.ids().collect();
    let outcomes = super::in_parallel(&metrics, |&metric| of_metric(base, profile, metric));
    let mut cases = Vec::new();
    for (metric, outcome) in metrics.into_iter().zip(outcomes) {
        match outcome {
            Ok(found) => cases.extend(found),
            Err(error) if metric == first => return Err(error),
            Err(_) => {}
        }
    }
    Ok(Value::from_iter([("name", printable(name).into()), ("cases", Value::Array(cases))]))
}

fn of_metric(base: &Profile, profile: &Profile, metric: MetricId) -> Result<Vec<Value>, Error> {
    let whole = [Measure::named(base, Some(&profile.metrics[metric].name))?, Measure::new(profile, metric)];
    let (mut cases, mut alike) = (Vec::new(), vec![""]);
    for activity in ACTIVITIES.into_iter().filter(|_| Data::States.is_in(profile)) {
        let part = whole.each_ref().map(|&Measure { profile, metric, .. }| {
            Measure::of_samples(profile, metric, |sample| profile.states[sample.state].activity == activity)
        });
        // CPU time is all running, so one case serves for both.
        match part.each_ref().map(|measure| measure.total.value) {
            totals if totals == whole.each_ref().map(|measure| measure.total.value) => {
                alike.push(activity.name())
            }
            [0, 0] => {}
            _ => cases.push(case(&part, &[activity.name()])?),
        }
    }
    cases.push(case(&whole, &alike)?);
    Ok(cases)
}

/// `states` are the page's choices that select these samples.
fn case([before, after]: &[Measure; 2], states: &[&str]) -> Result<Value, Error> {
    let comparison = Comparison::new([before, after])?;
    let diff = Diff::of(&comparison);
    let rows = diff.rows.iter().map(|row| {
        json!({
            "name": shorten(&row.subject.name, TOOLTIP_COLUMNS),
            "label": facts::label(&row.subject.name),
            "module": printable(&row.subject.module),
            "inclusive": change(row.inclusive),
            "own": change(row.own),
        })
    });
    Ok(Value::from_iter([
        ("metric", after.metric.index().into()),
        ("states", states.into()),
        ("total", change(diff.total)),
        ("gaps", diff.gaps.iter().map(facts::gap).collect()),
        ("rows", rows.collect()),
        ("tree", tree(&comparison, false)),
        ("invertedTree", tree(&comparison, true)),
    ]))
}

/// Null where one of the profiles has no stacks to show.
fn tree(comparison: &Comparison, inverted: bool) -> Value {
    let shape = Shape { inverted, start: None, min_share: MIN_SHARE };
    let Ok(tree) = DiffTree::new(comparison, [&shape; 2]) else { return Value::Null };
    let nodes = tree.nodes.iter();
    nodes
        .map(|node| {
            json!([shorten(&node.name, TOOLTIP_COLUMNS), node.depth, node.extent, change(node.change)])
        })
        .collect()
}

fn change(change: Change) -> Value {
    json!([change.before, change.after, change.verdict()])
}
