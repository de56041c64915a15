//! However a run ends, its counts can be opened, and what cannot be counted is named.

use std::io::Write;

use serde_json::Value;

use crate::lab::{Lab, Setting, eventually, expect_line, spawn, text};
use crate::{METHODS, spun};

#[test]
fn a_program_that_a_signal_ends_leaves_its_counts_and_status() {
    let lab = Lab::known();
    for (method, signal) in METHODS.into_iter().flat_map(|it| [(it, libc::SIGKILL), (it, libc::SIGSEGV)]) {
        let output = lab.try_count(&format!("{method} ./known die {signal}"));
        assert_eq!(output.status.code(), Some(128 + signal));
        assert_eq!(lab.inclusive(["call_often", "nothing"]), [4003, 1000]);
    }
}

#[test]
fn when_dwell_is_killed_the_program_goes_on_and_the_saved_counts_open() {
    let lab = Lab::known();
    let mut dwell = spawn(&mut lab.command(Setting::Plain, "./dwell count ./known wait"));
    expect_line(&mut dwell, "ready");
    eventually(|| lab.path("profile.dwell").exists() && lab.calls(["nothing"]) == [1000]);
    let mut input = dwell.stdin.take().unwrap();
    dwell.kill().unwrap();
    dwell.wait().unwrap();
    input.write_all(b"\n").unwrap();
    expect_line(&mut dwell, "done");
    assert!(lab.shell("./dwell report").contains("still running"));
}

#[test]
fn what_cannot_be_translated_stops_the_program_and_is_named() {
    let output = Lab::known().try_count("./known gs");
    assert_eq!(output.status.code(), Some(125));
    assert!(text(&output.stderr).contains("the gs register"), "{output:?}");
}

#[test]
fn hundreds_of_threads_and_processes_are_all_counted() {
    let lab = Lab::known();
    lab.count("./known crowd 300");
    assert_eq!(lab.own(["spin", "after"]), [300 * spun(100); 2]);
}

#[test]
fn a_billion_calls_take_little_memory_and_a_small_file() {
    let lab = Lab::known();
    let timed = lab.shell("./dwell bench --json --runs 1 './dwell count ./known calls 1000000000'");
    let memory = serde_json::from_str::<Value>(&timed).unwrap()["results"][0]["max_rss"].as_u64().unwrap();
    assert_eq!(lab.calls(["nothing"]), [1_000_000_000]);
    assert!(memory < 200 << 20, "{memory}");
    assert!(lab.path("profile.dwell").metadata().unwrap().len() < 1 << 20);
}

#[test]
fn counts_that_cannot_be_written_go_to_the_temporary_folder() {
    let lab = Lab::known();
    let said = lab.shell(
        "TMPDIR=$PWD ./dwell count -q -o /dev/full ./known calls 1000 2>&1; mv dwell-*.dwell profile.dwell",
    );
    assert!(said.contains("No space left") && said.contains("instead"), "{said}");
    assert_eq!(lab.calls(["nothing"]), [1000]);
}
