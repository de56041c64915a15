//! What dwell writes, read back by dwell and by the viewers themselves.

use std::fs;

use serde_json::Value;

use crate::lab::{Lab, Setting};
use crate::{beside, folded, inclusive, own, stocked};

/// A lab with a recording of threads that run and wait.
fn recorded() -> Lab {
    let lab = Lab::new();
    lab.record(Setting::Plain, "-- sh -c gzip<dwell|head|cat>out;sleep${IFS}0.1");
    lab
}

#[test]
fn a_round_trip_keeps_stacks_weights_and_threads() {
    let lab = recorded();
    let by_thread = |file: &str| {
        let rows = lab.report(&format!("{file} --by thread"));
        rows.rows().iter().map(|row| row["inclusive"].clone()).collect::<Vec<_>>()
    };
    for metric in ["wall", "cpu"] {
        let original = format!("profile.dwell -m {metric}");
        for format in ["folded", "speedscope", "firefox"] {
            lab.shell(&format!("./dwell export {original} --format {format} -o {format}"));
            assert_eq!(folded(&lab, format), folded(&lab, &original), "{format}");
        }
        assert_eq!(
            [by_thread("speedscope"), by_thread("firefox")],
            [by_thread(&original), by_thread(&original)]
        );
    }
}

#[test]
fn the_name_of_the_file_chooses_the_format() {
    let lab = stocked();
    for (file, format) in
        [("a.pb.gz", "pprof"), ("a.speedscope.json", "speedscope"), ("callgrind.out.1", "callgrind")]
    {
        lab.shell(&format!("./dwell export node.cpuprofile -o {file}"));
        lab.shell(&format!("./dwell export node.cpuprofile --format {format} | cmp - {file}"));
    }
    assert!(lab.shell("! ./dwell export node.cpuprofile -o a.json 2>&1").contains("give --format"));
}

#[test]
fn a_round_trip_keeps_units_awkward_names_and_inlining() {
    let lab = stocked();
    let names = format!("foo::<[u8: 2]>;operator+;</script>;a\"b\\;宽字符;{} 1.500\n", "x".repeat(20_000));
    fs::write(lab.path("names"), &names).unwrap();
    let through =
        |file: &str, format: &str| lab.shell(&format!("./dwell export {file} --format {format} -o copy"));
    through("names", "speedscope");
    assert_eq!(folded(&lab, "copy"), names);
    for format in ["speedscope", "firefox"] {
        for (file, unit) in [("massif.out", "bytes"), ("gecko.json", "count"), ("node.cpuprofile", "ns")] {
            through(file, format);
            assert_eq!(
                (folded(&lab, "copy"), &lab.report("copy").0["unit"]),
                (folded(&lab, file), &unit.into())
            );
        }
    }
    through("processed.json", "firefox");
    for flags in ["--no-inline", "--from 3ms"] {
        assert_eq!(folded(&lab, &format!("copy {flags}")), folded(&lab, &format!("processed.json {flags}")));
    }
}

#[test]
#[ignore = "needs chromium, and speedscope from npm"]
fn speedscope_shows_the_same_costs() {
    let lab = stocked();
    lab.shell("./dwell export node.cpuprofile --format speedscope -o out.json");
    let table = lab.shell(&format!("node '{}' out.json", beside("programs/speedscope.js").display()));
    let mut rows: Vec<[String; 3]> = serde_json::from_str(&table).unwrap();
    rows.sort_by(|a, b| a[2].cmp(&b[2]));
    let first_words =
        rows.iter().map(|row| row.each_ref().map(|cell| cell.split_whitespace().next().unwrap()));
    let expected = [
        ["3.00ms", "2.00ms", "emit"],
        ["4.00ms", "4.00ms", "größe"],
        ["6.00ms", "0.00ns", "main"],
        ["3.00ms", "0.00ns", "parse"],
    ];
    assert_eq!(first_words.collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs @firefox-devtools/profiler-cli from npm"]
fn the_firefox_profiler_shows_the_same_costs() {
    let lab = recorded();
    lab.shell("./dwell export --thread gzip --format firefox -o out.json");
    // `load` gives its daemon half a second to start. On a busy machine it fails, and the daemon answers later.
    let script = format!(
        "export PROFILER_CLI_SESSION_DIR=$PWD; cli='{}'; trap '\"$cli\" stop >&2' EXIT
         \"$cli\" load out.json >&2 || true
         for try in $(seq 60); do
             \"$cli\" thread functions --include-idle --limit 0 --json > answer && cat answer && exit; sleep 0.5
         done; exit 1",
        beside("../../../../node_modules/.bin/profiler-cli").display()
    );
    let theirs: Value = lab.shell(&script).parse().unwrap();
    let (theirs, ours) = (theirs["functions"].as_array().unwrap(), lab.report("--thread gzip"));
    assert_eq!(theirs.len(), ours.rows().len());
    for name in ours.rows().iter().map(|row| row["name"].as_str().unwrap()) {
        let nanoseconds = |key: &str| {
            let rows = theirs.iter().filter(|row| row["name"] == name);
            (rows.map(|row| row[key].as_f64().unwrap()).sum::<f64>() * 1e6).round()
        };
        assert_eq!(
            [nanoseconds("selfSamples"), nanoseconds("totalSamples")],
            [own(&ours, name), inclusive(&ours, name)],
            "{name}"
        );
    }
}
