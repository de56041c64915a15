//! The call graph's layout. The page fills in the weights, so boxes keep their places under any filter.

use dwell_analysis::Measure;
use dwell_analysis::graph::{CallGraph, Pruning};
use dwell_analysis::names::without_parameters;
use dwell_profile::Id;
use serde_json::{Value, json};

use crate::graph::layout::{Layout, Link, Point, Size};
use crate::names::shorten;
use crate::svg::text_width;

const PRUNING: Pruning = Pruning { max_nodes: 28, min_share: 0.005 };
const NAME_COLUMNS: usize = 30;
const FONT_SIZE: f64 = 12.0;
const PADDING: f64 = 9.0;
/// It has room for `100.0% · self 100.0%`.
const SMALLEST_BOX: Size = Size { width: 140.0, height: 40.0 };
/// It has room for `100.0%`.
const LABEL: Size = Size { width: 44.0, height: 14.0 };
/// The line that says how many calls there were.
const CALLS_HEIGHT: f64 = 14.0;
const LINE_THICKNESS: f64 = 4.0;

/// The graph of one metric, or null if that has no samples, or neither stacks nor calls.
pub(super) fn describe(measure: &Measure) -> Value {
    let has_calls = !measure.profile.arcs.is_empty();
    let Some(graph) = CallGraph::new(measure, PRUNING).ok().filter(|_| has_calls || measure.has_stacks())
    else {
        return Value::Null;
    };
    let labels: Vec<_> = (graph.nodes.iter())
        .map(|node| shorten(without_parameters(&node.row.subject.name), NAME_COLUMNS))
        .collect();
    let widths =
        labels.iter().map(|label| SMALLEST_BOX.width.max(text_width(label, FONT_SIZE) + 2.0 * PADDING));
    let for_calls = if has_calls { CALLS_HEIGHT } else { 0.0 };
    let sizes: Vec<_> = widths.map(|width| Size { width, height: SMALLEST_BOX.height + for_calls }).collect();
    let links = graph.edges.iter().map(|edge| Link {
        from: edge.from,
        to: edge.to,
        weight: edge.weight.fraction_of(measure.total),
        thickness: LINE_THICKNESS,
        label: Size { height: LABEL.height + if edge.calls.is_some() { CALLS_HEIGHT } else { 0.0 }, ..LABEL },
    });
    let layout = Layout::new(&sizes, &links.collect::<Vec<_>>());
    let point = |point: &Point| json!([point.x.round(), point.y.round()]);
    let nodes = graph.nodes.iter().enumerate().map(|(index, node)| {
        json!({
            "function": node.function.index(),
            "label": labels[index],
            "corner": point(&layout.boxes[index]),
            "size": [sizes[index].width.round(), sizes[index].height],
        })
    });
    let edges = graph.edges.iter().zip(&layout.routes).map(|(edge, route)| {
        json!({
            "from": edge.from,
            "to": edge.to,
            "direct": edge.direct,
            "curve": route.curve.iter().map(point).collect::<Value>(),
            "tip": point(&route.tip),
            "label": point(&route.label),
        })
    });
    json!({
        "size": [layout.size.width.ceil(), layout.size.height.ceil()],
        "omitted": graph.omitted,
        "nodes": nodes.collect::<Value>(),
        "edges": edges.collect::<Value>(),
    })
}
