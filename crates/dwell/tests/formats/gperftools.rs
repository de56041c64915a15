//! The CPU and heap profiles of gperftools.

use crate::lab::Lab;
use crate::mutations::assert_survives_mutation;
use crate::pprof::dwell_top;
use crate::stacks;

const MAPS: &str =
    "build=/absent\n1000-2000 r-xp 00003000 fe:00 12   $build/my app\n2000-3000: /absent/libx.so (@10)\n";
const HEAP: &str = "heap profile: 3: 1124 [ 5: 1324] @ heapprofile\n 2: 100 [ 4: 300] @ 0x2001 0x1001\n\
                    1: 1024 [ 1: 1024] @ 0x1001\n\nMAPPED_LIBRARIES:\n";

fn cpu_profile(encode: fn(u32) -> Vec<u8>) -> Vec<u8> {
    let words = [0, 3, 0, 10_000, 0, 5, 2, 0x2000, 0x1001, 2, 3, 0x1000, 0x1000, 0x9001, 0, 1, 0];
    words.into_iter().flat_map(encode).chain(MAPS.bytes()).collect()
}

#[test]
fn cpu_profiles_of_every_word_size_and_order_read_alike() {
    let lab = Lab::new();
    let encodings: [fn(u32) -> Vec<u8>; 4] = [
        |word| word.to_le_bytes().into(),
        |word| word.to_be_bytes().into(),
        |word| u64::from(word).to_le_bytes().into(),
        |word| u64::from(word).to_be_bytes().into(),
    ];
    for bytes in encodings.map(cpu_profile) {
        lab.write("cpu", &bytes);
        let expected = [("my app+0x3000;libx.so+0x10", 50_000_000), ("0x9000;my app+0x3000", 20_000_000)];
        assert_eq!(lab.folded("cpu"), stacks(expected));
        lab.assert_unreadable(&bytes[..48], "byte 48: the file ends before its trailer");
        assert_survives_mutation("gperftools", &bytes, 300);
    }
}

#[test]
fn heap_profiles_are_scaled_only_if_sampled() {
    let lab = Lab::new();
    lab.write("exact", format!("\u{feff}{HEAP}{MAPS}").replace('\n', "\r\n"));
    assert_eq!(lab.folded("exact"), stacks([("my app+0x3000;libx.so+0x10", 100), ("my app+0x3000", 1024)]));
    assert_eq!(lab.report("exact -m alloc_objects").number("total"), 5.0);
    lab.write("sampled", HEAP.replace("heapprofile", "heap_v2/1024") + MAPS);
    // An allocation as large as the mean distance is sampled with the chance 1 - 1/e.
    assert_eq!(lab.folded("sampled")["my app+0x3000"], 1619);
    lab.assert_unreadable(HEAP.split("\n1:").next().unwrap(), "line 2: the file ends after 2 of the 3");
    lab.assert_unreadable(HEAP.replace("1: 1024 [", "1: ["), "line 3: expected 4 numbers");
    assert_survives_mutation("gperftools", (HEAP.to_owned() + MAPS).as_bytes(), 1000);
}

#[test]
#[ignore = "needs gperftools"]
fn fresh_profiles_get_their_names_from_the_binaries() {
    let lab = Lab::with("shares");
    let said = lab.shell(
        "LD_PRELOAD=libprofiler.so.0 CPUPROFILE=cpu CPUPROFILE_FREQUENCY=250 ./shares compute 0.3 2>&1",
    );
    let interrupts: f64 = said.rsplit("= ").next().unwrap().split('/').next().unwrap().parse().unwrap();
    assert_eq!(lab.report("cpu").number("total"), interrupts * 4e6);
    lab.assert_path("cpu", "main;compute", 0.9);
    lab.shell("mv shares moved");
    assert!(lab.report("cpu").0["notes"].to_string().contains("--binary"));
    lab.assert_path("cpu --binary moved", "main;compute", 0.9);

    lab.build("cc -O2 -g", "../formats/programs/hoard.c", "hoard");
    lab.shell("LD_PRELOAD=libtcmalloc.so.4 HEAPPROFILE=dump ./hoard");
    assert_eq!(dwell_top(&lab, "dump.0001.heap")["keep"], 1_000_000);
    assert_eq!(dwell_top(&lab, "dump.0001.heap -m alloc_space")["discard"], 150_000);
}
