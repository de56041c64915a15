//! Cut, corrupt, unknown and hostile files.

use std::fs;

use crate::lab::{Lab, Setting, assert_refused};
use crate::stocked;

/// Runs `dwell report` on what a script prints, with 1 GB of memory.
#[track_caller]
fn assert_refuses(lab: &Lab, script: &str, cause: &str) {
    let line = format!("({script}) 2>/dev/null | (ulimit -v 1048576; ./dwell report -)");
    assert_refused(&lab.command(Setting::Plain, "sh -c").arg(line).output().unwrap(), cause);
}

#[test]
fn an_error_gives_the_place_and_the_cause() {
    let lab = stocked();
    for (script, cause) in [
        ("true", "the file is empty"),
        ("echo Dear reader,", "no format that dwell reads (it begins with \"Dear reader,"),
        ("echo '{\"traceEvents\": []}'", "not a speedscope, Firefox Profiler or .cpuprofile file"),
        ("head -c -3 stacks.folded", "line 4: a space and a count"),
        ("sed 's/ 3$/ -3/' stacks.folded", "line 2: a space and a count"),
        ("echo a 18446744073709551615; echo b 1", "does not fit in 64 bits"),
        ("head -n 4 sampled.speedscope.json", "line 5: column 0: the file is cut short"),
        ("sed 's/0, 2, 3/0, 2, 9/' sampled.speedscope.json", "profiles[0]: samples[1]: there is no frame 9"),
        ("sed 's/3, \"at\": 16/1, \"at\": 16/' evented.speedscope.json", "events[7]: it closes frame 1"),
        ("sed 's/4, 4, 9/4, 4, 8/' node.cpuprofile", "samples[2]: there is no node 8"),
        ("sed 's/\"parent\": 5/\"parent\": 9/' node.cpuprofile", "node 9 is its own ancestor"),
        ("sed 's/\\[0, 1\\], \\[1, 3/[4, 1], [1, 3/' gecko.json", "threads[0]: there is no earlier stack 4"),
        ("sed 's/\\[2, 4, 3/[2, 7, 3/' processed.json", "threads[0]: sample 1: there is no stack 7"),
        ("head -n 22 massif.out", "line 22: the file is cut short"),
        ("sed 's/n1: 3/n1: 5/' massif.out", "line 22: the callers hold more than their callee"),
        ("head -n -1 java.hprof.txt", "line 34: the file is cut short"),
        ("sed 's/3 300001/3 300009/' java.hprof.txt", "line 32: there is no trace 300009"),
        ("printf 'JAVA PROFILE 1.0.2\\0'", "binary heap dump"),
        ("head -n 15 gprof.txt", "line 15: the file is cut short"),
        ("sed 's/0.06     0.02/0.06     x/' gprof.txt", "line 7: the row, or the line before it"),
        ("sed 's/<spont/?spont/' gprof.txt", "line 14: the row, or the line before it"),
        ("printf 'a 1\\rb 2\\r'", "line 1: a carriage return"),
        ("tr '\\n' '\\r' < massif.out", "line 1: a carriage return"),
        ("printf 'a 1 1.0: e:\\r\\t1 f (m)\\ra 1 2.0: e:\\r'", "line 1: a carriage return"),
        ("gzip < massif.out | head -c 100", "the gzip data is cut short at its byte 100"),
        ("gzip < massif.out | head -c -8; printf 12345678", "the gzip data is damaged"),
    ] {
        assert_refuses(&lab, script, cause);
    }
}

#[test]
fn a_decompression_bomb_is_refused() {
    let lab = stocked();
    // Gzip members may follow each other, so one small member, repeated, makes gigabytes.
    let bomb = |start: &str, filling: &str| {
        let member = format!("yes '{filling}' | tr -d '\\n' | tr / '\\n' | head -c 4000000 | gzip > member");
        format!("{member}; printf '{start}' | gzip; for _ in $(seq 4000); do cat member || exit; done")
    };
    for (start, filling) in [
        ("a 1\\n", "a;b;c 1/"),
        ("a;", "b;"),
        ("events: Ir\\nfn=a\\n", "+1 1/"),
        ("{\"nodes\":[", "0,"),
        ("gmon\\1\\0\\0\\0", "x"),
    ] {
        assert_refuses(&lab, &bomb(start, filling), "decompression bomb");
    }
    assert_refuses(&lab, "printf 'a;'; tr '\\0' x < /dev/zero", "line 1: the line is longer than the limit");
}

#[test]
fn a_file_that_needs_more_memory_than_there_is_gets_a_message() {
    let line = "(echo events: Ir; echo fn=a; yes +1 1) | (ulimit -v 200000; ./dwell report -)";
    let lab = Lab::new();
    let output = lab.command(Setting::Plain, "sh -c").arg(line).output().unwrap();
    assert_refused(&output, "dwell: out of memory");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn an_absurd_length_is_refused() {
    let lab = stocked();
    let jfr = |size: u64| [&b"FLR\0\0\x02\0\0"[..], &size.to_be_bytes(), &[0; 52]].concat();
    let histogram = [
        &[0; 13][..],
        &[1; 8],
        &[2; 8],
        &u32::MAX.to_le_bytes(),
        &[100, 0, 0, 0],
        b"seconds\0\0\0\0\0\0\0\0s",
    ];
    for (bytes, cause) in [
        (jfr(u64::MAX), "byte 0: a chunk claims 18446744073709551615 bytes"),
        (jfr(1 << 30), "byte 68: the file is cut short"),
        ([&b"gmon\x01\0\0\0"[..], &histogram.concat()].concat(), "byte 61: the data is cut short"),
    ] {
        fs::write(lab.path("file"), bytes).unwrap();
        assert_refuses(&lab, "cat file", cause);
    }
}
