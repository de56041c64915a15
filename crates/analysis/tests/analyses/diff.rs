//! Differences between profiles, and the noise that they must exceed.

use dwell_analysis::diff::{Comparison, Diff, DiffTree};
use dwell_analysis::tree::Shape;
use dwell_profile::Profile;

use crate::made_up::{MadeUp, profile};
use crate::residency::measure;

fn diff(before: &Profile, after: &Profile) -> Diff {
    Diff::new(&measure(before), &measure(after)).unwrap()
}

fn verdicts(before: &Profile, after: &Profile) -> Vec<String> {
    let rows = diff(before, after).rows.into_iter();
    let spell = |row: dwell_analysis::diff::DiffRow| {
        format!(
            "{} {} {} {}",
            row.subject.name,
            row.inclusive.verdict(),
            row.inclusive.before,
            row.inclusive.after
        )
    };
    rows.map(spell).collect()
}

fn changed_pair() -> [Profile; 2] {
    [
        profile(&[("main > doubles", 500), ("main > steady", 1000), ("main > old", 100)]),
        profile(&[("main > fresh", 300), ("main > steady", 1020), ("main > doubles", 1000)]),
    ]
}

#[test]
fn a_doubled_a_new_and_a_vanished_function_are_named_and_the_rest_is_unchanged() {
    let [before, after] = changed_pair();
    let expected = [
        "doubles more 500 1000",
        "fresh new 0 300",
        "old gone 100 0",
        "main more 1600 2320",
        "steady same 1000 1020",
    ];
    assert_eq!(verdicts(&before, &after), expected);
}

#[test]
fn the_differential_tree_has_room_for_what_vanished() {
    let [before, after] = changed_pair();
    let shape = Shape::default();
    let tree =
        DiffTree::new(&Comparison::new([&measure(&before), &measure(&after)]).unwrap(), [&shape; 2]).unwrap();
    let nodes: Vec<_> =
        tree.nodes.iter().map(|node| (node.name.as_str(), node.extent, node.change.verdict())).collect();
    let expected = [
        ("main", 2420, "more"),
        ("steady", 1020, "same"),
        ("doubles", 1000, "more"),
        ("fresh", 300, "new"),
        ("old", 100, "gone"),
    ];
    assert_eq!(nodes, expected);
}

#[test]
fn functions_match_across_a_rebuild_that_renames_their_copies_and_the_program() {
    let before = profile(&[
        ("scan.constprop.0 > scan.part.0", 500),
        ("run::h0123456789abcdef", 400),
        ("os.colder", 300),
    ]);
    let mut after = profile(&[("run::hfedcba9876543210", 400), ("scan.isra.3", 500), ("os.colder", 300)]);
    after.modules.iter_mut().for_each(|module| module.path = "/tmp/app-v2".into());
    assert_eq!(
        verdicts(&before, &after),
        ["scan same 500 500", "run same 400 400", "os.colder same 300 300"]
    );
}

#[test]
fn functions_without_names_are_compared_as_one_after_a_rebuild() {
    let (before, mut after) =
        (profile(&[("app+0x10", 500)]), profile(&[("app+0x20", 200), ("app+0x80", 300)]));
    after.modules.iter_mut().for_each(|module| module.build_id = vec![2]);
    assert_eq!(verdicts(&before, &after), ["[unnamed in app] same 500 500"]);
}

#[test]
fn any_difference_in_an_exact_count_is_real() {
    let [before, after] = [1000, 1001].map(|count| {
        let mut profile = profile(&[("f", count)]);
        (profile.metrics.iter_mut())
            .for_each(|metric| (metric.unit, metric.exact) = (dwell_profile::Unit::Count, true));
        profile
    });
    assert_eq!(verdicts(&before, &after), ["f more 1000 1001"]);
}

/// A run of a program with 200 functions whose costs fall off as 1/rank. The whole run's speed is off by
/// up to 8%, each function's by up to 4% more, and `f4` takes `factor` times as long.
fn simulated_run(random: &mut fastrand::Rng, factor: f64) -> Profile {
    let (mut made_up, speed) = (MadeUp::new(), 0.92 + 0.16 * random.f64());
    for rank in 1..=200 {
        let expected = 2000.0 / f64::from(rank)
            * speed
            * (0.96 + 0.08 * random.f64())
            * if rank == 4 { factor } else { 1.0 };
        let count = (0..(expected * 10.0) as u32).filter(|_| random.u8(..10) == 0).count() as u32;
        made_up.add(&format!("main > g{} > f{rank}", rank % 7), u64::from(count) * 1_000_000, count);
    }
    made_up.finish()
}

#[test]
fn two_runs_of_one_program_flag_almost_nothing_and_a_real_change_is_found() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut flagged = |factor| -> Vec<_> {
        let diff = diff(&simulated_run(&mut random, 1.0), &simulated_run(&mut random, factor));
        let rows = diff.rows.into_iter().filter(|row| row.inclusive.significant || row.own.significant);
        rows.map(|row| row.subject.name).collect()
    };
    let false_alarms = (0..100).filter(|_| !flagged(1.0).is_empty()).count();
    let found = (0..100).filter(|_| flagged(1.8).first().is_some_and(|name| name == "f4")).count();
    assert!(false_alarms <= 5 && found >= 90, "{false_alarms} false alarms, {found} found");
}

#[test]
fn scatter_among_many_functions_widens_the_noise_but_two_real_changes_do_not() {
    let flagged = |counts: [u32; 8]| {
        let run = |counts: [u32; 8]| {
            profile(&["a", "b", "c", "d", "e", "f", "g", "h"].into_iter().zip(counts).collect::<Vec<_>>())
        };
        diff(&run([5000; 8]), &run(counts)).rows.iter().filter(|row| row.inclusive.significant).count()
    };
    assert_eq!(flagged([6800, 6500, 5000, 5000, 5000, 5000, 5000, 5000]), 2);
    assert_eq!(flagged([6800, 6500, 4200, 5800, 4400, 5000, 5000, 5000]), 0);
}

#[test]
fn a_change_between_two_runs_of_the_same_binaries_is_put_down_to_input_or_machine() {
    let mut pair = changed_pair();
    pair.iter_mut().for_each(|profile| profile.run.command = vec!["app".into()]);
    let says_so = |[before, after]: &[Profile; 2]| {
        diff(before, after).gaps.iter().any(|gap| gap.text.contains("same binaries"))
    };
    assert!(says_so(&pair));
    pair[1].modules.iter_mut().for_each(|module| module.build_id = vec![2]);
    assert!(!says_so(&pair));
}

#[test]
fn a_program_that_is_twice_as_slow_throughout_is_not_put_down_to_drift() {
    let [before, after] = [2000, 4000].map(|count| profile(&[("a", count), ("b", count), ("c", count)]));
    assert!(diff(&before, &after).rows.iter().all(|row| row.inclusive.significant));
}

#[test]
fn a_common_factor_is_the_machines_only_if_unchanged_code_shows_it() {
    let mut pair = [10_000, 14_000].map(|count| profile(&[("a", count), ("b", count), ("c", count)]));
    pair.iter_mut().for_each(|profile| profile.run.command = vec!["app".into()]);
    assert!(!diff(&pair[0], &pair[1]).total.significant);
    pair[1].modules.iter_mut().for_each(|module| module.build_id = vec![2]);
    assert!(diff(&pair[0], &pair[1]).total.significant);
}

#[test]
fn the_kernels_time_for_zeroing_pages_is_a_change_only_when_it_is_large() {
    let run = |clearing| {
        let mut profile = profile(&[
            ("main > work", 5000),
            ("main > grow", 20),
            ("main > grow > clear_page_erms", clearing),
        ]);
        profile.modules.iter_mut().for_each(|module| module.path = dwell_profile::Module::KERNEL.into());
        profile
    };
    let flags = |clearing| {
        let (before, after, shape) = (run(2), run(clearing), Shape::default());
        let tree =
            DiffTree::new(&Comparison::new([&measure(&before), &measure(&after)]).unwrap(), [&shape; 2])
                .unwrap();
        let in_tree = tree.nodes.iter().any(|node| node.name == "grow" && node.change.significant);
        (diff(&before, &after).rows.iter().any(|row| row.inclusive.significant), in_tree)
    };
    assert_eq!([flags(300), flags(3000)], [(false, false), (true, true)]);
}
