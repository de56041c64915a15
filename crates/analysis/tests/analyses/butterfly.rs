//! Callers and callees.

use dwell_analysis::Error;
use dwell_analysis::butterfly::{Butterfly, Neighbour};
use dwell_analysis::focus::Focus;
use dwell_profile::Profile;

use crate::made_up::profile;
use crate::residency::measure;

/// The focus's cost, then the callers and the callees as `name cost line=cost…`.
fn wings(profile: &Profile, focus: &str) -> (u64, Vec<String>, Vec<String>) {
    let measure = measure(profile);
    let butterfly = Butterfly::new(&measure, &Focus::find(&measure, Some(focus)).unwrap()).unwrap();
    let spell = |Neighbour { row, sites, .. }: &Neighbour| {
        let start = format!("{} {}", row.subject.name, row.inclusive.value);
        sites.iter().fold(start, |text, site| format!("{text} {}={}", site.line, site.inclusive.value))
    };
    let [callers, callees] =
        [&butterfly.callers, &butterfly.callees].map(|side| side.iter().map(spell).collect());
    (butterfly.focus.inclusive.value, callers, callees)
}

fn example() -> Profile {
    profile(&[
        ("main:1 > f:10 > g:20", 5),
        ("main:2 > f:11 ~ h:30", 3),
        ("other:5 > f:10 > g:21", 1),
        ("main:3 > g:20", 7),
    ])
}

#[test]
fn a_function_has_its_neighbours_with_their_call_sites() {
    let (cost, callers, callees) = wings(&example(), "f");
    assert_eq!(cost, 9);
    assert_eq!(callers, ["main 8 1=5 2=3", "other 1 5=1"]);
    assert_eq!(callees, ["g 6 10=6", "h 3 11=3"]);
}

#[test]
fn a_line_has_only_the_calls_that_pass_through_it() {
    let (cost, callers, callees) = wings(&example(), "app.c:10");
    assert_eq!(cost, 6);
    assert_eq!(callers, ["main 5 1=5", "other 1 5=1"]);
    assert_eq!(callees, ["g 6 10=6"]);
}

#[test]
fn a_line_without_samples_suggests_the_nearest_with_some() {
    let profile = example();
    let error = Focus::find(&measure(&profile), Some("src/app.c:12"));
    assert!(matches!(error, Err(Error::NoMatch { nearest, .. }) if nearest[0] == "src/app.c:11"));
}

#[test]
fn recursion_puts_no_neighbour_above_the_whole() {
    let (cost, callers, callees) = wings(&profile(&[("main:1 > f:2 > f:3 > f:2 > f:3 > f:4", 10)]), "f");
    assert_eq!(cost, 10);
    assert_eq!(callers, ["main 10 1=10", "f 10 2=10 3=10"]);
    assert_eq!(callees, ["f 10 2=10 3=10"]);
}

#[test]
fn arcs_stand_in_for_stacks() {
    let (cost, callers, callees) = wings(&crate::graph::of_arcs(), "work");
    assert_eq!(cost, 9);
    assert_eq!(callers, ["main 9 1=9"]);
    assert_eq!(callees, ["leaf 6 2=6"]);
}
