//! Residency, its interval, and samples drawn by weight.

use dwell_analysis::draw::Draw;
use dwell_analysis::report::{GroupBy, Report, SortBy};
use dwell_analysis::{Measure, Weight};
use dwell_profile::Profile;

use crate::made_up::{MadeUp, profile};

pub fn measure(profile: &Profile) -> Measure<'_> {
    Measure::named(profile, None).unwrap()
}

/// Each row of the report as `name inclusive self`.
pub fn rows(profile: &Profile, by: GroupBy) -> Vec<String> {
    let report = Report::new(&measure(profile), by, SortBy::Inclusive, None);
    report
        .rows
        .iter()
        .map(|row| format!("{} {} {}", row.subject.name, row.inclusive.value, row.own.value))
        .collect()
}

#[test]
fn recursion_counts_a_sample_once() {
    let profile = profile(&[
        ("main:1 > a:2 > a:2 > b:3 > a:2 ~ a:4", 6),
        ("main:1 > b:3 > a:2 > b:5", 3),
        ("main:6", 1),
    ]);
    assert_eq!(rows(&profile, GroupBy::Function), ["main 10 1", "a 9 6", "b 9 3"]);
    let lines =
        ["1 9 0", "2 9 0", "3 9 0", "4 6 6", "5 3 3", "6 1 1"].map(|line| format!("/src/app.c:{line}"));
    assert_eq!(rows(&profile, GroupBy::Line), lines);
    assert_eq!(rows(&profile, GroupBy::Module), ["app 10 10"]);
}

#[test]
fn one_heavy_sample_outweighs_nine_light_ones() {
    let mut made_up = MadeUp::new();
    (0..9).for_each(|_| made_up.add("b", 1, 1));
    made_up.add("a", 1_000_000, 1);
    let profile = made_up.finish();
    assert_eq!(rows(&profile, GroupBy::Function), ["a 1000000 1000000", "b 9 9"]);
    let draw = Draw::new(&measure(&profile), 20, Some(1)).unwrap();
    assert!(draw.samples.iter().map(|&(_, value)| value).eq([1_000_000; 20]));
}

#[test]
fn a_draw_follows_the_weights_and_repeats_with_its_seed() {
    let profile = profile(&[("a", 1), ("never", 0), ("b", 3)]);
    let draw = |seed| Draw::new(&measure(&profile), 4000, Some(seed)).unwrap().samples;
    let heavy = draw(7).iter().filter(|&&(_, value)| value == 3).count();
    assert!((2900..3100).contains(&heavy), "{heavy}");
    assert!(draw(7).iter().all(|&(_, value)| value > 0));
    assert_eq!(draw(7), draw(7));
    assert_ne!(draw(7), draw(8));
}

/// How often the interval holds `truth`. A stretch of time with the given `period` is either inside the
/// function or not, and is sampled with a chance of 1 in `period`.
fn coverage(truth: f64, samples: u32, period: impl Fn(bool, &mut fastrand::Rng) -> u64) -> f64 {
    const TRIALS: u32 = 2000;
    let mut random = fastrand::Rng::with_seed(1);
    let mut covers = || {
        let (mut part, mut total) = (Weight::default(), Weight::default());
        while total.observations < samples.into() {
            let inside = random.f64() < truth;
            let period = period(inside, &mut random);
            if random.u64(..period) == 0 {
                total += Weight::of(period, 1);
                part += Weight::of(if inside { period } else { 0 }, 1);
            }
        }
        let share = part.share_of(total);
        (share.low..=share.high).contains(&truth)
    };
    (0..TRIALS).filter(|_| covers()).count() as f64 / f64::from(TRIALS)
}

#[test]
fn the_interval_covers_the_truth_95_times_in_100() {
    for (truth, samples) in [(0.02, 1000), (0.3, 100), (0.5, 400), (0.9, 300)] {
        let coverages = [
            ("equal weights", coverage(truth, samples, |_, _| 1)),
            ("mixed weights", coverage(truth, samples, |_, random| [1, 5][random.usize(..2)])),
            ("heavier inside", coverage(truth, samples, |inside, _| if inside { 4 } else { 1 })),
            ("heavier outside", coverage(truth, samples, |inside, _| if inside { 1 } else { 4 })),
        ];
        for (weights, coverage) in coverages {
            assert!((0.925..=0.985).contains(&coverage), "{coverage} for {truth} of {samples}, {weights}");
        }
    }
}
