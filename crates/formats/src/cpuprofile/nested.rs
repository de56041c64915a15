//! The older form, from Chrome before 2017 and from npm's `v8-profiler`, in which nodes hold their children.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{CallFrame, File, Node};
use crate::json::parse;
use crate::{Error, Result};

/// V8 keeps 255 frames. Each level of the tree costs a pass over its text.
const DEEPEST_TREE: usize = 512;

#[derive(Deserialize)]
struct NestedFile<'a> {
    #[serde(borrow)]
    head: &'a RawValue,
    #[serde(default)]
    samples: Vec<i64>,
    /// In microseconds.
    timestamps: Option<Vec<f64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NestedNode<'a> {
    id: i64,
    function_name: String,
    url: Option<String>,
    /// From 1.
    line_number: Option<i64>,
    hit_count: Option<u64>,
    /// Left as text, because the parser would refuse to recurse as deeply as stacks go.
    #[serde(default, borrow)]
    children: Vec<&'a RawValue>,
}

pub(super) fn flatten(text: &[u8]) -> Result<File> {
    let NestedFile { head, samples, timestamps } = parse(text)?;
    let (mut nodes, mut pending) = (Vec::new(), vec![(head, None, 0)]);
    while let Some((node, parent, depth)) = pending.pop() {
        if depth == DEEPEST_TREE {
            return Err(Error::new(format!("the tree is deeper than the limit of {DEEPEST_TREE}")));
        }
        let NestedNode { id, function_name, url, line_number, hit_count, children } =
            serde_json::from_str(node.get()).map_err(|error| Error::new(error).within("a node of `head`"))?;
        pending.extend(children.into_iter().map(|child| (child, Some(id), depth + 1)));
        let line_number = line_number.map(|line| line.saturating_sub(1));
        let call_frame = CallFrame { function_name, url, line_number };
        nodes.push(Node { id, call_frame, hit_count, children: None, parent });
    }
    let time_deltas = timestamps.map(|times| {
        let earlier = times.first().into_iter().chain(&times);
        times.iter().zip(earlier).map(|(time, earlier)| time - earlier).collect()
    });
    Ok(File { nodes, start_time: 0.0, end_time: 0.0, samples, time_deltas })
}
