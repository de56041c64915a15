//! Crowds, kills and a full disk, for `record` and `heap` alike.

use std::io::Read;
use std::time::Duration;

use crate::lab::{Lab, MAIN_SETTINGS, Setting, assert_refused, eventually, expect_line, spawn, text};

/// Each way of recording, and who uses it.
const TOOLS: [(Setting, &str); 3] =
    [(Setting::Plain, "record"), (Setting::Container, "record"), (Setting::Container, "heap")];

fn leaked(lab: &Lab) -> f64 {
    lab.report("--limit 0 --metric leaked-bytes").sum("inclusive", |name| name == "member")
}

#[test]
fn thousands_of_threads_that_work_briefly_and_then_wait_are_all_accounted_for() {
    let lab = Lab::with("crowd");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./crowd threads 2000");
        let report = lab.report("--metric cpu --limit 0");
        assert!((0.2..0.6).contains(&report.seconds("member")), "{setting:?}: {report}");
        assert_eq!(lab.report("--by thread --limit 0").rows().len(), 2001);
    }
    lab.shell("./dwell heap -q ./crowd threads 2000");
    assert_eq!(leaked(&lab), 2_000_000.0);
}

#[test]
fn threads_that_start_while_samples_are_being_lost_are_found_later() {
    let lab = Lab::with("crowd");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./crowd unseen 100");
        assert_eq!(lab.report("--by thread --limit 0").rows().len(), 101, "{setting:?}");
    }
}

#[test]
fn the_allocations_of_hundreds_of_short_processes_all_count() {
    let lab = Lab::with("crowd");
    lab.shell("./dwell heap -q ./crowd processes 300");
    assert_eq!(leaked(&lab), 300_000.0);
}

#[test]
fn whenever_dwell_is_killed_the_program_finishes_and_the_file_opens() {
    let (lab, mut random) = (Lab::with("crowd"), fastrand::Rng::with_seed(1));
    for (setting, tool) in TOOLS {
        lab.shell("rm -f profile.dwell*");
        let mut dwell = spawn(&mut lab.command(setting, &format!("./dwell {tool} -q ./crowd restless 0.5")));
        expect_line(&mut dwell, "ready");
        eventually(|| lab.command(Setting::Plain, "./dwell report").output().unwrap().status.success());
        std::thread::sleep(Duration::from_millis(random.u64(..300)));
        dwell.kill().unwrap();
        let mut rest = String::new();
        dwell.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
        dwell.wait().unwrap();
        assert_eq!((&*rest, &lab.report("").0["command"][1]), ("done\n", &"restless".into()), "{tool}");
    }
}

#[test]
fn whenever_the_program_is_killed_its_status_and_its_profile_are_kept() {
    let (lab, mut random) = (Lab::with("crowd"), fastrand::Rng::with_seed(2));
    for (setting, tool) in TOOLS {
        lab.shell("rm -f profile.dwell*");
        let script = "echo $$ > pid; exec ./crowd restless 60";
        let mut dwell = spawn(lab.command(setting, &format!("./dwell {tool} -q sh -c")).arg(script));
        expect_line(&mut dwell, "ready");
        std::thread::sleep(Duration::from_millis(random.u64(100..300)));
        lab.shell("kill -KILL $(cat pid); rm pid");
        assert_eq!(dwell.wait().unwrap().code(), Some(137));
        let metric = if tool == "heap" { "alloc-count" } else { "wall" };
        assert!(lab.report(&format!("--limit 0 --metric {metric}")).share("main") > 0.0, "{tool}");
    }
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_disk_that_fills_up_keeps_what_was_written_and_a_full_one_keeps_the_last_recording() {
    let lab = Lab::with("crowd");
    let on_small_disk = |script: String| {
        let script = format!("mkdir -p disk; mount -t tmpfs -o size=256k none disk; {script}");
        lab.command(Setting::Plain, "unshare -m sh -ec").arg(script).output().unwrap()
    };
    let fill = "cat /dev/zero > disk/filler 2> /dev/null || true";
    for (tool, metric) in [("record", "wall"), ("heap", "alloc-count")] {
        let has_main = format!("./dwell report --limit 0 --metric {metric} disk/p 2>&1 | grep -qw main");
        let output = on_small_disk(format!(
            "./dwell {tool} -q -o disk/p ./crowd restless 20 & for try in $(seq 200); do {has_main} && break; sleep 0.05; done; \
             {fill}; sleep 1; kill $!; wait $! || cp disk/p profile.dwell"
        ));
        assert!(output.status.success() && text(&output.stderr).contains("No space left"), "{output:?}");
        assert!(lab.report(&format!("--limit 0 --metric {metric}")).share("main") > 0.0);

        let refused = format!("./dwell {tool} -o disk/p echo ran || ! grep -q precious disk/p");
        assert_refused(&on_small_disk(format!("echo precious > disk/p; {fill}; {refused}")), "No space left");
    }
}
