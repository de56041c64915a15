//! Calls without stacks, held to the stacks that they were derived from.

use std::collections::BTreeMap;

use dwell_analysis::butterfly::Butterfly;
use dwell_analysis::focus::Focus;
use dwell_analysis::graph::{CallGraph, Pruning};
use dwell_analysis::report::{GroupBy, Report, SortBy};
use dwell_analysis::summary::Summary;
use dwell_analysis::{Filter, Measure};
use dwell_profile::{Metric, Profile, Thread};

use crate::made_up::{MadeUp, counted, profile};
use crate::residency::measure;

const FUNCTIONS: u32 = 8;

/// Each row's self and inclusive cost.
fn rows(profile: &Profile, by: GroupBy) -> BTreeMap<String, (u64, u64)> {
    let rows = Report::new(&measure(profile), by, SortBy::Inclusive, None).rows.into_iter();
    rows.map(|row| (row.subject.name, (row.own.value, row.inclusive.value))).collect()
}

/// The cost of each call that a function makes.
fn callees(profile: &Profile, function: &str) -> BTreeMap<String, u64> {
    let measure = measure(profile);
    let butterfly = Butterfly::new(&measure, &Focus::find(&measure, Some(function)).unwrap()).unwrap();
    butterfly.callees.into_iter().map(|it| (it.row.subject.name, it.row.inclusive.value)).collect()
}

/// Stacks of the functions `f0` and up, each with an inlined one. Without recursion, calls only lead upwards.
fn random_stacks(seed: u64, recursive: bool) -> Profile {
    let (mut random, mut made_up) = (fastrand::Rng::with_seed(seed), MadeUp::new());
    for _ in 0..30 {
        let mut functions: Vec<_> = (0..random.u32(1..8)).map(|_| random.u32(..FUNCTIONS)).collect();
        if !recursive {
            functions.sort_unstable();
            functions.dedup();
        }
        let frame = |id| match random.u32(..3) {
            0 => format!("f{id}:{id}1 ~ inlined{id}:{id}2"),
            line => format!("f{id}:{id}{}", line + 2),
        };
        let stack = functions.into_iter().map(frame).collect::<Vec<_>>().join(" > ");
        made_up.add(&stack, random.u64(1..100), 1);
    }
    made_up.finish()
}

#[test]
fn without_recursion_calls_give_what_stacks_give() {
    for seed in 0..50 {
        let stacks = random_stacks(seed, false);
        let measured = counted(&stacks);
        for calls in [&measured, &Profile { totals: Vec::new(), ..measured.clone() }] {
            for by in [GroupBy::Function, GroupBy::Line, GroupBy::File, GroupBy::Module] {
                assert_eq!(rows(calls, by.clone()), rows(&stacks, by), "seed {seed}");
            }
            for function in rows(&stacks, GroupBy::Function).keys() {
                assert_eq!(callees(calls, function), callees(&stacks, function), "seed {seed}");
            }
        }
    }
}

#[test]
fn under_recursion_totals_are_exact_and_the_rest_lies_between_the_truth_and_its_host() {
    for seed in 0..50 {
        let stacks = random_stacks(seed, true);
        let (calls, truth) = (counted(&stacks), rows(&stacks, GroupBy::Function));
        let found = rows(&calls, GroupBy::Function);
        for (name, &(own, inclusive)) in &truth {
            let (_, host) = truth[&name.replace("inlined", "f")];
            assert!(found[name].0 == own && (inclusive..=host).contains(&found[name].1), "{seed} {name}");
            let bounds = callees(&calls, name);
            for (callee, cost) in callees(&stacks, name) {
                assert!((cost..=host).contains(&bounds[&callee]), "{seed} {name} {callee}");
            }
        }
        let (lines, total) = (rows(&calls, GroupBy::Line), measure(&stacks).total.value);
        for (name, (own, inclusive)) in rows(&stacks, GroupBy::Line) {
            assert!(lines[&name].0 == own && (inclusive..=total).contains(&lines[&name].1), "{seed} {name}");
        }
    }
}

#[test]
fn without_totals_a_cycle_bounds_its_functions_and_the_reader_is_told() {
    let stacks = profile(&[("main:1 > a:2 > b:4 > a:3 > b:4 > leaf:5", 10), ("main:1 > other:6", 90)]);
    let calls = Profile { totals: Vec::new(), ..counted(&stacks) };
    assert_eq!(rows(&calls, GroupBy::Function), rows(&stacks, GroupBy::Function));
    assert!(measure(&calls).gaps()[0].text.contains("upper bounds"));
    assert_eq!(measure(&counted(&stacks)).gaps(), []);
}

#[test]
fn an_edge_over_functions_that_were_left_out_has_no_figure() {
    let stacks = profile(&[("main > w1 > w2 > a", 60), ("main > b", 40)]);
    let calls = counted(&stacks);
    let graph = CallGraph::new(&measure(&calls), Pruning { max_nodes: 3, min_share: 0.01 }).unwrap();
    let name = |node: usize| graph.nodes[node].row.subject.name.as_str();
    let edges: Vec<_> =
        graph.edges.iter().map(|it| (name(it.from), name(it.to), it.measured, it.calls)).collect();
    assert_eq!(edges, [("main", "a", false, None), ("main", "b", true, Some(40))]);
}

#[test]
fn a_thread_keeps_its_own_calls_and_totals() {
    let mut made_up = MadeUp::new();
    made_up.add("run > work", 5, 1);
    let threads = &mut made_up.builder.profile.threads;
    made_up.thread = threads.push(Thread { tid: 2, name: "pool".into(), ..threads[made_up.thread].clone() });
    made_up.add("run > work", 7, 3);
    let filter = Filter { threads: vec!["pool".into()], ..Filter::default() };
    let kept = filter.apply(counted(&made_up.finish())).unwrap();
    let report = Report::new(&measure(&kept), GroupBy::Function, SortBy::Calls, None);
    let rows: Vec<_> =
        report.rows.iter().map(|it| (&*it.subject.name, it.inclusive.value, it.calls)).collect();
    assert_eq!(rows, [("work", 7, Some(3)), ("run", 7, None)]);
}

#[test]
fn what_needs_stacks_turns_to_the_sampled_metric_unless_another_was_asked_for() {
    let calls = counted(&profile(&[("main > a > leaf ~ tiny", 60), ("main > b > leaf", 40)]));
    let focus = Filter { focus: vec!["a".into()], ..Filter::default() };
    let kept = focus.apply(calls.clone()).unwrap();
    assert_eq!(
        (&*measure(&kept).metric().name, measure(&kept).total.value),
        (Metric::SAMPLED_INSTRUCTIONS, 60)
    );
    assert!(measure(&kept).gaps()[0].text.contains(Metric::SAMPLED_INSTRUCTIONS));
    let insisting = Filter { metric: Some(Metric::INSTRUCTIONS.into()), ..focus };
    assert!(
        insisting.apply(calls.clone()).unwrap_err().to_string().starts_with("--focus needs whole stacks")
    );
    assert!(Measure::of_stacks(&calls, None, "a tree").unwrap().has_stacks());
    assert!(Measure::of_stacks(&calls, Some(Metric::INSTRUCTIONS), "a tree").is_err());

    let hiding =
        |name: &str| Filter { hide: vec![name.into()], ..Filter::default() }.apply(calls.clone()).unwrap();
    assert!(measure(&hiding("tiny")).metric().exact && !measure(&hiding("leaf")).metric().exact);
    assert_eq!(rows(&hiding("tiny"), GroupBy::Function)["leaf"], (100, 100));
}

#[test]
fn the_summary_names_the_main_callers_and_the_calls() {
    let summary =
        Summary::new(&counted(&profile(&[("main > a > leaf", 60), ("main > b > leaf", 40)]))).unwrap();
    assert_eq!(summary.hot.len(), 1);
    assert_eq!((summary.hot[0].path.join(" "), summary.hot[0].calls), ("leaf a main".into(), Some(100)));
}
