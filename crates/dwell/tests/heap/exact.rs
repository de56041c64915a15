//! Counts, sizes, stacks and the peak.

use std::fs::File;

use dwell_profile::Profile;
use unicode_width::UnicodeWidthStr;

use crate::lab::{Lab, SETTINGS, Setting, eventually, expect_line, spawn};
use crate::succeeded;

pub fn read(lab: &Lab) -> Option<Profile> {
    dwell_profile::file::read(File::open(lab.path("profile.dwell")).ok()?).ok()
}

#[test]
fn every_metric_is_exact_for_every_kind_of_user() {
    let lab = Lab::with("heap");
    for setting in SETTINGS {
        succeeded(&lab.heap_command(setting, "./heap known").output().unwrap());
        lab.assert_known(&format!("{setting:?}"));
    }
    let profile = read(&lab).unwrap();
    let class =
        |bound| profile.sizes.iter().find(|class| class.bound == bound).map(|it| (it.count, it.bytes));
    assert_eq!([class(32), class(2 << 20)], [Some((1000, 24_000)), Some((2, 4_000_000))]);
    let heights =
        profile.memory.iter().map(|snapshot| snapshot.live.iter().map(|(_, bytes)| bytes).sum::<u64>());
    assert_eq!(heights.max(), Some(4_005_000));
}

#[test]
fn the_peak_is_the_one_moment_at_which_two_threads_overlap() {
    let lab = Lab::with("heap");
    lab.heap("./heap alternate");
    assert_eq!(lab.values("peak-bytes", ["early", "late"]), [1_000_000; 2]);
}

#[test]
fn blocks_that_change_threads_are_all_accounted_for() {
    let lab = Lab::with("heap");
    lab.heap("./heap swap");
    assert_eq!(lab.values("alloc-count", ["hold"]), [800_000]);
    assert_eq!(lab.values("leaked-bytes", ["swap_blocks"]), [0]);
    // Four blocks lie on the shelf, and each thread can have one in hand.
    assert!((10_000..=16_000).contains(&lab.values("peak-bytes", ["swap_blocks"])[0]));
}

#[test]
fn threads_a_child_and_its_next_program_all_count_once() {
    let lab = Lab::with("heap");
    lab.heap("./heap family");
    let sites = ["early", "in_thread", "in_child", "after_exec"];
    assert_eq!(lab.values("alloc-bytes", sites), [4_000_000, 300_000, 20_000, 300_000]);
    assert_eq!(lab.values("leaked-bytes", sites), [4_000_000, 300_000, 20_000, 300_000]);
    assert_eq!(lab.values("peak-bytes", sites), [4_000_000, 300_000, 0, 300_000]);
}

#[test]
fn programs_that_run_one_after_another_do_not_add_up_at_the_peak() {
    let lab = Lab::with("heap");
    lab.shell("./dwell heap -q sh -c 'for i in 1 2 3 4 5; do ./heap executed; done'");
    assert_eq!(lab.values("peak-bytes", ["after_exec"]), [300_000]);
    assert_eq!(lab.values("leaked-bytes", ["after_exec"]), [1_500_000]);
}

#[test]
fn heap_mapped_and_resident_sizes_agree_and_the_summary_fits_a_screen() {
    let lab = Lab::with("heap");
    let mut dwell = spawn(&mut lab.heap_command(Setting::Plain, "./heap both"));
    expect_line(&mut dwell, "ready");
    let last = || read(&lab).and_then(|mut profile| profile.memory.pop());
    eventually(|| last().is_some_and(|it| it.resident > 200_000_000 && it.mapped == 100_000_000));
    assert!(last().unwrap().resident < 210_000_000);
    let summary = succeeded(&dwell.wait_with_output().unwrap());
    assert_eq!(lab.values("peak-bytes", ["hold", "map_some"]), [100_000_000, 0]);
    assert_eq!(lab.values("mapped-bytes", ["hold", "map_some"]), [0, 100_000_000]);
    assert!(summary.contains("95.4 MiB heap, 95.4 MiB mapped, 19"), "{summary}");
    assert!(summary.contains(": mapped") && summary.contains("::::"), "{summary}");
    assert!(summary.lines().count() < 24 && summary.lines().all(|line| line.width() <= 80), "{summary}");
}

#[test]
fn mappings_count_while_they_can_be_used() {
    let lab = Lab::with("heap");
    lab.heap("./heap pages");
    assert_eq!(lab.values("mapped-bytes", ["commit", "map_some", "enlarge"]), [8 << 12, 7 << 12, 16 << 12]);
}

#[test]
fn unusual_stacks_are_whole_and_wrong_unwind_data_only_cuts_one() {
    let lab = Lab::new();
    for flags in ["-O2 -fomit-frame-pointer", "-O0", "-O2 -fno-omit-frame-pointer -no-pie -fno-pie"] {
        lab.build(&format!("cc -g {flags}"), "heap.c", "heap");
        assert!(!lab.heap("./heap stacks").contains("not seen"));
        let paths = [
            (format!("main;odd_stacks{}", ";recurse".repeat(20_001)), 11),
            ("main;odd_stacks;narrow;same_depth;hold".into(), 130),
            ("main;odd_stacks;wide;same_depth;hold".into(), 130),
            ("main;odd_stacks;realigned;hold".into(), 170),
            ("main;odd_stacks;jump_out;hold".into(), 31),
            ("main;odd_stacks;hold".into(), 37),
            ("in_coroutine;hold".into(), 23),
            ("[truncated];misleading;hold".into(), 29),
        ];
        for (path, bytes) in paths {
            assert_eq!(lab.on_path("alloc-bytes", &path), bytes, "{flags}: {path:.60}");
        }
        assert_eq!(lab.values("alloc-bytes", ["interrupted", "on_signal"]), [19; 2], "{flags}");
    }
}

#[test]
fn twenty_million_allocations_from_ten_sites_leave_the_file_and_dwell_small() {
    let lab = Lab::with("heap");
    let [few, many] = [1000, 20_000_000].map(|count| {
        let status =
            lab.shell(&format!("./dwell heap -q sh -c './heap many {count}; grep VmHWM /proc/$PPID/status'"));
        status.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
    });
    assert_eq!(lab.values("temporary-count", ["fleeting"]), [20_000_000]);
    assert!(lab.path("profile.dwell").metadata().unwrap().len() < 60_000);
    // The pool of events takes 8 MiB when it is full, and the first run can end before any name is looked up.
    assert!(many < few + (64 << 20), "{few} grew to {many}");
}

#[test]
#[ignore = "needs valgrind and python3"]
fn the_peak_of_a_real_program_is_that_of_massif() {
    let lab = Lab::new();
    let run = |tool| {
        lab.shell(&format!(
            "PYTHONMALLOC=malloc PYTHONHASHSEED=0 {tool} /usr/bin/python3 -Sc 'list(map(str, range(50000)))'"
        ))
    };
    run("valgrind -q --tool=massif --peak-inaccuracy=0 --depth=1 --massif-out-file=massif");
    run("./dwell heap -q");
    let peer: f64 =
        lab.shell("sed -n 's/^mem_heap_B=//p' massif | sort -n | tail -1").trim().parse().unwrap();
    let own = lab.report("").number("total");
    assert!((own / peer - 1.0).abs() < 0.01, "{own} against {peer}");
}

pub fn assert_estimates(lab: &Lab, context: &str) {
    let expected = [
        ("alloc-bytes", [32e6, 100e6, 10e6]),
        ("alloc-count", [2e6, 20e3, 20e3]),
        ("temporary-count", [2e6, 20e3, 0.0]),
        ("leaked-bytes", [0.0, 0.0, 10e6]),
    ];
    for (metric, truths) in expected {
        // The rarest site has 4,400 samples, so that this is six standard deviations.
        for (value, truth) in lab.values(metric, ["small", "large", "leak"]).into_iter().zip(truths) {
            assert!(
                (value as f64 - truth).abs() <= 0.09 * truth,
                "{metric} is {value}, not {truth} {context}"
            );
        }
    }
}

#[test]
fn sampling_is_unbiased_for_small_and_large_blocks_and_has_intervals() {
    let lab = Lab::with("heap");
    assert!(lab.heap("--sample 2K ./heap mixture").contains('±'));
    assert_estimates(&lab, "");
    let report = lab.report("--metric alloc-bytes");
    let row = report.rows().iter().find(|row| row["name"] == "large").unwrap();
    assert!((0.001..0.03).contains(&(row["high"].as_f64().unwrap() - row["low"].as_f64().unwrap())), "{row}");
}

#[test]
fn rust_allocations_belong_to_the_program_unless_allocator_frames_are_wanted() {
    let lab = Lab::new();
    lab.shell(&format!("rustc -O -g '{}'", crate::lab::source("heap.rs").display()));
    let has_allocator = || lab.report("--limit 0").sum("inclusive", |name| name.contains("raw_vec")) > 0.0;
    lab.heap("./heap");
    assert_eq!(
        ["alloc-bytes", "leaked-bytes"].map(|it| lab.values(it, ["heap::fill"])),
        [[48_000], [40_000]]
    );
    assert!(!has_allocator());
    lab.heap("--allocator-frames ./heap");
    assert!(has_allocator());
}
