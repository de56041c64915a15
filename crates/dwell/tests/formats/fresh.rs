//! Files that the real tools write now, checked against the programs' known answers and the tools' own readers.

use std::collections::HashMap;
use std::fs;

use serde_json::{Value, json};

use crate::lab::{Setting, assert_refused, source};
use crate::mutations::assert_survives_mutation;
use crate::{folded, inclusive, own, stocked};

#[test]
fn gmon_out_gives_what_gprof_prints() {
    let lab = stocked();
    for flags in ["-pie -fPIE", "-no-pie"] {
        lab.shell(&format!(
            "cc -g -pg {flags} calls.c -o app && ./app && gprof app > long && gprof -bq app > graph"
        ));
        let (time, calls) =
            (lab.report("gmon.out --binary app"), lab.report("gmon.out --binary app -m calls"));
        assert!(own(&time, "spin") >= 0.9 * time.number("total") && time.number("total") > 0.0, "{time}");
        assert_eq!(["spin", "even", "odd", "grab"].map(|name| own(&calls, name)), [4.0, 4.0, 3.0, 2.0]);
        for text in ["long", "graph"] {
            let (their_time, their_calls) = (lab.report(text), lab.report(&format!("{text} -m calls")));
            for name in ["main", "spin", "even", "odd"] {
                let named = |row: &str| row.split(' ').next() == Some(name);
                // gprof rounds to a tick, and leaves out ticks in code that has no symbol.
                let difference = their_time.sum("inclusive", named) - inclusive(&time, name);
                assert!(difference.abs() <= 1e7, "{name} in {text}: {their_time}{time}");
                assert_eq!(their_calls.sum("self", named), own(&calls, name), "{name} in {text}");
            }
        }
    }
    let bare = lab.report("gmon.out");
    assert!(bare.rows()[0]["name"].as_str().unwrap().starts_with("0x"), "{bare}");
    assert!(bare.0["notes"].to_string().contains("--binary"), "{bare}");
    let output = lab.command(Setting::Plain, "./dwell report gmon.out --binary calls.c").output().unwrap();
    assert_refused(&output, "--binary calls.c: it is not an x86-64 ELF file");
    assert_survives_mutation("gmon.out", &fs::read(lab.path("gmon.out")).unwrap(), 1000);
}

#[test]
fn bare_addresses_are_named_by_the_same_build_only_and_bring_no_source() {
    let lab = stocked();
    for (flags, base) in [("-pie -fPIE", 0), ("-no-pie", 0x40_0000)] {
        lab.shell(&format!("cc -g -Wl,--build-id=0xabcdef12 {flags} calls.c -o app"));
        let address = lab.shell("nm app | sed -n 's/ T spin$//p'");
        let address = u64::from_str_radix(address.trim(), 16).unwrap() - base;
        let save = |build_id: &str, path: &str| {
            let file = json!({
                "meta": {"preprocessedProfileVersion": 55},
                "libs": [{"path": lab.path(path), "codeId": build_id}],
                "threads": [{
                    "stringArray": ["0x1"], "resourceTable": {"lib": [0]}, "funcTable": {"name": [0], "resource": [0]},
                    "frameTable": {"func": [0], "address": [address]}, "stackTable": {"frame": [0], "prefix": [null]},
                    "samples": {"stack": [0], "time": [0]},
                }],
            });
            fs::write(lab.path("samply.json"), file.to_string()).unwrap();
        };
        save("abcdef12", "app");
        assert_eq!(folded(&lab, "samply.json"), "spin 1\n");
        let shows_source =
            |flags| lab.shell(&format!("./dwell samples samply.json {flags}")).contains("void spin");
        assert!(!shows_source("") && shows_source("--source-dir ."));
        save("abcdef12", "elsewhere");
        assert_eq!(
            [folded(&lab, "samply.json"), folded(&lab, "samply.json --binary app")],
            ["0x1 1\n", "spin 1\n"]
        );
        save("00000000", "app");
        assert_eq!(folded(&lab, "samply.json --binary app"), "0x1 1\n");
        assert!(lab.report("samply.json").0["notes"].to_string().contains("another build"));
    }
}

#[test]
#[ignore = "needs valgrind"]
fn massif_gives_the_known_peak() {
    let lab = stocked();
    lab.shell("cc -g calls.c -o app && valgrind -q --tool=massif --massif-out-file=out ./app quickly");
    assert_eq!(folded(&lab, "out"), "main;large;grab 300000\nmain;small;grab 100000\n");
    let mut input = dwell_formats::Input::new(fs::File::open(lab.path("out")).unwrap()).unwrap();
    let profile = dwell_formats::read(&mut input, &mut dwell_formats::NoSymbols).unwrap();
    let held =
        profile.memory.iter().map(|snapshot| snapshot.live.iter().map(|(_, bytes)| bytes).sum::<u64>());
    assert_eq!(held.collect::<Vec<_>>(), [0, 100_000, 400_000, 400_000, 300_000, 0]);
}

#[test]
#[ignore = "needs Node"]
fn a_cpuprofile_from_node_has_its_hot_function_under_its_caller() {
    let lab = stocked();
    lab.shell(&format!(
        "cp '{}' . && node --cpu-prof --cpu-prof-name=out hot.js",
        source("hot.js").display()
    ));
    lab.assert_path("out", "caller;hot", 0.5);
    let file: Value = fs::read_to_string(lab.path("out")).unwrap().parse().unwrap();
    assert_eq!(
        lab.report("out -m samples").number("total"),
        file["samples"].as_array().unwrap().len() as f64
    );
    assert!(lab.report("out").seconds("hot") > 1.3);
}

#[test]
#[ignore = "needs a JDK"]
fn a_flight_recording_gives_what_jfr_prints() {
    let lab = stocked();
    lab.shell("javac -encoding UTF-8 Churn.java");
    lab.shell("java -XX:StartFlightRecording=filename=one.jfr,settings=profile Churn && cat one.jfr one.jfr > two.jfr");
    for (event, metric, field) in [
        ("jdk.ExecutionSample", "samples", None),
        ("jdk.ObjectAllocationSample", "alloc-bytes", Some("weight")),
    ] {
        let printed: Value =
            lab.shell(&format!("LC_ALL=C.UTF-8 jfr print --json --events {event} one.jfr")).parse().unwrap();
        let mut expected = HashMap::<String, f64>::new();
        for values in printed["recording"]["events"].as_array().unwrap().iter().map(|event| &event["values"])
        {
            let method = &values["stackTrace"]["frames"][0]["method"];
            let name = method["type"]["name"].as_str().zip(method["name"].as_str());
            let name = name.map_or("[unknown]".to_owned(), |(class, name)| {
                format!("{}.{name}", class.replace('/', "."))
            });
            *expected.entry(name).or_default() += field.map_or(1.0, |field| values[field].as_f64().unwrap());
        }
        assert!(
            expected.contains_key(if field.is_some() { "Churn.größe" } else { "Churn.compute" }),
            "{expected:?}"
        );
        for (file, copies) in [("one.jfr", 1.0), ("two.jfr", 2.0)] {
            let report = lab.report(&format!("{file} -m {metric}"));
            assert_eq!(report.number("total"), copies * expected.values().sum::<f64>());
            expected
                .iter()
                .for_each(|(name, value)| assert_eq!(own(&report, name), copies * value, "{name}"));
        }
    }
    // The `profile` settings sample every 10 ms.
    assert_eq!(lab.report("one.jfr").number("total"), 1e7 * lab.report("one.jfr -m samples").number("total"));
    lab.assert_path("one.jfr --thread main", "Churn.main;Churn.compute", 0.3);
    assert_survives_mutation("one.jfr", &fs::read(lab.path("one.jfr")).unwrap(), 200);
}
