//! pprof, read and written.

use prost::Message;

use crate::lab::{Lab, Setting};
use crate::mutations::assert_survives_mutation;
use crate::{Stacks, proto, stacks};

/// `main` calls `work`, into which `malloc` is inlined, and that calls `brk`.
fn made_up(values: [[i64; 2]; 2]) -> proto::Profile {
    let lines = |ids: &[u64]| ids.iter().map(|&function_id| proto::Line { function_id }).collect();
    let location =
        |(id, functions): (u64, &[u64])| proto::Location { id, mapping_id: 0, line: lines(functions) };
    let sample = |(ids, value): (&[u64], [i64; 2])| proto::Sample {
        location_id: ids.into(),
        value: value.into(),
        label: Vec::new(),
    };
    proto::Profile {
        string_table: ["", "main", "work", "malloc", "brk", "objects", "count", "space", "bytes"]
            .map(String::from)
            .into(),
        sample_type: vec![proto::ValueType { kind: 5, unit: 6 }, proto::ValueType { kind: 7, unit: 8 }],
        function: (1..=4).map(|id| proto::Function { id, name: id as i64 }).collect(),
        location: [(10, &[1][..]), (1 << 40, &[3, 2]), (30, &[4])].map(location).into(),
        sample: [&[30, 1 << 40, 10][..], &[]].into_iter().zip(values).map(sample).collect(),
        ..proto::Profile::default()
    }
}

/// The flat value of each function, by `go tool pprof`.
pub fn go_top(lab: &Lab, arguments: &str) -> Stacks {
    let table = lab.shell(&format!("go tool pprof -top -nodefraction=0 -nodecount=100000 {arguments}"));
    let row = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let name = words[5..].join(" ").replace(" (inline)", "").replace(" (partial-inline)", "");
        (name, words[0].trim_end_matches(char::is_alphabetic).parse().unwrap())
    };
    let rows = table.lines().skip_while(|line| !line.contains("flat%")).skip(1);
    rows.map(row).filter(|&(_, value)| value > 0).collect()
}

/// The same by dwell.
pub fn dwell_top(lab: &Lab, arguments: &str) -> Stacks {
    let mut top = Stacks::new();
    for (stack, value) in lab.folded(arguments) {
        *top.entry(stack.rsplit(';').next().unwrap().to_owned()).or_default() += value;
    }
    top
}

#[test]
fn inlines_sparse_ids_dropped_frames_and_signs_are_read_as_specified() {
    let (lab, profile) = (Lab::new(), made_up([[1, 100], [2, 50]]));
    lab.write("plain", profile.encode_to_vec());
    assert_eq!(lab.folded("plain"), stacks([("main;work;malloc;brk", 100), ("[unknown]", 50)]));
    assert_eq!(lab.report("plain -m objects").number("total"), 3.0);
    lab.write("pruned", proto::Profile { drop_frames: 3, ..profile }.encode_to_vec());
    assert_eq!(lab.folded("pruned"), stacks([("main;work", 100), ("[unknown]", 50)]));
    lab.write("signed", made_up([[1, -100], [2, 50]]).encode_to_vec());
    let report = lab.report("signed");
    assert!(
        report.0["metric"] == "objects" && report.0["notes"].to_string().contains("space is left out"),
        "{report}"
    );
    lab.assert_unreadable(made_up([[-1, -100], [2, 50]]).encode_to_vec(), "dwell diff");
}

#[test]
fn a_cut_or_damaged_profile_is_refused_with_its_byte() {
    let (lab, mut profile) = (Lab::new(), made_up([[1, 100], [2, 50]]));
    let bytes = profile.encode_to_vec();
    lab.assert_unreadable(
        &bytes[..bytes.len() - 2],
        &format!("byte {}: a field of 5 bytes has only 3", bytes.len() - 5),
    );
    lab.assert_unreadable([&bytes[..], b"\x12\xff\xff\xff\xff\xff\x7f"].concat(), "has only 0");
    profile.location.pop();
    lab.assert_unreadable(profile.encode_to_vec(), "location 30 is used and not defined");
    assert_survives_mutation("pprof", &bytes, 3000);
}

#[test]
fn a_recording_comes_back_with_its_metrics_threads_states_and_labels() {
    let lab = Lab::with("shares");
    lab.record(Setting::Plain, "-q --label zone=east -- ./shares phases 0.03");
    lab.shell("./dwell export --format pprof -m cpu -o out.pb.gz");
    for filter in
        ["-m wall", "-m cpu --no-inline", "-m wall --thread partner --state waiting --label zone=east"]
    {
        assert_eq!(lab.folded(&format!("out.pb.gz {filter}")), lab.folded(filter), "{filter}");
    }
    assert_eq!(lab.report("out.pb.gz").0["metric"], "cpu");
    assert_eq!(lab.report("out.pb.gz -m wall").number("samples"), lab.report("").number("samples"));
    let by_line =
        |file: &str| lab.report(&format!("{file} -m cpu --by line --sort self")).rows()[0]["name"].clone();
    assert_eq!(by_line("out.pb.gz"), by_line(""));
}

#[test]
#[ignore = "needs Go"]
fn go_tool_pprof_agrees_on_what_go_and_dwell_write() {
    let lab = Lab::with("shares");
    lab.record(Setting::Plain, "-q -- ./shares phases 0.03");
    lab.shell("./dwell export --format pprof -o out.pb.gz");
    assert_eq!(go_top(&lab, "-unit=ns out.pb.gz"), dwell_top(&lab, ""));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/programs/profiled.go");
    lab.shell(&format!("go build -o profiled '{source}' && ./profiled"));
    assert_eq!(dwell_top(&lab, "cpu.pb.gz"), go_top(&lab, "-unit=ns cpu.pb.gz"));
    lab.assert_path("cpu.pb.gz", "main.main;main.hot;main.mix", 0.7);
    for metric in ["inuse_space", "alloc_space"] {
        let expected = go_top(&lab, &format!("-unit=B -sample_index={metric} heap.pb.gz"));
        assert_eq!(dwell_top(&lab, &format!("heap.pb.gz -m {metric}")), expected);
    }
    let hoarded = |file| dwell_top(&lab, file)["main.hoard"] as f64;
    assert!((hoarded("heap.txt") / hoarded("heap.pb.gz") - 1.0).abs() < 0.05);
    lab.assert_path("goroutines.txt", "runtime.main;main.main", 0.3);
    lab.shell("./dwell merge cpu.pb.gz cpu.pb.gz cpu.pb.gz -o all");
    assert_eq!(dwell_top(&lab, "all"), go_top(&lab, "-unit=ns cpu.pb.gz cpu.pb.gz cpu.pb.gz"));
}
