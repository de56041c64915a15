//! The regression gate, and the saved format.

use std::fs;

use serde_json::{Value, json};

use crate::{Bench, each};

/// A file as version 1 wrote it, which every later release must open. Its command took a microsecond.
const VERSION_1: &str = r#"{
  "format": "dwell-baseline",
  "version": 1,
  "machine": {"host": "elsewhere", "cpu": "Z80", "cpus": 1, "kernel": "2.0"},
  "results": [{"command": "true", "times": [1e-6, 1e-6, 1e-6, 1e-6, 1e-6]}]
}
"#;

fn holding(baseline: impl AsRef<[u8]>) -> Bench {
    let bench = Bench::new();
    fs::write(bench.file("b"), baseline).unwrap();
    bench
}

#[test]
fn a_regression_has_its_own_status_and_does_not_replace_its_baseline() {
    let bench = holding(VERSION_1);
    let [_, stderr] = bench.expect(3, "-r 30 --baseline b --save ./b --fail-over 5 --export-json out true");
    assert!(stderr.contains("regression: `true`") && bench.read("out").contains("slower"), "{stderr}");
    assert_eq!(bench.read("b"), VERSION_1);
    assert_eq!(bench.json("-r 30 --baseline b --fail-over 1e12 true")["verdict"], "slower");
}

#[test]
fn a_gain_passes_the_gate() {
    let bench = holding(VERSION_1.replace("1e-6", "100"));
    assert_eq!(bench.json("-r 30 --baseline b --fail-over 0 true")["verdict"], "faster");
}

#[test]
fn a_regression_keeps_its_status_when_nobody_reads_the_output() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let bench = holding(VERSION_1);
    let output = bench.command("-r 30 --baseline b --fail-over 5 true").stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn saved_times_are_found_by_name_and_the_older_file_is_kept() {
    let bench = holding(VERSION_1);
    let saved = each(&bench.json("-r 3 --save b true 'sleep 0.01'"), "/median");
    assert_eq!(bench.read("b.old"), VERSION_1);
    let report = bench.json("-r 3 --baseline b 'sleep 0.01' true");
    assert_eq!(each(&report, "/against_baseline/median"), [saved[1], saved[0]]);
    assert_eq!(report["foreign_baseline"], Value::Null);
    bench.refuses("--baseline b 'sleep 1'", "it has no `sleep 1`");
}

#[test]
fn a_baseline_from_another_machine_or_command_is_flagged() {
    let bench = holding(VERSION_1);
    let [text, _] = bench.expect(0, "-r 2 --baseline b 'sleep 0'");
    assert!(
        text.contains("another machine (processor: Z80") && text.contains("another command, `true`"),
        "{text}"
    );
    assert_eq!(bench.json("-r 2 --baseline b true")["foreign_baseline"]["host"], "elsewhere");
}

#[test]
fn a_baseline_that_went_through_windows_reads_the_same() {
    let marked = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.into_bytes(), wide] {
        let report = holding(bytes).json("-r 2 --baseline b true");
        assert_eq!(report["results"][0]["against_baseline"]["median"], json!(1e-6));
    }
}

#[test]
fn a_bad_baseline_is_refused_with_the_cause() {
    for (text, cause) in [
        (VERSION_1.replace("\"version\": 1", "\"version\": 2").replace("results", "other"), "update dwell"),
        (VERSION_1[..90].to_owned(), "damaged"),
        (String::new(), "damaged"),
        (r#"{"results": []}"#.to_owned(), "not written by `dwell bench --save`"),
        (VERSION_1.replace("[1e-6", "[-1"), "impossible"),
        (VERSION_1.replace("1e-6, ", ""), "fewer than 2"),
    ] {
        holding(text).refuses("--baseline b true", cause);
    }
}
