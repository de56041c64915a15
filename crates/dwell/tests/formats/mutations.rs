//! No change to a file makes a reader panic, or yields a profile that cannot be written.

use std::io;
use std::panic::catch_unwind;

use dwell_formats::{Input, NoSymbols, READERS, WriteOptions, callgrind, firefox, folded, pprof, speedscope};
use dwell_profile::{Id, MetricId};

use crate::{samples, stocked};

/// Numbers at the edges, as text and as bytes.
const EDGES: [&[u8]; 10] = [
    b"0",
    b"-1",
    b"4294967296",
    b"18446744073709551615",
    b"1e308",
    b"null",
    b"\n",
    &[0; 8],
    &[0xff; 9],
    &[0x7f],
];

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let start = random.usize(..=bytes.len());
    let span = start..bytes.len().min(start + random.usize(..64));
    let edge = EDGES[random.usize(..EDGES.len())];
    match random.u8(..12) {
        0 => bytes.truncate(start),
        1 => _ = bytes.drain(span),
        2 => _ = bytes.splice(start..start, bytes[span].to_vec()),
        3..6 => bytes[start..].iter_mut().zip(edge).for_each(|(old, new)| *old = *new),
        6..9 => bytes[start..].iter_mut().take(1).for_each(|byte| *byte = random.u8(..)),
        _ => {
            let digit = bytes[start..].iter().position(u8::is_ascii_digit).map_or(start, |at| start + at);
            let digits = bytes[digit..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            bytes.splice(digit..digit + digits, edge.iter().copied());
        }
    }
}

/// Returns whether the bytes were a profile.
fn read_and_write(bytes: &[u8]) -> bool {
    let Ok(mut input) = Input::new(bytes) else { return false };
    if dwell_perf_data::recognise(input.head()) {
        return dwell_perf_data::read(&mut input, None, &mut |_, _| None)
            .map(|it| it.validate().unwrap())
            .is_ok();
    }
    let Ok(profile) = dwell_formats::read(&mut input, &mut NoSymbols) else { return false };
    let options @ WriteOptions { metric, .. } = WriteOptions { metric: MetricId::new(0), binary: None };
    folded::write(&profile, metric, io::sink()).unwrap();
    speedscope::write(&profile, metric, &mut io::sink()).unwrap();
    firefox::write(&profile, metric, &mut io::sink()).unwrap();
    callgrind::write(&profile, options, &mut io::sink()).unwrap();
    pprof::check(&profile, options)
        .iter()
        .for_each(|()| pprof::write(&profile, options, &mut io::sink()).unwrap());
    true
}

/// Changes a sound file in `rounds` seeded ways, after undoing gzip.
pub fn assert_survives_mutation(name: &str, file: &[u8], rounds: u64) {
    let original = Input::new(file).unwrap().read_all().unwrap();
    assert!(read_and_write(&original), "{name} is not sound");
    for seed in 0..rounds {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), original.clone());
        (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        assert!(catch_unwind(|| read_and_write(&bytes)).is_ok(), "{name} with seed {seed}");
    }
}

#[test]
fn every_reader_survives_changed_files() {
    let lab = stocked();
    let mut files: Vec<_> = samples().into_iter().map(|(name, text)| (name, text.into_bytes())).collect();
    for format in ["callgrind", "firefox"] {
        lab.shell(&format!("./dwell export processed.json --format {format} -o out"));
        files.push((format.to_owned(), std::fs::read(lab.path("out")).unwrap()));
    }
    let reader_of = |bytes: &[u8]| {
        let input = Input::new(bytes).unwrap();
        READERS.iter().find(|reader| (reader.recognise)(input.head())).unwrap().name
    };
    let covered: Vec<_> = files.iter().map(|(_, bytes)| reader_of(bytes)).collect();
    let others = READERS.iter().map(|reader| reader.name).filter(|name| !covered.contains(name));
    // The tests of those formats change their files.
    assert_eq!(others.collect::<Vec<_>>(), ["JFR", "gmon.out", "gperftools", "perf script", "pprof"]);
    files.iter().for_each(|(name, bytes)| assert_survives_mutation(name, bytes, 1500));
}
