//! The pruned call graph.

use dwell_analysis::graph::{CallGraph, Edge, Pruning};
use dwell_profile::{Arc, Profile};

use crate::made_up::{MadeUp, profile};
use crate::residency::measure;

fn graph(profile: &Profile, max_nodes: usize) -> CallGraph {
    CallGraph::new(&measure(profile), Pruning { max_nodes, min_share: 0.01 }).unwrap()
}

fn edges(graph: &CallGraph) -> Vec<String> {
    let name = |node: usize| &graph.nodes[node].row.subject.name;
    let spell = |edge: &Edge| {
        format!(
            "{} {} {} {}",
            name(edge.from),
            if edge.direct { "->" } else { ".." },
            name(edge.to),
            edge.weight.value
        )
    };
    let mut edges: Vec<_> = graph.edges.iter().map(spell).collect();
    edges.sort();
    edges
}

/// Self costs and calls, as callgrind has them: `main` calls `work` twice, which calls `leaf` 50 times.
pub fn of_arcs() -> Profile {
    let mut made_up = MadeUp::new();
    for (name, value) in [("main", 1), ("work", 3), ("leaf", 6)] {
        made_up.add(name, value, 1);
    }
    for (site, callee, calls, value) in [("main:1", "work", 2, 9), ("work:2", "leaf", 50, 6)] {
        let caller = made_up.location(site);
        let profile = &mut made_up.builder.profile;
        let callee = profile.functions.find(|function| function.name == callee).unwrap();
        profile.arcs.push(Arc { caller, callee, thread: None, calls, values: vec![value] });
    }
    made_up.finish()
}

#[test]
fn functions_that_call_each_other_stay_apart_and_within_the_whole() {
    let graph = graph(&profile(&[("main > a > b > a > b > a > a", 6), ("main > a > b", 4)]), 10);
    assert_eq!(edges(&graph), ["a -> a 6", "a -> b 10", "b -> a 6", "main -> a 10"]);
    assert!(graph.nodes.iter().all(|node| node.row.inclusive.value == 10));
}

#[test]
fn a_function_that_the_compiler_split_does_not_call_itself() {
    assert_eq!(edges(&graph(&profile(&[("main ~ a > a > b ~ b", 5)]), 10)), ["a -> b 5", "main -> a 5"]);
}

#[test]
fn wrappers_give_way_to_the_functions_that_work_and_an_edge_spans_them() {
    let graph = graph(
        &profile(&[
            ("start > main > w1 > w2 > fork > a", 60),
            ("start > main > w1 > w2 > fork > w3 > b", 40),
        ]),
        4,
    );
    assert_eq!(edges(&graph), ["fork -> a 60", "fork .. b 40", "main .. fork 100"]);
    assert_eq!(graph.omitted, 4);
}

#[test]
fn a_function_with_many_small_callers_stays_connected() {
    let stacks: Vec<_> = (0..200).map(|caller| format!("main > c{caller} > malloc")).collect();
    let stacks: Vec<_> = stacks.iter().map(|stack| (stack.as_str(), 1)).collect();
    assert_eq!(edges(&graph(&profile(&stacks), 40)), ["main .. malloc 200"]);
}

#[test]
fn every_node_of_a_random_graph_is_reached_from_the_root() {
    let (mut made_up, mut random) = (MadeUp::new(), fastrand::Rng::with_seed(3));
    for _ in 0..2000 {
        let stack = (0..random.usize(1..8))
            .fold("main".to_owned(), |stack, _| format!("{stack} > f{}", random.u8(..120)));
        made_up.add(&stack, 1, 1);
    }
    let graph = graph(&made_up.finish(), 30);
    let mut reached = vec![0];
    for edge in &graph.edges {
        assert!(reached.contains(&edge.from));
        reached.extend(Some(edge.to).filter(|to| !reached.contains(to)));
    }
    assert_eq!(reached.len(), 30);
}

#[test]
fn arcs_give_totals_and_counts_of_calls() {
    let graph = graph(&of_arcs(), 10);
    let nodes: Vec<_> = graph.nodes.iter().map(|node| (node.row.inclusive.value, node.row.calls)).collect();
    assert_eq!(nodes, [(10, None), (9, Some(2)), (6, Some(50))]);
    assert_eq!(edges(&graph), ["main -> work 9", "work -> leaf 6"]);
}
