//! Call trees in both directions.

use dwell_analysis::Error;
use dwell_analysis::focus::Focus;
use dwell_analysis::tree::{CallTree, Label, MAX_DEPTH, Shape};
use dwell_profile::{Activity, Profile};

use crate::made_up::{MadeUp, profile};
use crate::residency::measure;

fn outline(profile: &Profile, shape: Shape) -> Vec<String> {
    let tree = CallTree::new(&measure(profile), &shape).unwrap();
    let line = |node: &dwell_analysis::tree::Node| {
        let (indent, mark) = (".".repeat(node.depth), if node.recursive { "*" } else { "" });
        format!("{indent}{}{mark} {} {}", node.label.name(profile), node.inclusive.value, node.own.value)
    };
    tree.nodes.iter().map(line).collect()
}

fn example() -> Profile {
    profile(&[
        ("main:1 > a > a ~ a > leaf", 50),
        ("main:2 > a", 10),
        ("main:3 ~ b > leaf", 38),
        ("main > x", 1),
        ("main > y", 1),
    ])
}

#[test]
fn top_down_merges_call_sites_and_direct_recursion_and_sums_up_small_branches() {
    let expected = ["main 100 0", ".a* 60 10", "..leaf 50 50", ".b 38 0", "..leaf 38 38", ".[2 smaller] 2 0"];
    assert_eq!(outline(&example(), Shape { min_share: 0.05, ..Shape::default() }), expected);
}

#[test]
fn inverted_leads_from_self_cost_to_the_callers() {
    let expected = [
        "leaf 88 88",
        ".a* 50 0",
        "..main 50 0",
        ".b 38 0",
        "..main 38 0",
        "a 10 10",
        ".main 10 0",
        "[2 smaller] 2 0",
    ];
    assert_eq!(outline(&example(), Shape { inverted: true, min_share: 0.05, start: None }), expected);
}

#[test]
fn a_tree_can_start_at_a_function() {
    let profile = example();
    let start = Focus::find(&measure(&profile), Some("a")).ok();
    assert_eq!(
        outline(&profile, Shape { start: start.clone(), ..Shape::default() }),
        ["a* 60 10", ".leaf 50 50"]
    );
    assert_eq!(outline(&profile, Shape { start, inverted: true, min_share: 0.0 }), ["a 60 10", ".main 60 0"]);
}

#[test]
fn straight_chains_fold_and_forks_do_not() {
    let profile =
        profile(&[("s > m > f > a > b", 600), ("s > m > f > c", 399), ("s > m > tiny", 1), ("other", 100)]);
    let tree = CallTree::new(&measure(&profile), &Shape { min_share: 0.01, ..Shape::default() }).unwrap();
    let chains = tree.chains().into_iter().map(|chain| {
        let names: String = tree.nodes[chain.nodes].iter().map(|node| node.label.name(&profile)).collect();
        format!("{} {names}", chain.depth)
    });
    assert_eq!(chains.collect::<Vec<_>>(), ["0 smf", "1 ab", "1 c", "0 other"]);
}

#[test]
fn each_node_knows_how_long_it_waited() {
    let mut made_up = MadeUp::new();
    made_up.add("main > io", 3, 1);
    made_up.state = Activity::Waiting.into();
    made_up.add("main > io > read", 5, 1);
    let profile = made_up.finish();
    let waits = |inverted| -> Vec<_> {
        let tree = CallTree::new(&measure(&profile), &Shape { inverted, ..Shape::default() }).unwrap();
        tree.nodes.iter().map(|node| (node.inclusive.value, node.waiting)).collect()
    };
    assert_eq!(waits(false), [(8, 5), (8, 5), (5, 5)]);
    assert_eq!(waits(true), [(5, 5), (5, 5), (5, 5), (3, 0), (3, 0)]);
}

#[test]
fn mutual_recursion_ends_in_a_marker_that_keeps_its_weight() {
    let profile = profile(&[(&["even > odd"; MAX_DEPTH].join(" > "), 7)]);
    let tree = CallTree::new(&measure(&profile), &Shape::default()).unwrap();
    let last = tree.nodes.last().unwrap();
    assert_eq!((last.label, last.depth, last.inclusive.value), (Label::Deeper, MAX_DEPTH, 7));
}

#[test]
fn a_profile_of_arcs_has_no_tree() {
    let profile = crate::graph::of_arcs();
    assert!(matches!(CallTree::new(&measure(&profile), &Shape::default()), Err(Error::NoStacks { .. })));
}
