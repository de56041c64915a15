//! perf.data.

use std::collections::BTreeMap;

use crate::lab::{Lab, assert_refused};
use crate::mutations::assert_survives_mutation;
use crate::stacks;

const SAMPLE: u32 = 9;
const MMAP: u32 = 1;
const FORK: u32 = 7;
const ATTRIBUTES: u32 = 64;
const END_OF_ROUND: u32 = 68;
const COMPRESSED_PADDED: u32 = 83;
const USER_MODE: u64 = 2;
const USER_CONTEXT: u64 = -512i64 as u64;

impl Lab {
    /// Runs `perf record`, with its cache of binaries in the lab.
    pub fn perf(&self, arguments: &str) {
        self.shell(&format!("HOME=$PWD perf record -q --no-bpf-event -o perf.data {arguments}"));
    }
}

fn record(kind: u32, words: &[u64]) -> Vec<u8> {
    let header = u64::from(kind) | USER_MODE << 32 | (8 + 8 * words.len() as u64) << 48;
    [header].iter().chain(words).flat_map(|word| word.to_le_bytes()).collect()
}

/// A pipe with one event, whose samples have an address, a task, a time, a chain and the calls from branch
/// records, and stand for 100 cycles each.
fn pipe(records: &[Vec<u8>]) -> Vec<u8> {
    let (fields, has_trailer, call_stack) = (0b1000_0010_0111, 1 << 18, 1 << 11);
    let attributes = record(ATTRIBUTES, &[80 << 32, 0, 100, fields, 0, has_trailer, 0, 0, 0, call_stack]);
    [b"PERFILE2".into(), 16u64.to_le_bytes().into(), attributes, records.concat()].concat()
}

fn sample(pid: u64, time: u64, chain: &[u64], calls: &[u64]) -> Vec<u8> {
    let head = [chain[0], pid << 32 | pid, time, chain.len() as u64 + 1, USER_CONTEXT];
    let branches: Vec<_> = calls.iter().flat_map(|&from| [from, 0, 0]).collect();
    record(SAMPLE, &[&head, chain, &[calls.len() as u64], &branches].concat())
}

fn mapping(time: u64, path: &[u8; 8]) -> Vec<u8> {
    record(MMAP, &[5 << 32 | 5, 0x1000, 0x1000, 0x200, u64::from_le_bytes(*path), 5 << 32 | 5, time])
}

/// The first sample comes a round before the mapping that it needs, and a child keeps what its parent replaces.
fn story() -> Vec<Vec<u8>> {
    vec![
        sample(5, 20, &[0x1010, 0x1021], &[]),
        record(END_OF_ROUND, &[]),
        mapping(10, b"/no/old\0"),
        record(FORK, &[5 << 32 | 6, 5 << 32 | 6, 30, 6 << 32 | 6, 30]),
        mapping(40, b"/no/new\0"),
        sample(6, 50, &[0x1010], &[0x1030, 0x1040]),
        sample(5, 60, &[0x1010, 0x9001], &[]),
    ]
}

fn compressed(bytes: &[u8], piece_bytes: usize) -> Vec<Vec<u8>> {
    let piece = |piece: &[u8]| {
        let words =
            piece.chunks(8).map(|part| part.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        record(COMPRESSED_PADDED, &[piece.len() as u64].into_iter().chain(words).collect::<Vec<_>>())
    };
    zstd::encode_all(bytes, 1).unwrap().chunks(piece_bytes).map(piece).collect()
}

#[test]
fn records_apply_in_order_of_time_whether_or_not_compressed() {
    let lab = Lab::new();
    let expected =
        [("old+0x220;old+0x210", 100), ("old+0x240;old+0x230;old+0x210", 100), ("[unknown];new+0x210", 100)];
    for records in [story(), compressed(&story().concat(), 13)] {
        lab.write("data", pipe(&records));
        assert_eq!(lab.folded("- -m cycles < data"), stacks(expected));
        assert_survives_mutation("perf_data", &pipe(&records), 400);
    }
}

#[test]
fn cuts_absurd_lengths_and_bombs_are_refused_with_their_byte() {
    let (lab, whole) = (Lab::new(), pipe(&story()));
    lab.assert_unreadable(&whole[..110], "byte 104: the data ends in the middle of a record");
    lab.assert_unreadable(
        pipe(&[record(SAMPLE, &[1, 1, 1, u64::MAX])]),
        "byte 104: a record of type 9 is too short",
    );
    lab.assert_unreadable(pipe(&compressed(&record(END_OF_ROUND, &[]).repeat(2_000_000), 4096)), "bomb");
    let header = [104, 144, 104, 1 << 60, 104, 1 << 60, 0, 0, 0, 0, 0, 0].map(u64::to_le_bytes);
    lab.assert_unreadable(
        [b"PERFILE2", header.as_flattened()].concat(),
        "byte 104: the file ends before the data does",
    );
}

/// The periods of each event by the function that was running, from `perf script`.
fn perf_top(lab: &Lab) -> BTreeMap<String, BTreeMap<String, f64>> {
    let mut events = BTreeMap::<_, BTreeMap<_, _>>::new();
    for line in lab.shell("HOME=$PWD perf script -G -F period,event,ip,sym -i perf.data").lines() {
        let [period, event, _address, name] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let functions = events.entry(event.trim_end_matches(':').to_owned()).or_default();
        *functions.entry(name.to_owned()).or_default() += period.parse::<f64>().unwrap();
    }
    events
}

#[test]
#[ignore = "needs perf, and root for the kernel's names"]
fn fresh_recordings_agree_with_perf_and_have_whole_stacks() {
    let lab = Lab::with("shares");
    lab.build("cc -O1 -g -fno-omit-frame-pointer", "shares.c", "framed");
    for (options, program) in [
        ("--call-graph dwarf", "shares"),
        ("--call-graph dwarf,65528 -z --buildid-mmap", "shares"),
        ("--call-graph dwarf -z -o - > perf.data", "shares"),
        ("-g", "framed"),
    ] {
        lab.perf(&format!(
            "-e cpu-clock,page-faults -F 1000 {options} -- sh -c './{program} phases 0.04 > log'"
        ));
        let events = perf_top(&lab);
        for (event, functions) in &events {
            let report = lab.report(&format!("perf.data -m {event} --no-inline --limit 0"));
            assert_eq!(report.number("total"), functions.values().sum::<f64>(), "{options} {event}");
            let (top, value) = functions.iter().max_by(|a, b| a.1.total_cmp(b.1)).unwrap();
            assert!(
                event != "cpu-clock" || report.sum("self", |name| name == top) == *value,
                "{options} {top}\n{report}"
            );
        }
        assert_eq!(events.len(), 2);
        lab.assert_path(
            &format!("perf.data --focus churn --process {program}"),
            "main;compute;burn;churn",
            0.95,
        );
        lab.assert_path("perf.data --focus __x64_sys_getrandom", "getrandom", 0.95);
        assert_eq!(lab.folded("- < perf.data"), lab.folded("perf.data"));
    }
    let bytes = lab.read("perf.data");
    lab.assert_unreadable(&bytes[..bytes.len() - 1], "it is cut short or damaged");
    assert_survives_mutation("perf_data", &bytes, 150);
}

#[test]
#[ignore = "needs perf"]
fn a_group_that_its_leader_samples_gives_each_member_its_counts() {
    let lab = Lab::with("shares");
    lab.perf("-e '{cpu-clock:u,page-faults:u}:S' -- ./shares faults 50000");
    for (event, functions) in perf_top(&lab) {
        assert_eq!(
            lab.report(&format!("perf.data -m {event}")).number("total"),
            functions.values().sum::<f64>()
        );
    }
    assert!(lab.report("perf.data -m page-faults:u").number("total") > 10_000.0);
}

#[test]
#[ignore = "needs perf"]
fn a_rebuilt_binary_is_never_used_and_perfs_copy_is() {
    let lab = Lab::with("stacks");
    lab.perf("-e cpu-clock:u -F 500 --call-graph dwarf -- ./stacks huge-frame 0.1");
    let notes = |arguments: &str| lab.report(&format!("perf.data {arguments}")).0["notes"].to_string();
    assert!(notes("").contains("dwarf,65528"));
    lab.shell("mv stacks saved; cp confine stacks");
    assert!(notes("").contains("another build is here"));
    assert!(lab.report("perf.data --by module").share("stacks") > 0.5);
    lab.assert_path("perf.data --binary saved", "huge_frame", 0.5);
    assert!(lab.shell("HOME=$PWD ./dwell report perf.data").contains("huge_frame"));
}

#[test]
#[ignore = "needs perf"]
fn a_folder_from_several_writing_threads_is_one_recording() {
    let lab = Lab::with("shares");
    lab.perf("-e cpu-clock:u --threads -z --call-graph dwarf -- ./shares pair 0.05");
    let (report, expected) = (lab.report("perf.data"), &perf_top(&lab)["cpu-clock:u"]);
    assert_eq!(report.number("total"), expected.values().sum::<f64>());
    lab.assert_path("perf.data --focus left", "start_thread;left", 0.95);
    assert_refused(&lab.dwell("report perf.data/data"), "name the folder");
}
