//! Stacks are whole, and where they cannot be, that is said.

use crate::lab::{Lab, MAIN_SETTINGS, Setting};

/// The "mixed" case, in which both threads run and wait, has all its stacks whole.
pub fn assert_whole(lab: &Lab, program: &str) {
    for setting in MAIN_SETTINGS {
        lab.record(setting, &format!("-- ./{program} mixed 0.2"));
        lab.assert_path("--state running", "main;outer;middle;leaf", 0.35);
        lab.assert_path("--state running", "worker;outer;middle;leaf", 0.35);
        lab.assert_path("--state waiting", "main;sleeper", 0.3);
        lab.assert_path("--state waiting", "worker;sleeper", 0.3);
        let report = lab.report("");
        assert!(report.share("[truncated]") < 0.02, "{program}: {report}");
    }
}

fn assert_builds_are_whole(compilers: &[&str]) {
    let lab = Lab::new();
    for (number, compiler) in compilers.iter().enumerate() {
        lab.build(compiler, "stacks.c", &format!("build{number}"));
        assert_whole(&lab, &format!("build{number}"));
    }
}

#[test]
fn every_kind_of_build_gives_the_same_stacks() {
    assert_builds_are_whole(&[
        "cc -O2 -g",
        "cc -O0",
        "cc -O2 -no-pie -fcf-protection",
        "cc -O2 -static",
        "cc -O2 -static-pie",
        "cc -O2 -g -fno-asynchronous-unwind-tables",
        "cc -O2 -fno-asynchronous-unwind-tables",
    ]);
}

#[test]
#[ignore = "needs clang, gold, lld, mold and musl"]
fn every_linker_and_musl_give_the_same_stacks() {
    assert_builds_are_whole(&[
        "cc -O2 -g -fuse-ld=gold",
        "clang -O2 -g -fuse-ld=lld",
        "clang -O0 -fuse-ld=lld -no-pie",
        "cc -O2 -g -fuse-ld=mold",
        "musl-gcc -O2 -g",
        "musl-gcc -O2 -g -static",
    ]);
}

#[test]
#[ignore = "needs musl"]
fn a_signal_frame_is_crossed_without_unwind_data() {
    let lab = Lab::new();
    lab.build("musl-gcc -O2 -g", "stacks.c", "stacks");
    lab.record(Setting::Container, "-- ./stacks signal");
    lab.assert_path("--metric cpu --focus handler", "main;interrupted", 0.99);
}

#[test]
fn unusual_frames_are_crossed() {
    let lab = Lab::with("stacks");
    let cases = [
        ("signal", "--metric cpu", "main;interrupted"),
        ("signal", "--metric cpu", "handler;leaf"),
        ("realigned", "--metric cpu", "main;realigned;leaf"),
        ("vdso", "--metric cpu", "main;in_vdso"),
        ("assembly", "--metric cpu", "main;plain_assembly;leaf"),
        ("realigned-wait", "--state waiting --hide '[guessed]'", "main;realigned;sleeper"),
        ("alloca-wait", "--state waiting --hide '[guessed]'", "main;variable_frame;sleeper"),
        ("huge-frame", "--metric cpu --hide '[stitched]'", "main;huge_frame;leaf"),
    ];
    for (setting, (case, selection, path)) in
        MAIN_SETTINGS.into_iter().flat_map(|it| cases.map(|case| (it, case)))
    {
        lab.record(setting, &format!("-- ./stacks {case}"));
        lab.assert_path(selection, path, 0.93);
    }
}

#[test]
fn old_return_addresses_in_a_variable_frame_are_not_taken_for_its_caller() {
    let lab = Lab::with("stacks");
    for case in ["littered-wait", "wiped-wait"] {
        lab.record(Setting::Container, &format!("-- ./stacks {case}"));
        lab.assert_path("--state waiting --hide '[guessed]'", "main;variable_frame;sleeper", 0.93);
    }
}

#[test]
fn lazy_binding_is_crossed() {
    let lab = Lab::new();
    lab.build("cc -O2 -Wl,-z,lazy", "stacks.c", "stacks");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- env LD_BIND_NOT=1 ./stacks plt");
        lab.assert_path("--metric cpu", "main;through_plt", 0.93);
        assert!(lab.report("--metric cpu --by module").sum("share", |name| name.starts_with("ld-")) > 0.5);
    }
}

#[test]
fn ten_thousand_frames_reach_main_and_only_a_late_read_is_marked() {
    let lab = Lab::with("stacks");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./stacks deep 0.5 10000");
        let report = lab.report("--metric cpu --focus leaf");
        report.assert_share("main", 1.0, 0.01);
        report.assert_share("recurse", 1.0, 1e-9);
        report.assert_share("[stitched]", if report.0["sampler"] == "timer" { 0.0 } else { 1.0 }, 0.01);
        lab.assert_path(
            "--metric cpu --focus leaf --hide '[stitched]'",
            &format!("main;{}leaf", "recurse;".repeat(10_001)),
            0.99,
        );
    }
}

#[test]
fn stacks_cut_by_assembly_are_counted_and_explained() {
    let lab = Lab::with("stacks");
    for setting in MAIN_SETTINGS {
        let summary = crate::lab::text(&lab.record(setting, "-- ./stacks opaque").stderr);
        assert!(summary.contains("[truncated]") && summary.contains("unwind data"), "{summary}");
        lab.assert_path("--metric cpu", "[truncated];opaque_assembly;leaf", 0.93);
        let report = lab.report("--metric cpu");
        assert!(report.number("truncated") > 0.9 * report.number("samples"), "{report}");
    }
}

#[test]
#[ignore = "needs root"]
fn kernel_frames_appear_under_the_call_that_caused_them() {
    let lab = Lab::with("shares");
    lab.record(Setting::Plain, "-- ./shares phases 0.2");
    lab.report("--by module --metric cpu --focus in_kernel").assert_share("[kernel]", 1.0, 0.1);
    assert!(
        lab.report("--metric cpu --focus in_kernel").sum("share", |name| name.contains("random_bytes")) > 0.8
    );
}

#[test]
fn untouched_pages_in_a_frame_do_not_end_the_copy_of_the_stack() {
    let lab = Lab::new();
    lab.build("cc -O2 -g -fno-stack-clash-protection", "stacks.c", "stacks");
    lab.record(Setting::Plain, "-- ./stacks sparse-frame 0.5");
    lab.assert_path("--metric cpu", "main;sparse_frame;leaf", 0.6);
}
