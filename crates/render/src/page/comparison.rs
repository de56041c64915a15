//! The comparison with an older profile, for each metric and activity that the page can choose.
//!
//! Times and threads of one run mean nothing in another, so those filters need no comparison of their own.

use dwell_analysis::diff::{Change, Diff, DiffTree};
use dwell_analysis::tree::Shape;
use dwell_analysis::{Data, Error, Measure};
use dwell_profile::{Activity, Id, MetricId, Profile};
use serde_json::{Value, json};

use super::facts;
use crate::names::{printable, shorten};
use crate::svg::TOOLTIP_COLUMNS;

/// Smaller frames are left out of the flame graph.
const MIN_SHARE: f64 = 0.0005;
const ACTIVITIES: [Option<Activity>; 4] =
    [None, Some(Activity::Running), Some(Activity::Runnable), Some(Activity::Waiting)];

/// It fails only if the metric that the page opens on cannot be compared.
pub(super) fn describe(
    name: &str,
    base: &Profile,
    profile: &Profile,
    first: MetricId,
) -> Result<Value, Error> {
    let mut cases = Vec::new();
    for metric in profile.metrics.ids() {
        match of_metric(base, profile, metric) {
            Ok(found) => cases.extend(found),
            Err(error) if metric == first => return Err(error),
            Err(_) => {}
        }
    }
    Ok(json!({"name": printable(name), "cases": cases}))
}

fn of_metric(base: &Profile, profile: &Profile, metric: MetricId) -> Result<Vec<Value>, Error> {
    let old_metric = Measure::named(base, Some(&profile.metrics[metric].name))?.metric;
    let case = |activity: Option<Activity>| {
        let [before, after] = [(base, old_metric), (profile, metric)].map(|(profile, metric)| {
            Measure::of_samples(profile, metric, |sample| {
                activity.is_none_or(|activity| profile.states[sample.state].activity == activity)
            })
        });
        let diff = Diff::new(&before, &after)?;
        let rows = diff.rows.iter().map(|row| {
            json!({
                "name": shorten(&row.subject.name, TOOLTIP_COLUMNS),
                "label": facts::label(&row.subject.name),
                "module": printable(&row.subject.module),
                "inclusive": change(row.inclusive),
                "own": change(row.own),
            })
        });
        Ok(json!({
            "metric": metric.index(),
            "state": activity.map_or("", Activity::name),
            "total": change(diff.total),
            "gaps": diff.gaps.iter().map(facts::gap).collect::<Value>(),
            "rows": rows.collect::<Value>(),
            "tree": tree(&before, &after, false),
            "invertedTree": tree(&before, &after, true),
        }))
    };
    let is_offered = |activity: &Option<Activity>| activity.is_none() || Data::States.is_in(profile);
    ACTIVITIES.into_iter().filter(is_offered).map(case).collect()
}

/// Null where one of the profiles has no stacks to show.
fn tree(before: &Measure, after: &Measure, inverted: bool) -> Value {
    let shape = Shape { inverted, start: None, min_share: MIN_SHARE };
    let Ok(tree) = DiffTree::new([(before, &shape), (after, &shape)]) else { return Value::Null };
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
