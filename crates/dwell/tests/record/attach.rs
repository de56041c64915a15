//! Joining a running process, and the samplers and counters that go with it.

use std::io::Write;
use std::process::Child;

use crate::lab::{Lab, SETTINGS, Setting, assert_refused, eventually, expect_line, spawn, text};

/// Attaches, and returns once sampling has begun.
pub fn attach(lab: &Lab, setting: Setting, options: &str, pid: u32) -> Child {
    let dwell = spawn(&mut lab.recorder(setting, &format!("{options} -p {pid}")));
    eventually(|| lab.command(Setting::Plain, "./dwell report").output().unwrap().status.success());
    dwell
}

/// Lets the "service" case do its work under an attached dwell, detaches, and sees it end well.
fn profile_service(lab: &Lab, setting: Setting, mut service: Child, pid: u32) {
    let dwell = attach(lab, setting, "", pid);
    service.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    expect_line(&mut service, "done");
    lab.shell(&format!("kill -INT {}", dwell.id()));
    let output = dwell.wait_with_output().unwrap();
    assert!(output.status.success() && text(&output.stderr).contains("compute"), "{output:?}");
    assert!(service.wait().unwrap().success());
    let report = lab.report("--metric cpu");
    ["left", "right", "compute"].iter().for_each(|name| report.assert_share(name, 0.33, 0.07));
    lab.assert_path("--metric cpu --focus compute", "main;compute;burn", 0.99);
}

#[test]
fn new_threads_and_children_of_a_deleted_program_are_followed() {
    let lab = Lab::with("shares");
    for setting in SETTINGS {
        lab.shell("cp shares service");
        let mut service = spawn(&mut lab.command(setting, "./service service 0.5"));
        expect_line(&mut service, "ready");
        lab.shell("rm service");
        let pid = service.id();
        profile_service(&lab, setting, service, pid);
    }
}

#[test]
#[ignore = "needs root and unshare"]
fn a_process_in_its_own_mount_and_pid_namespaces_has_its_names() {
    let lab = Lab::with("shares");
    let script =
        "mkdir -p inside; mount -t tmpfs none inside; cp shares inside/app; exec inside/app service 0.5";
    let mut service =
        spawn(lab.command(Setting::Plain, "unshare --mount --pid --fork --mount-proc sh -ec").arg(script));
    expect_line(&mut service, "ready");
    let pid = lab.shell(&format!("cat /proc/{0}/task/{0}/children", service.id())).trim().parse().unwrap();
    profile_service(&lab, Setting::Plain, service, pid);
}

#[test]
fn a_duration_ends_the_recording_and_so_does_the_end_of_the_process() {
    let lab = Lab::with("shares");
    let mut service = spawn(&mut lab.command(Setting::Container, "./shares pool 60 3 asleep"));
    eventually(|| std::fs::read_dir(format!("/proc/{}/task", service.id())).unwrap().count() == 4);
    lab.record(Setting::Container, &format!("--duration 0.5 -p {}", service.id()));
    let report = lab.report("");
    assert!(
        (report.seconds("idle") - 1.5).abs() < 0.3 && (report.seconds("sleep_long") - 0.5).abs() < 0.1,
        "{report}"
    );
    let mut dwell = attach(&lab, Setting::Container, "", service.id());
    service.kill().unwrap();
    assert!(dwell.wait().unwrap().success() && !service.wait().unwrap().success());
}

#[test]
fn killing_dwell_under_ptrace_never_leaves_the_process_stopped() {
    let lab = Lab::with("harmless");
    let mut busy = spawn(&mut lab.command(Setting::Container, "./harmless interrupt"));
    expect_line(&mut busy, "ready");
    for _ in 0..20 {
        let mut dwell = attach(&lab, Setting::Container, "-F 20000", busy.id());
        dwell.kill().unwrap();
        dwell.wait().unwrap();
    }
    lab.shell(&format!("kill -INT {}", busy.id()));
    assert_eq!(text(&busy.wait_with_output().unwrap().stdout), "received 1\n");
}

#[test]
fn a_process_that_is_gone_or_already_traced_gets_a_clear_error() {
    let lab = Lab::with("harmless");
    let mut traced = spawn(&mut lab.command(Setting::Container, "./harmless traced"));
    expect_line(&mut traced, "ready");
    let refusal = |pid: u32| lab.recorder(Setting::Container, &format!("-p {pid}")).output().unwrap();
    assert_refused(&refusal(traced.id()), "already traces it");
    traced.wait().unwrap();
    assert_refused(&refusal(traced.id()), "no such process");
}

#[test]
#[ignore = "needs root"]
fn someone_elses_process_gets_a_clear_error() {
    let lab = Lab::new();
    let mut theirs = spawn(&mut lab.command(Setting::Plain, "cat"));
    assert_refused(
        &lab.recorder(Setting::User, &format!("-p {}", theirs.id())).output().unwrap(),
        "belongs to user root",
    );
    theirs.wait().unwrap();
}

#[test]
#[ignore = "needs perf_event_paranoid 2"]
fn kernel_time_that_cannot_be_sampled_stays_in_the_total() {
    let lab = Lab::with("shares");
    lab.record(Setting::User, "--sampler perf -- ./shares phases 0.4");
    let report = lab.report("--metric cpu");
    assert!(
        (report.seconds("compute") - 0.4).abs() < 0.05 && report.seconds("[kernel time]") > 0.15,
        "{report}"
    );
}

#[test]
#[ignore = "needs root"]
fn each_event_is_a_metric_of_its_own() {
    let lab = Lab::with("shares");
    for sampler in ["perf", "timer"] {
        lab.record(
            Setting::Plain,
            &format!("--sampler {sampler} --event page-faults,context-switches -- ./shares faults 200000"),
        );
        let faults = lab.report("--metric page-faults");
        assert!(
            (faults.sum("inclusive", |name| name == "touch_pages") / 200_000.0 - 1.0).abs() < 0.1,
            "{faults}"
        );
        let switches = lab.report("--metric context-switches");
        assert!((switches.sum("inclusive", |name| name == "nap") / 500.0 - 1.0).abs() < 0.2, "{switches}");
    }
}

#[test]
#[ignore = "needs root"]
fn a_hardware_counter_works_where_it_exists_and_is_refused_with_an_alternative_elsewhere() {
    let lab = Lab::with("shares");
    let output =
        lab.recorder(Setting::Plain, "--event cycles,instructions -- ./shares pair").output().unwrap();
    if ["cpu", "cpu_core"]
        .iter()
        .any(|unit| std::path::Path::new("/sys/bus/event_source/devices").join(unit).exists())
    {
        lab.report("--metric cycles").assert_share("left", 0.5, 0.1);
        lab.report("--metric instructions").assert_share("left", 0.5, 0.15);
    } else {
        assert_refused(&output, "no such hardware counter; leave out --event");
    }
}

#[test]
fn doctor_says_what_is_denied_and_how_to_unlock_it() {
    let lab = Lab::new();
    let output = lab.command(Setting::Container, "./dwell doctor --json").output().unwrap();
    let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let check =
        |name: &str| found["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
    assert!(
        check("timer")["works"] == true
            && check("perf")["works"] == false
            && check("cycles")["works"] == false
    );
    assert!(check("perf")["text"].to_string().contains("PERFMON"));
    assert!(lab.shell("COLUMNS=80 ./dwell doctor").lines().all(|line| line.chars().count() <= 80));
}

#[test]
#[ignore = "needs Redis"]
fn two_hundred_rounds_of_attaching_leave_redis_answering() {
    let lab = Lab::new();
    let mut redis = spawn(
        &mut lab.command(Setting::Container, "redis-server --port 0 --unixsocket redis.sock --logfile log"),
    );
    eventually(|| lab.path("redis.sock").exists());
    let mut load = spawn(
        &mut lab
            .command(Setting::Plain, "redis-benchmark -s redis.sock -n 100000000 -c 8 --csv incr counter"),
    );
    for setting in SETTINGS.into_iter().cycle().take(200) {
        lab.record(setting, &format!("--duration 20ms -p {}", redis.id()));
    }
    assert_eq!(lab.shell("redis-cli -s redis.sock ping"), "PONG\n");
    assert!(load.try_wait().unwrap().is_none(), "the client gave up");
    load.kill().unwrap();
    redis.kill().unwrap();
    redis.wait().unwrap();
    assert!(!text(&load.wait_with_output().unwrap().stderr).contains("rror"));
}
