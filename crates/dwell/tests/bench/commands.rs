//! What is run, how often, and what is counted.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{Bench, each};

const MIB: f64 = 1024.0 * 1024.0;
const PAGES_IN_MIB: f64 = 256.0;

fn with_spread() -> Bench {
    let bench = Bench::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/spread.c");
    assert!(
        Command::new("cc")
            .args([source, "-pthread", "-o"])
            .arg(bench.file("spread"))
            .status()
            .unwrap()
            .success()
    );
    bench
}

#[test]
fn each_command_has_its_own_peak_memory_and_none_of_dwells() {
    let peaks = each(&with_spread().json("-r 2 './spread 200' './spread 10' './spread 0'"), "/max_rss");
    for (peak, touched) in peaks.into_iter().zip([200.0, 10.0, 0.0]) {
        assert!((touched - 1.0..touched + 3.0).contains(&(peak / MIB)), "{peak} bytes for {touched} MiB");
    }
}

#[test]
fn work_in_threads_and_children_is_counted() {
    let report = with_spread().json("-r 2 './spread 4'");
    assert!(each(&report, "/user")[0] + each(&report, "/system")[0] >= 0.059, "{report}");
    assert!((each(&report, "/minor_faults")[0] / (3.0 * 4.0 * PAGES_IN_MIB) - 1.05).abs() < 0.05, "{report}");
    assert!(each(&report, "/voluntary_switches")[0] >= 1.0, "{report}");
}

#[test]
fn counters_cover_the_command_and_not_its_preparation_or_say_why_not() {
    let bench = with_spread();
    let arguments = "-r 3 -e page-faults -p './spread 8' './spread 4' './spread 1'";
    if let Err(cause) = dwell_record::Tally::open(&"page-faults".parse().unwrap(), 0) {
        return bench.refuses(arguments, &cause);
    }
    let report = bench.json(arguments);
    for (counted, faults) in
        each(&report, "/counters/page-faults").into_iter().zip(each(&report, "/minor_faults"))
    {
        assert!((counted - faults).abs() < 50.0, "{counted} against the kernel's {faults}");
    }
}

#[test]
fn rounds_are_shuffled_and_each_run_is_prepared() {
    let bench = Bench::new();
    let report = bench.json("-w 2 -r 40 -p 'printf . >> log' -L x a,b 'printf {x} >> log'");
    let log = bench.read("log");
    let mut rounds: Vec<_> = log.as_bytes().chunks(4).collect();
    assert_eq!((rounds.len(), report["results"][1]["times"].as_array().unwrap().len()), (42, 40));
    rounds.sort();
    rounds.dedup();
    assert_eq!(rounds, [b".a.b", b".b.a"]);
}

#[test]
fn parameter_lists_multiply_and_reach_names_and_preparations() {
    let bench = Bench::new();
    let report = bench.json(r"-r 1 -L a '-1,x\,y' -L b 3,4 -n 'try {a}' -p 'touch ./{a}{b}' 'rm ./{a}{b}'");
    let names: Value = report["results"].as_array().unwrap().iter().map(|it| it["command"].clone()).collect();
    assert_eq!(names, json!(["try -1 (b = 3)", "try x,y (b = 3)", "try -1 (b = 4)", "try x,y (b = 4)"]));
    assert_eq!(report["results"][3]["parameters"], json!({"a": "x,y", "b": "4"}));
}

#[test]
fn a_shell_is_used_only_where_it_is_needed_or_asked_for() {
    let bench = Bench::new();
    let report = bench.json("-r 1 \"touch 'a|b'\" 'cat | cat > c'");
    assert_eq!([0, 1].map(|index| &report["results"][index]["shell"]), [false, true]);
    bench.json("-r 1 -N 'touch $d'");
    assert!(["a|b", "c", "$d"].iter().all(|name| bench.file(name).exists()));
    assert_eq!(bench.json("-r 1 -S 'sh -e' true")["results"][0]["shell"], true);
}

#[test]
fn the_verdict_is_of_the_last_against_the_first() {
    let bench = Bench::new();
    let report = bench.json("-r 10 'sleep 0.2' true");
    assert_eq!(report["verdict"], "faster");
    assert!(each(&report, "/median")[0] >= 0.2);
    let [_, stderr] = bench.expect(3, "-r 10 --fail-over 50 true 'sleep 0.2'");
    assert!(stderr.contains("regression: `sleep 0.2`"), "{stderr}");
}

#[test]
fn the_budget_ends_the_rounds_but_not_before_the_fewest() {
    let report = Bench::new().json("--budget 1ms --min-runs 3 'sleep 0.002'");
    assert_eq!(
        (&report["stopped"], report["results"][0]["times"].as_array().unwrap().len()),
        (&json!("budget"), 3)
    );
}

#[test]
fn a_failing_command_stops_the_run_and_shows_its_own_stderr() {
    let bench = Bench::new();
    let [stdout, stderr] =
        bench.expect(1, "-p 'echo a long preamble >&2' 'echo >> log; echo oops >&2; exit 7'");
    assert!(stdout.is_empty() && stderr.ends_with("exited with status 7\n  oops\n"), "{stderr}");
    assert_eq!(bench.read("log"), "\n");
    assert!(bench.expect(1, "'seq 100000 >&2; false'")[1].ends_with("  99999\n  100000\n"));
    bench.refuses("'kill -TERM $$'", "was ended by SIGTERM");
    bench.refuses("-i -p false true", "`false` exited with status 1");
    assert_eq!(bench.json("-i -r 2 false")["results"][0]["exit_codes"], json!([1, 1]));
}

#[test]
fn ctrl_c_keeps_the_complete_rounds_and_saves_no_baseline() {
    let bench = Bench::new();
    // The fourth run signals the process group, as a terminal would.
    let mut command =
        bench.command("--json -r 9 --save b 'printf x >> log; [ $(cat log) != xxxx ] || kill -INT 0'");
    // SAFETY: the closure makes one system call. A test run in the background inherits an ignored SIGINT.
    unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
    let output = command.process_group(0).stdin(Stdio::null()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["stopped"]), (Some(130), &json!("interrupted")));
    assert_eq!(report["results"][0]["exit_codes"], json!([0, 0, 0]));
    assert!(!bench.file("b").exists());
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let bench = Bench::new();
    for (arguments, cause) in [
        ("''", "empty"),
        ("\"echo 'a\"", "unclosed quote"),
        ("-p a -p b -p c true", "--prepare once"),
        ("-n a true", "--command-name once"),
        ("-L a 1 -L a 2", "two lists"),
        ("-m 9 -M 3", "--min-runs"),
        ("--fail-over 5", "needs --baseline"),
        ("-r 1 --save b", "at least 2 runs"),
        ("--save no/b", "cannot write no/b"),
        ("--export-csv .", "cannot write ."),
        ("--save b --export-json b", "is the baseline"),
        ("--baseline b", "No such file"),
    ] {
        bench.refuses(&format!("{arguments} 'touch ran'"), cause);
        assert!(!bench.file("ran").exists(), "{arguments}");
    }
    bench.refuses("./absent", "was not found");
    bench.refuses("/", "permission denied");
}
