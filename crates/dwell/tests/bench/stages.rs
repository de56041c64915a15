//! `--setup`, `--cleanup` and `--parameter-scan`.

use crate::Bench;

#[test]
fn a_shared_setup_runs_once_before_everything_and_its_cleanup_once_after() {
    let bench = Bench::new();
    bench.json("-w 1 -r 2 -s 'printf s >> log' -c 'printf c >> log' -L x a,b 'printf . >> log'");
    assert_eq!(bench.read("log"), "s......c");
}

#[test]
fn setups_that_overwrite_each_other_are_repeated() {
    let bench = Bench::new();
    bench.json(
        "-r 10 -L x a,b -s 'test ! -e app && echo {x} > app' -c 'grep {x} app && rm app' 'grep {x} app'",
    );
    assert!(!bench.file("app").exists());
}

#[test]
fn the_cleanup_runs_after_a_failure_and_its_own_failure_keeps_the_results() {
    let bench = Bench::new();
    for failing in ["false", "-s false true", "-p false true"] {
        bench.refuses(&format!("-c 'printf c >> log' {failing}"), "false");
    }
    assert_eq!(bench.read("log"), "ccc");
    let [results, complaint] = bench.expect(1, "-r 2 -c false true");
    assert!(results.contains("median") && complaint.contains("false"), "{results}{complaint}");
}

#[test]
fn a_scan_steps_without_rounding() {
    let bench = Bench::new();
    for (scan, expected) in [("1 3", "1 2 3"), ("0.3 0.7 -D 0.2", "0.3 0.5 0.7"), ("-0.5 1", "-0.5 0.5")] {
        let report = bench.json(&format!("-r 1 -P n {scan} 'true {{n}}'"));
        let values =
            report["results"].as_array().unwrap().iter().map(|it| it["parameters"]["n"].as_str().unwrap());
        assert_eq!(values.collect::<Vec<_>>().join(" "), expected);
    }
    for (scan, cause) in
        [("3 1", "upwards"), ("1 2 -D 0", "upwards"), ("1 x", "`x`"), ("1 9999999999", "up to 1000")]
    {
        bench.refuses(&format!("-P n {scan} true"), cause);
    }
}
