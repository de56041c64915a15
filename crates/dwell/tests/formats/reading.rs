//! Small files whose content is known.

use std::fs;

use crate::{STACKS, folded, inclusive, own, samples, stocked};

#[test]
fn every_format_with_stacks_gives_the_same_stacks() {
    let lab = stocked();
    let counted =
        ["stacks.folded", "node.cpuprofile -m samples", "gecko.json", "processed.json", "massif.out"];
    for file in counted.into_iter().chain(["java.hprof.txt -m samples"]) {
        assert_eq!(folded(&lab, file), STACKS, "{file}");
    }
    for file in ["sampled.speedscope.json", "evented.speedscope.json", "node.cpuprofile", "nested.cpuprofile"]
    {
        assert_eq!(folded(&lab, file), STACKS.replace('\n', "000000\n"), "{file}");
        assert_eq!(lab.report(file).0["unit"], "ns");
    }
}

#[test]
fn text_as_people_save_it_reads_like_clean_text() {
    let lab = stocked();
    for (name, text) in samples() {
        let clean = lab.report(&name).0;
        let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
        let variants: [Vec<u8>; _] = [
            text.replace('\n', "\r\n").into(),
            format!("\u{feff}{text}").into(),
            format!("\n\n{}", text.replace('\n', " \n\n")).into(),
            text.trim_end().into(),
            utf16,
        ];
        for (number, variant) in variants.iter().enumerate() {
            fs::write(lab.path("variant"), variant).unwrap();
            assert_eq!(lab.report("variant").0, clean, "{name}, variant {number}");
        }
        let piped = lab.shell(&format!("gzip < {name} | ./dwell report --json -"));
        assert_eq!(piped.parse::<serde_json::Value>().unwrap(), clean, "{name}, gzipped on standard input");
    }
}

#[test]
fn threads_times_lines_and_inlining_are_kept() {
    let lab = stocked();
    assert_eq!(folded(&lab, "gecko.json --thread child"), "main;emit 2\n");
    assert_eq!(folded(&lab, "gecko.json --from 3.5ms"), "main;emit 2\n");
    assert_eq!(folded(&lab, "sampled.speedscope.json --thread two"), "main;emit 2000000\n");
    assert_eq!(folded(&lab, "evented.speedscope.json --to 3ms"), "main;parse;größe 2000000\n");
    assert_eq!(folded(&lab, "processed.json --no-inline"), "main;emit 3\nmain;parse 3\n");
    assert_eq!(folded(&lab, "processed.json -m alloc-bytes"), "main;parse;größe 64\n");
    assert_eq!(inclusive(&lab.report("processed.json --by line"), "app.c:5"), 6.0);
    assert_eq!(inclusive(&lab.report("massif.out --by line"), "app.c:11"), 3.0);
    assert_eq!(own(&lab.report("massif.out --by module"), "libsize.so"), 4.0);
}

#[test]
fn each_table_of_hprof_is_a_metric_and_keeps_its_total() {
    let lab = stocked();
    assert_eq!(folded(&lab, "java.hprof.txt -m alloc-bytes"), "[unknown] 16\nmain;parse;größe 480\n");
    assert_eq!(folded(&lab, "java.hprof.txt -m lock-wait"), "[below cutoff] 4000000\nmain;emit 36000000\n");
}

#[test]
fn gprofs_text_has_calls_and_no_stacks() {
    let lab = stocked();
    let time = lab.report("gprof.txt");
    assert_eq!([time.number("total"), own(&time, "größe"), inclusive(&time, "emit")], [6e7, 4e7, 3e7]);
    assert_eq!(own(&lab.report("gprof.txt -m calls"), "parse"), 3.0);
    for format in ["folded", "speedscope", "firefox"] {
        let said = lab.shell(&format!("! ./dwell export gprof.txt --format {format} -o out 2>&1"));
        assert!(said.contains("stacks") && !lab.path("out").exists(), "{said}");
    }
}

#[test]
fn folded_values_may_be_fractions_or_pairs_and_names_may_end_in_numbers() {
    let lab = stocked();
    let read = |text: &str, flags: &str| {
        fs::write(lab.path("file"), text).unwrap();
        (folded(&lab, &format!("file {flags}")), lab.report("file"))
    };
    let (text, report) = read("a 0.1\na 0.2\nb 1e3\n", "");
    assert_eq!((text.as_str(), &report.0["unit"]), ("a 0.300\nb 1000.000\n", &"thousandths".into()));
    assert_eq!(read("a;b 1 2\nc 3 4\n", "-m before").0, "a;b 1\nc 3\n");
    assert_eq!(read("a;line 1 2\nc\t3\n 5\n", "").0, "[unknown] 5\na;line 1 2\nc 3\n");
    assert_eq!(read("a;bc 1\na;b 2\na;b;c 4\n", "").0, "a;b 2\na;b;c 4\na;bc 1\n");
    let deep = vec!["f"; 100_000].join(";") + " 1\n";
    assert!(read(&deep, "").0 == deep);
}

#[test]
fn intervals_rest_on_samples_and_not_on_large_weights() {
    let lab = stocked();
    let count = |text: &str| {
        fs::write(lab.path("file"), text).unwrap();
        lab.report("file").number("samples")
    };
    assert_eq!(count("a 30\nb 10\n"), 40.0);
    assert_eq!(count("a 303030300\nb 101010100\n"), 4.0);
    assert_eq!(count("a 303030301\nb 101010100\n"), 2.0);
}
