//! The program behaves as it does without dwell, and is followed wherever it goes.

use std::os::unix::process::CommandExt;

use crate::lab::{Lab, MAIN_SETTINGS, Setting, expect_line, spawn, text};

#[test]
fn waits_are_not_interrupted_and_transfers_are_not_cut_short() {
    let lab = Lab::with("harmless");
    let ptrace = (Setting::Container, "--sampler ptrace -F 5000");
    for (setting, options) in [(Setting::Plain, ""), (Setting::Container, ""), ptrace] {
        for case in ["waits", "transfers"] {
            lab.record(setting, &format!("{options} -- ./harmless {case}"));
        }
        assert!(lab.report("--metric cpu").share("main") > 0.3);
    }
}

#[test]
fn programs_that_change_their_surroundings_are_unharmed_and_still_sampled() {
    let lab = Lab::with("harmless");
    for case in ["signals", "small-stack", "close-all", "empty-environment", "daemon"] {
        lab.shell(&format!("./harmless {case}"));
        for setting in MAIN_SETTINGS {
            lab.record(setting, &format!("-- ./harmless {case}"));
            let report = lab.report("--metric cpu");
            assert!((report.seconds("work") - 0.2).abs() < 0.04, "{case}: {report}");
        }
    }
}

#[test]
fn a_fork_with_two_gigabytes_touched_finishes() {
    let lab = Lab::with("harmless");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./harmless big-fork");
        assert!((lab.report("--metric cpu").seconds("work") - 0.2).abs() < 0.04);
    }
}

#[test]
fn five_hundred_short_processes_are_all_counted_under_one_module() {
    let lab = Lab::with("harmless");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./harmless many 500");
        let report = lab.report("--metric cpu");
        assert!((report.seconds("burn") - 1.0).abs() < 0.25, "{report}");
        assert_eq!(report.rows().iter().filter(|row| row["name"] == "main").count(), 1);
        let mut pids: Vec<_> =
            lab.report("--by process").rows().iter().map(|row| row["id"].as_u64()).collect();
        pids.sort_unstable();
        pids.dedup();
        assert!(pids.len() > 150, "{} processes", pids.len());
    }
}

#[test]
fn a_static_child_is_sampled_although_the_timer_cannot_enter_it() {
    let lab = Lab::new();
    lab.build("cc -O2 -static", "stacks.c", "stacks");
    for setting in [Setting::User, Setting::Container] {
        lab.record(setting, "-- env ./stacks plain 0.5");
        lab.assert_path("--metric cpu --process stacks", "main;outer;middle;leaf", 0.8);
    }
}

#[test]
#[ignore = "needs libc6-i386"]
fn the_loader_of_a_32_bit_program_has_nothing_to_complain_about() {
    let lab = Lab::new();
    for (setting, launcher) in MAIN_SETTINGS.into_iter().flat_map(|setting| [(setting, ""), (setting, "env")])
    {
        let output = lab.record(setting, &format!("-q -- {launcher} /lib32/libc.so.6"));
        assert!(text(&output.stdout).contains("GNU C Library") && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn however_the_program_ends_its_status_is_kept_and_its_profile_usable() {
    let lab = Lab::with("harmless");
    for setting in MAIN_SETTINGS {
        for (case, status) in
            [("exit", 3), ("_exit", 4), ("raise 6", 134), ("raise 15", 143), ("raise 9", 137)]
        {
            let output = lab.recorder(setting, &format!("-q -- ./harmless {case}")).output().unwrap();
            assert_eq!((output.status.code(), text(&output.stderr)), (Some(status), String::new()));
            lab.assert_path("--metric cpu", "main;work", 0.9);
        }
    }
}

#[test]
fn streams_descriptors_limits_and_signals_are_those_of_a_plain_run() {
    let lab = Lab::new();
    let script = "cat; ls /proc/self/fd; ulimit -n; cat /proc/self/timerslack_ns; grep -E 'Sig(Blk|Ign)' /proc/self/status >&2";
    for setting in MAIN_SETTINGS {
        let run = |mut command: std::process::Command| {
            command.arg(script).stdin(std::fs::File::open("/etc/passwd").unwrap()).output().unwrap()
        };
        assert_eq!(run(lab.recorder(setting, "-q -- sh -c")), run(lab.command(setting, "sh -c")));
    }
}

#[test]
fn an_interrupt_reaches_the_program_once_and_gives_a_summary() {
    let lab = Lab::with("harmless");
    for whole_group in ["-", ""] {
        let mut dwell = spawn(lab.recorder(Setting::Container, "-- ./harmless interrupt").process_group(0));
        expect_line(&mut dwell, "ready");
        lab.shell(&format!("kill -INT {whole_group}{}", dwell.id()));
        let output = dwell.wait_with_output().unwrap();
        assert_eq!(text(&output.stdout), "received 1\n");
        assert!(text(&output.stderr).contains("work ← main"));
    }
}
