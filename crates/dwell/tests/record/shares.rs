//! The time goes to the right functions, threads and states.

use crate::lab::{Lab, MAIN_SETTINGS, SETTINGS, Setting, measured, text};

#[test]
fn computing_kernel_work_sleeps_locks_and_pipes_get_their_true_shares() {
    let lab = Lab::with("shares");
    for setting in SETTINGS {
        let phases = measured(&lab.record(setting, "-- ./shares phases 0.5"));
        let (report, total) = (lab.report("--thread shares"), phases.values().sum::<f64>());
        assert_eq!(phases.len(), 6);
        for (phase, seconds) in phases {
            report.assert_share(&phase, seconds / total, 0.03);
        }
        lab.assert_path("--thread shares --state futex", "main;wait_for_lock", 0.99);
        lab.assert_path("--thread shares --state read", "main;read_pipe", 0.9);
        let states = lab.report("--by state --focus sleep_long");
        assert!(
            states.sum("share", |name| name.starts_with("waiting in") && name.contains("nanosleep")) > 0.9,
            "{states}"
        );
    }
}

#[test]
fn two_equally_busy_threads_read_half_each_and_the_sampler_is_named() {
    let lab = Lab::with("shares");
    for setting in SETTINGS {
        let summary = text(&lab.record(setting, "-- ./shares pair").stderr);
        let report = lab.report("--metric cpu");
        report.assert_share("left", 0.5, 0.03);
        report.assert_share("right", 0.5, 0.03);
        assert!((report.number("total") / 1e9 - 0.8).abs() < 0.03, "{report}");
        assert!(
            summary.contains(&format!("the {} sampler", report.0["sampler"].as_str().unwrap())),
            "{summary}"
        );
    }
}

#[test]
fn two_threads_on_one_cpu_are_runnable_half_of_the_time() {
    let lab = Lab::with("shares");
    for setting in MAIN_SETTINGS {
        let script = "taskset -c \"$(taskset -cp $$ | sed 's/.*[ ,-]//')\" ./shares pair";
        assert!(lab.recorder(setting, "-q -- sh -c").arg(script).status().unwrap().success());
        let states = lab.report("--by state --focus left");
        assert!(
            states.share("runnable") > 0.4 && states.share("runnable") + states.share("running") > 0.99,
            "{states}"
        );
    }
}

#[test]
fn threads_that_live_300_microseconds_get_their_share() {
    let lab = Lab::with("shares");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./shares brief 1.5");
        let report = lab.report("--metric cpu");
        let (brief, steady) = (report.seconds("brief"), report.seconds("compute"));
        assert!((brief / (brief + steady) - 0.5).abs() < 0.05, "{report}");
    }
}

#[test]
fn a_thread_that_runs_only_between_the_kernels_ticks_is_sampled_and_unharmed() {
    let lab = Lab::with("shares");
    lab.record(Setting::Container, "-F 2000 -- ./shares between-ticks 1.5");
    let report = lab.report("--metric cpu --ignore in_kernel");
    // On a busy machine dwell seldom runs at the same time as the thread, and a few samples stand for all.
    assert!(report.share("after_each_tick") > 0.6 && report.share("half_and_half") > 0.3, "{report}");
}

#[test]
fn threads_that_compete_and_keep_reading_their_cpu_clocks_are_sampled() {
    let lab = Lab::with("shares");
    let script = "taskset -cp \"$(taskset -cp $$ | sed 's/.*[ ,-]//')\" $$; ./shares compute 0.4 & ./shares own-clock 0.3; wait";
    assert!(lab.recorder(Setting::Container, "-q -- sh -c").arg(script).output().unwrap().status.success());
    let report = lab.report("--metric cpu");
    assert!(report.seconds("watch_own_clock") > 0.24, "{report}");
}

#[test]
fn two_copies_of_one_program_keep_their_own_hot_functions() {
    let lab = Lab::with("stacks");
    for setting in MAIN_SETTINGS {
        let script = "./stacks plain 0.4 & ./stacks vdso 0.4; wait";
        assert!(lab.recorder(setting, "-q -- sh -c").arg(script).status().unwrap().success());
        let report = lab.report("--metric cpu");
        report.assert_share("leaf", 0.5, 0.04);
        report.assert_share("in_vdso", 0.5, 0.04);
        let processes = lab.report("--metric cpu --by process");
        assert_eq!(
            processes
                .rows()
                .iter()
                .filter(|row| row["name"].as_str().unwrap().starts_with("stacks ("))
                .count(),
            2
        );
    }
}

#[test]
fn an_idle_pool_is_counted_and_does_not_drown_the_summary() {
    let lab = Lab::with("shares");
    for setting in MAIN_SETTINGS {
        let summary = text(&lab.record(setting, "-- ./shares pool 1 200").stderr);
        assert!(
            summary.lines().count() < 24 && summary.lines().all(|line| line.chars().count() <= 80),
            "{summary}"
        );
        assert!(
            summary.contains("compute") && summary.contains("×200") && !summary.contains("_start"),
            "{summary}"
        );
        let report = lab.report("");
        assert!((report.seconds("idle") / report.seconds("main") / 200.0 - 1.0).abs() < 0.1, "{report}");
    }
}

#[test]
fn waits_of_a_few_microseconds_keep_their_stacks() {
    let lab = Lab::with("shares");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./shares ping-pong 100000");
        let report = lab.report("");
        assert!(report.share("ping") > 0.4 && report.share("pong") > 0.4, "{report}");
    }
}

#[test]
fn a_program_that_lasts_a_moment_is_said_to_have_too_few_samples() {
    let lab = Lab::new();
    for setting in MAIN_SETTINGS {
        let summary = text(&lab.record(setting, "-- true").stderr);
        assert!(summary.contains("Too few samples") && summary.contains("longer"), "{summary}");
    }
}

#[test]
fn only_the_region_that_the_program_marks_is_recorded() {
    let lab = Lab::with("shares");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "--paused -- ./shares region");
        let report = lab.report("--metric cpu");
        report.assert_share("compute", 1.0, 0.03);
        assert!((report.number("total") / 1e9 - 0.4).abs() < 0.03, "{report}");
    }
}

#[test]
fn delay_and_duration_bound_the_total_and_the_program_runs_on() {
    let lab = Lab::with("shares");
    lab.record(Setting::Container, "--delay 300ms --duration 0.5 -- ./shares pool 1.5 0 asleep");
    let report = lab.report("");
    assert!((report.seconds("sleep_long") - 0.5).abs() < 0.1, "{report}");
    assert_eq!(lab.report("--to 0.29").number("total"), 0.0);
}
