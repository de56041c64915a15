//! A daemon that forks twice, closes its descriptors, gives up root and never exits.

use crate::{CALLS, Project, request};

fn a_daemon_counts_after_its_warm_up(compiler: &'static str) {
    let project = Project::new(compiler);
    project.shell("mkfifo in out");
    let daemon = ["--serve", "./app serve", "--ready", "true"];
    let work = ["--warmup", &request(500), "--train", &request(CALLS), "--verify", &request(250)];
    let result = project.json(&[&daemon[..], &work, &["--figure", r"(\d+) requests"]].concat());
    assert!(project.has_calls(CALLS) && project.daemon_is_gone(), "{result}");
    assert_eq!([&result["verdict"], &result["kept"]], ["same", "baseline"]);
    assert_eq!(result["after"].as_f64().unwrap().round(), 250.0);
}

#[test]
fn a_daemon_counts_after_its_warm_up_with_the_c_compiler() {
    a_daemon_counts_after_its_warm_up("cc");
}

#[test]
#[ignore = "needs clang-19"]
fn a_daemon_counts_after_its_warm_up_with_clang() {
    a_daemon_counts_after_its_warm_up("clang-19");
}

#[test]
#[ignore = "needs gcc and bolt-19"]
fn bolt_trains_a_daemon_too() {
    let project = Project::new("gcc");
    project.shell("mkfifo in out");
    let score = "if grep -q bolt.org app; then echo 200; else echo 100; fi";
    let daemon = ["--serve", "./app serve", "--ready", &request(0), "--train", &request(CALLS)];
    let result =
        project.json(&[&daemon[..], &["--verify", score, "--figure", r"\d+", "--try=bolt"]].concat());
    assert_eq!(result["kept"], "pgo+bolt", "{result}");
    assert!(project.calls_in_bolts_profile() == CALLS && project.daemon_is_gone());
}

#[test]
fn a_service_is_trained_and_left_with_the_build_that_stays_after_a_failure_too() {
    let (project, _) = Project::built();
    project.shell("mkfifo in out orders");
    // What this manager starts is no descendant of dwell's, and has none of its variables.
    let manage = "while read order; do $order; done <> orders";
    let mut manager = project.command("timeout").args(["100", "sh", "-c", manage]).spawn().unwrap();
    let deploy = "rm -f pid ../installed; cp $DWELL_ARTIFACT ../installed; echo ../installed serve > orders";
    let stop = "kill -9 $(cat pid); while test -e /proc/$(cat pid)/exe; do sleep 0.01; done";
    let hooks = ["--deploy", deploy, "--ready", "test -s pid", "--stop", stop];
    let is_left_in_order = || project.read("../installed") == project.read("app") && project.daemon_is_gone();

    project.refuses(&[&hooks[..], &["--train", "false"]].concat(), "deploying the build that stays");
    assert!(is_left_in_order());
    project.json(&[&hooks[..], &["--train", &request(CALLS)]].concat());
    assert!(project.has_calls(CALLS) && is_left_in_order());
    project.shell("echo exit > orders");
    manager.wait().unwrap();
}
