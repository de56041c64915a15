//! `dwell bench --metric instructions`.

use serde_json::{Value, json};

use crate::lab::{Lab, Setting, text};
use crate::spun;

fn bench(lab: &Lab, flags: &str, commands: &[&str]) -> (Option<i32>, String) {
    let output =
        lab.command(Setting::Plain, &format!("./dwell bench {flags}")).args(commands).output().unwrap();
    (output.status.code(), text(&output.stdout) + &text(&output.stderr))
}

#[test]
fn two_runs_give_an_exact_verdict_and_the_function_that_grew() {
    let commands = ["./known spin 1000000", "./known spin 1005000"];
    let (_, printed) = bench(&Lab::known(), "--json --metric instructions", &commands);
    let report: Value = serde_json::from_str(&printed).unwrap();
    let [old, new] = [0, 1].map(|index| &report["results"][index]);
    assert_eq!(new["median"].as_f64().unwrap() - old["median"].as_f64().unwrap(), 10_000.0);
    assert_eq!(new["times"], json!([new["median"], new["median"]]));
    assert_eq!((&report["verdict"], &report["low"]), (&json!("slower"), &report["high"]));
    let grown = json!([{"name": "spin", "before": spun(1_000_000), "after": spun(1_005_000)}]);
    assert_eq!(new["against_first"]["grown"], grown);
}

#[test]
fn the_gate_catches_half_a_percent_against_a_baseline() {
    let lab = Lab::known();
    let gate = "--metric instructions --baseline saved --fail-over 0.3";
    assert_eq!(bench(&lab, "--metric instructions --save saved", &["./known spin 1000000"]).0, Some(0));
    assert_eq!(bench(&lab, gate, &["./known spin 1000000"]).0, Some(0));
    let (status, printed) = bench(&lab, gate, &["./known spin 1005000"]);
    assert_eq!(status, Some(3));
    assert!(printed.lines().any(|line| line.contains("+10,000") && line.ends_with("spin")), "{printed}");
    let (status, printed) = bench(&lab, "--baseline saved", &["./known spin 1"]);
    assert!(status == Some(1) && printed.contains("saved with --metric instructions"), "{printed}");
}

#[test]
fn a_run_that_cannot_be_counted_is_an_error_even_if_failures_are_ignored() {
    let (status, printed) = bench(&Lab::known(), "--metric instructions --ignore-failure", &["./known gs"]);
    assert!(status == Some(1) && printed.contains("the gs register"), "{printed}");
}
