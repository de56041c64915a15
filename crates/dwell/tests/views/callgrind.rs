//! The callgrind format, held to its manual and to Valgrind's own tools.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Folder, items, made_up, row};

/// Most of what the format has, and two parts.
const SMALL: &str = "# callgrind format
positions: instr line
event: Both = A + 2 * B
events: A B

ob=(1) /bin/app
fl=(1) main.c
fn=(1) main
0x10 16 20
cfi=(2) lib.c
cfn=(2) работа
calls=3 +64 +4
+2 * 700 7
fi=(3) inline.h
+5 -10 5 1
jcnd=2/5 -7 *
* *

fl=(2)
fn=(2)
0x50 20 700 7
thread: 2
events: B
fn=(2)
0x50 20 3
";

/// Each function's self and inclusive cost.
fn costs(report: &Value) -> BTreeMap<String, (u64, u64)> {
    let mut costs = BTreeMap::<_, (u64, u64)>::new();
    for row in items(report, "rows") {
        let sum = costs.entry(row["name"].as_str().unwrap().to_owned()).or_default();
        *sum = (sum.0 + row["self"].as_u64().unwrap(), sum.1 + row["inclusive"].as_u64().unwrap());
    }
    costs
}

/// The first event by function name, as `callgrind_annotate` prints it.
fn annotated(folder: &Folder, flags: &str) -> BTreeMap<String, u64> {
    let text = folder.run(&format!("callgrind_annotate --threshold=100 --auto=no --show-percs=no {flags}"));
    let mut costs = BTreeMap::new();
    for line in
        text.lines().skip_while(|line| !line.ends_with("file:function")).filter(|it| it.contains(':')).skip(1)
    {
        let name = line.split_once(':').unwrap().1.split(" [/").next().unwrap().trim_end_matches(" [???]");
        let value = line.split_whitespace().next().unwrap().replace(',', "").parse().unwrap_or(0);
        *costs.entry(name.to_owned()).or_default() += value;
    }
    costs.retain(|_, value| *value > 0);
    costs
}

#[test]
fn names_positions_calls_and_parts_are_read_as_the_manual_says() {
    let folder = Folder::new();
    for text in [SMALL.to_owned(), format!("\u{feff}\r\n{}", SMALL.replace('\n', " \r\n\r\n"))] {
        folder.write("in", &text);
        let report = folder.json("dwell report in");
        assert_eq!(costs(&report), [("main".into(), (25, 725)), ("работа".into(), (700, 700))].into());
        assert_eq!([&row(&report, "работа")["calls"], &row(&report, "работа")["line"]], [3, 20]);
        assert_eq!(folder.json("dwell report in --metric Both")["total"], 725 + 2 * 8);
        assert_eq!(folder.json("dwell report in --metric B --thread 2")["total"], 3);
        assert_eq!(row(&folder.json("dwell report in --by line"), "inline.h:6")["self"], 5);
    }
}

#[test]
fn a_damaged_file_gets_an_error_with_its_line() {
    let folder = Folder::new();
    for (old, new, expected) in [
        ("0x10 16 20", "0x10 16 2x", "line 9: expected a whole number"),
        ("0x10 16 20", "0x10 16 1 2 3", "line 9: the line has more costs"),
        ("+5 -10", "+5 -17", "line 15: expected a position"),
        ("fl=(2)", "fl=(9)", "line 19: the name (9) is used but not defined"),
        ("+2 * 700 7", "fn=(1)", "line 13: expected the position of the call"),
        ("positions:", "creator: callgrind-3.19.0\npositions:", "line 26: the file is cut short"),
        ("0x50 20 3", "0x50 20 18446744073709551615", "does not fit in 64 bits"),
    ] {
        folder.write("in", &SMALL.replace(old, new));
        let error = folder.error("dwell report in");
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_damage_makes_the_reader_the_views_or_the_writer_panic() {
    use dwell_analysis::report::{GroupBy, Report, SortBy};
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    let pieces =
        ["", "\n", "18446744073709551615", "-", "*", "(", "0x", " 1", "calls=1 0\n", "cfn=(1)\n", "=", ":"];
    for _ in 0..3000 {
        let mut bytes = SMALL.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            bytes.splice(start..end, random.choice(pieces).unwrap().bytes());
        }
        let mut input = dwell_formats::Input::new(&bytes[..]).unwrap();
        let Ok(profile) = dwell_formats::read(&mut input, &mut dwell_formats::NoSymbols) else { continue };
        let measure = dwell_analysis::Measure::named(&profile, None).unwrap();
        for by in [GroupBy::Function, GroupBy::Line, GroupBy::File] {
            assert!(
                Report::new(&measure, by, SortBy::Own, None).rows.iter().all(|row| row.share.share <= 1.0)
            );
        }
        let options = dwell_formats::WriteOptions { metric: measure.metric, binary: None };
        dwell_formats::callgrind::write(&profile, options, &mut Vec::new()).unwrap();
        accepted += 1;
    }
    assert!(accepted > 100, "only {accepted} files were accepted");
}

fn recursive() -> dwell_profile::Profile {
    made_up::profile(&[
        ("main:1 > a:2 > b:3 > a:4 ~ in:5 > c:6", 30),
        ("main:1 > a:2 > a:2", 50),
        ("main:7 > c:6", 20),
    ])
}

#[test]
fn functions_keep_their_costs_through_a_round_trip() {
    for (profile, flags) in
        [(recursive(), ""), (made_up::counted(&recursive()), " --no-inline"), (crate::awkward_profile(), "")]
    {
        let folder = Folder::holding(&profile);
        folder.run("dwell export --format callgrind -o out");
        let [before, after] =
            ["profile.dwell", "out"].map(|file| folder.json(&format!("dwell report {file}{flags}")));
        assert_eq!([&before["metric"], &before["unit"]], [&after["metric"], &after["unit"]]);
        assert_eq!(
            costs(&before).into_values().collect::<Vec<_>>(),
            costs(&after).into_values().collect::<Vec<_>>()
        );
        assert_eq!(row(&before, "main").get("calls"), row(&after, "main").get("calls"));
        let calls =
            |report| items(report, "rows").iter().filter_map(|row| row["calls"].as_u64()).sum::<u64>();
        assert_eq!(calls(&before), calls(&after));
    }
}

#[test]
#[ignore = "needs valgrind"]
fn callgrind_annotate_finds_the_residency_of_recursive_stacks() {
    let folder = Folder::holding(&recursive());
    folder.run("dwell export --format callgrind -o out");
    let expected =
        |pairs: &[(&str, u64)]| pairs.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
    assert_eq!(annotated(&folder, "out"), expected(&[("a", 50), ("c", 50)]));
    let inclusive = expected(&[("main", 100), ("a", 80), ("b", 30), ("in", 30), ("c", 50)]);
    assert_eq!(annotated(&folder, "--inclusive=yes out"), inclusive);
}

#[test]
#[ignore = "needs valgrind"]
fn fresh_files_give_valgrinds_costs_and_the_known_calls() {
    let folder = Folder::new();
    folder.write("counted.c", include_str!("programs/counted.c"));
    folder.run("cc -O1 -g -pthread counted.c -o counted");
    let callgrind = "valgrind -q --tool=callgrind --separate-recs=1 --dump-instr=yes --collect-jumps=yes";
    folder
        .run(&format!("{callgrind} --cache-sim=yes --LL=1048576,8,64 --callgrind-out-file=calls ./counted"));
    folder.run(&format!(
        "{callgrind} --separate-threads=yes --combine-dumps=yes --callgrind-out-file=parts ./counted"
    ));
    folder.run("valgrind -q --tool=cachegrind --LL=1048576,8,64 --cachegrind-out-file=flat ./counted");
    folder.run("dwell export calls --format callgrind -o again");
    for (file, reference) in [("calls", "calls"), ("calls", "again"), ("flat", "flat")] {
        let costs = costs(&folder.json(&format!("dwell report {file}"))).into_iter();
        let own = costs.map(|(name, (own, _))| (name.replace("[unknown]", "???"), own));
        assert_eq!(
            own.filter(|(_, own)| *own > 0).collect::<BTreeMap<_, _>>(),
            annotated(&folder, reference)
        );
    }
    for file in ["calls", "parts", "again"] {
        let report = folder.json(&format!("dwell report {file}"));
        let figure = |name, key: &str| row(&report, name)[key].as_u64().unwrap();
        assert_eq!(
            ["fib", "even", "odd", "rare"].map(|name| figure(name, "calls")),
            [21_891, 5010, 5000, 1000]
        );
        assert_eq!(figure("fib", "inclusive"), figure("fib", "self"));
        assert_eq!(figure("even", "inclusive"), figure("even", "self") + figure("odd", "self"));
        let listing = folder.json(&format!("dwell annotate {file} -f quarter --binary counted"));
        let shares = items(&listing, "instructions").iter().filter_map(|it| it["taken_share"].as_f64());
        assert!(shares.clone().any(|share| share == 0.25 || share == 0.75), "{listing}");
    }
    let second = costs(&folder.json("dwell report parts --thread 2"));
    assert!(second.contains_key("rare") && !second.contains_key("fib"));
    assert!(folder.error("dwell tree calls").contains("has only calls"));
    assert!(folder.error("dwell flame flat").contains("has only self costs"));
}
