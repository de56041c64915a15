//! Files that the first release wrote from `stored/app.c`. They stand for those that users keep: never write them anew.

use std::fs::{self, File};

use dwell_profile::Profile;

use crate::lab::Lab;

/// Puts a stored profile in a lab, checks that every view takes it, and returns it.
fn open(name: &str, views: &[&str]) -> (Lab, Profile) {
    let lab = Lab::new();
    fs::copy(path(name), lab.path("profile.dwell")).unwrap();
    for view in ["report", "butterfly", "graph", "view --no-open"].iter().chain(views) {
        lab.shell(&format!("./dwell {view}"));
    }
    let profile = dwell_profile::file::read(File::open(path(name)).unwrap()).unwrap();
    // A reader that stops early says so in a note, and has lost the records at the end.
    let mut bytes = fs::read(path(name)).unwrap();
    bytes.pop();
    assert_ne!(dwell_profile::file::read(&bytes[..]).ok().map(|cut| cut.notes), Some(profile.notes.clone()));
    (lab, profile)
}

fn path(name: &str) -> String {
    format!("{}/tests/ship/stored/version-1/{name}", env!("CARGO_MANIFEST_DIR"))
}

const STACK_VIEWS: [&str; 4] = ["tree", "flame", "samples", "export --format folded"];

#[test]
fn a_recording_keeps_its_stacks_waits_and_code() {
    let (lab, profile) = open("record.dwell", &STACK_VIEWS);
    assert_eq!((profile.run.host.as_str(), profile.run.exit.map(|exit| exit.status())), ("example", Some(0)));
    assert!((0.049..0.075).contains(&lab.report("--state waiting").seconds("nap")));
    lab.assert_path("--metric cpu", "main;spin", 0.8);
    assert!(lab.shell("./dwell annotate -f spin").contains("app.c:9"));
}

#[test]
fn a_heap_profile_keeps_its_counts_and_history() {
    let (lab, profile) = open("heap.dwell", &STACK_VIEWS);
    let cost =
        |metric, function| lab.report(&format!("-m {metric}")).sum("inclusive", |name| name == function);
    assert_eq!([cost("alloc-count", "churn"), cost("alloc-bytes", "churn")], [1000.0, 64_000.0]);
    assert_eq!([cost("leaked-bytes", "leak"), cost("peak-bytes", "main")], [4096.0, 4096.0]);
    assert!(!profile.memory.is_empty() && !profile.sizes.is_empty());
}

#[test]
fn a_counted_profile_keeps_its_calls_jumps_and_cache_events() {
    let (lab, profile) = open("count.dwell", &["annotate -f spin", "tree"]);
    assert_eq!(lab.report("-m calls").sum("self", |name| name == "churn"), 1000.0);
    // The loop has 6 instructions, as objdump showed.
    assert_eq!((lab.report("").sum("self", |name| name == "spin") / 5e7).round(), 6.0);
    assert!(!profile.arcs.is_empty() && !profile.jumps.is_empty() && profile.metrics.len() > 10);
}

#[test]
fn a_merged_profile_keeps_its_labels() {
    let (lab, _) = open("merged.dwell", &STACK_VIEWS);
    for build in ["old", "new"] {
        assert!((0.049..0.075).contains(&lab.report(&format!("--label build={build}")).seconds("nap")));
    }
    assert_eq!(lab.report("--by label:host").share("example"), 1.0);
}

#[test]
fn an_imported_profile_keeps_its_arcs() {
    let (lab, profile) = open("arcs.dwell", &[]);
    let report = lab.report("");
    let main = |field| report.sum(field, |name| name == "main");
    assert_eq!((main("self"), main("inclusive"), profile.arcs.len()), (30.0, 7030.0, 1));
    assert_eq!(report.sum("calls", |name| name == "churn"), 1000.0);
}

#[test]
fn a_baseline_keeps_its_times() {
    let line = format!("./dwell bench --json --runs 2 --baseline '{}' true", path("baseline.json"));
    let result: serde_json::Value = serde_json::from_str(&Lab::new().shell(&line)).unwrap();
    let saved = result["results"][0]["against_baseline"]["median"].as_f64().unwrap();
    assert!((0.05..0.06).contains(&saved), "{saved}");
    assert_eq!(result["foreign_baseline"]["host"], "example");
}
