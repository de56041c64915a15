//! The `.dwell` file gives back what was written, and as much as it can of a cut or damaged file.

use std::io::Write;

use dwell_profile::file::{self, ReadError, Writer};
use dwell_profile::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const BATCHES: usize = 6;
const BATCH_SAMPLES: usize = 40;

/// Adds functions, stacks and a thread to the profile, and returns samples on them.
fn grow(builder: &mut Builder, random: &mut fastrand::Rng) -> Samples {
    let module = builder.module(Module { path: "/bin/app".into(), build_id: vec![1, 2, 3] });
    let hash = Some(SourceHash::of(b"int main;"));
    let file = Some(builder.file(File { path: "app.c".into(), hash, newer_than_binary: false }));
    let process = builder.profile.processes.push(Process { pid: random.u32(..), ..Process::default() });
    let thread = builder.profile.threads.push(Thread { process, tid: 7, name: "wörker".into() });
    builder.profile.threads[ThreadId::new(0)].name = format!("renamed {}", random.u8(..));
    let state = builder.state(State { activity: Activity::Waiting, call: Some("futex".into()) });
    let mut samples = Samples::new(2);
    for _ in 0..BATCH_SAMPLES {
        let frame = builder.named_frame(&format!("f{}", random.u8(..30)), Some(module));
        let frames = vec![Frame { file, line: random.u32(..9), ..frame }];
        let location = builder.location(Location { module: Some(module), address: random.u64(..), frames });
        let parent = random.usize(..=builder.profile.stacks.len()).checked_sub(1).map(StackId::new);
        let stack = builder.stack(parent, location);
        let sample = Sample { stack, thread, state, time: random.u64(..), observations: random.u32(..5) };
        let values = [random.u64(..1 << 50), random.u64(..3) * 1000];
        samples.push(sample, values);
        builder.profile.samples.push(sample, values);
    }
    let (stack, profile) = (samples.get(0).stack, &mut builder.profile);
    let (caller, callee) = (profile.stacks[stack].location, FunctionId::new(0));
    let spans = vec![SourceSpan { length: 1, frames: profile.leaf(stack).frames.clone() }];
    let targets = vec![Target { address: 9, name: "puts".into() }];
    profile.arcs.push(Arc { caller, callee, thread: None, calls: 3, values: vec![4, 5] });
    profile.memory.push(MemorySnapshot { time: 1, resident: 2, mapped: 0, live: vec![(stack, 3)] });
    profile.totals.push(Total { function: callee, thread: Some(thread), values: vec![6, 7] });
    profile.jumps.push(Jump { from: caller, to: caller, thread: Some(thread), taken: 8 });
    profile.sizes.push(SizeClass { bound: 16, count: 2, bytes: 24 });
    profile.code.push(Code { module, start: 16, bytes: vec![0xc3], spans, targets });
    samples
}

/// A file written in batches, its profile, and the file's length after each batch.
fn recorded(seed: u64) -> (Vec<u8>, Profile, Vec<usize>) {
    let metrics = [Metric::sampled("wall", Unit::Nanoseconds), Metric::sampled("x", Unit::Other("y".into()))];
    let (mut builder, mut random) = (Builder::new(metrics), fastrand::Rng::with_seed(seed));
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    for _ in 1..BATCHES {
        let samples = grow(&mut builder, &mut random);
        writer.append(&builder.profile, &samples).unwrap();
    }
    let samples = grow(&mut builder, &mut random);
    builder.profile.run.exit = Some(Exit::Signal(9));
    writer.finish(&builder.profile, &samples).unwrap();
    let after = |&at: &usize| Some(at + 8 + u32::from_le_bytes(*bytes[at..].first_chunk()?) as usize);
    let ends = std::iter::successors(Some(12), after).skip(1).collect();
    (bytes, builder.profile, ends)
}

fn assert_keeps_chunks_before(fault: usize, bytes: &[u8], whole: &Profile, ends: &[usize]) {
    let chunks = ends.iter().filter(|&&end| end <= fault).count();
    match file::read(bytes) {
        Ok(profile) => {
            assert!(profile.samples.iter().eq(whole.samples.iter().take(chunks * BATCH_SAMPLES)));
            assert!(profile.notes[0].text.contains(&format!("at byte {}", ends[chunks - 1])));
        }
        Err(error) => assert_eq!(chunks, 0, "{error}"),
    }
}

fn file_of(records: &[u8]) -> Vec<u8> {
    let payload = zstd::encode_all(records, 1).unwrap();
    let head = [file::VERSION, payload.len() as u32, crc32fast::hash(&payload)].map(u32::to_le_bytes);
    [&file::MAGIC[..], head.as_flattened(), &payload].concat()
}

#[test]
fn a_file_cut_at_any_byte_keeps_its_whole_chunks() {
    let (bytes, whole, ends) = recorded(1);
    assert_eq!(ends.len(), BATCHES);
    for cut in 0..bytes.len() {
        assert_keeps_chunks_before(cut, &bytes[..cut], &whole, &ends);
    }
}

#[test]
fn a_file_corrupted_at_any_byte_keeps_the_chunks_before_it() {
    let (bytes, whole, ends) = recorded(2);
    let mut random = fastrand::Rng::with_seed(2);
    for at in 0..bytes.len() {
        let mut bytes = bytes.clone();
        bytes[at] ^= random.u8(1..);
        assert_keeps_chunks_before(at, &bytes, &whole, &ends);
    }
}

#[test]
fn a_profile_larger_than_a_chunk_comes_back_whole() {
    let (_, mut profile, _) = recorded(3);
    let (sample, mut random) = (profile.samples.get(0), fastrand::Rng::with_seed(3));
    for _ in 0..300_000 {
        profile.samples.push(Sample { time: random.u64(..), ..sample }, [random.u64(..1000), 1]);
    }
    let mut bytes = Vec::new();
    file::write(&profile, &mut bytes).unwrap();
    assert!(file::read(&bytes[..]).unwrap() == profile);
}

#[test]
fn a_decompression_bomb_is_refused() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    for _ in 0..300 {
        encoder.write_all(&[0; 1 << 20]).unwrap();
    }
    let payload = encoder.finish().unwrap();
    let head = [file::VERSION, payload.len() as u32, crc32fast::hash(&payload)].map(u32::to_le_bytes);
    let bytes = [&file::MAGIC[..], head.as_flattened(), &payload].concat();
    assert!(matches!(file::read(&bytes[..]), Err(ReadError::TooLarge)));
}

#[test]
fn a_later_version_asks_for_an_upgrade() {
    let bytes = [&file::MAGIC[..], &99u32.to_le_bytes()].concat();
    assert!(file::read(&bytes[..]).unwrap_err().to_string().contains("version 99"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_was_written_is_read(seed: u64) {
        let (bytes, profile, _) = recorded(seed);
        prop_assert!(file::read(&bytes[..]).unwrap() == profile);
    }

    #[test]
    fn wrong_records_under_a_right_checksum_give_an_error_or_a_usable_profile(edits: Vec<(usize, u8)>) {
        let mut bytes = Vec::new();
        file::write(&recorded(4).1, &mut bytes).unwrap();
        let mut records = Vec::new();
        // The stream is flushed and never closed, so the decoder reports an early end after the data.
        zstd::stream::copy_decode(&bytes[20..], &mut records).unwrap_err();
        prop_assert!(file::read(&file_of(&records)[..]).is_ok());
        for (at, byte) in edits.into_iter().take(2) {
            let length = records.len();
            records[at % length] = byte;
        }
        if let Ok(profile) = file::read(&file_of(&records)[..]) {
            for sample in profile.samples.iter() {
                prop_assert!(profile.frames_of(sample.stack).all(|frame| profile.functions.has(frame.function)));
                prop_assert!(profile.processes.has(profile.threads[sample.thread].process));
            }
        }
    }
}

/// Never write this file anew: it stands for the profiles that users have stored.
#[test]
fn a_stored_file_of_version_1_opens_whole() {
    let profile = file::read(&include_bytes!("version1.dwell")[..]).unwrap();
    assert_eq!(
        (profile.samples.len(), profile.run.exit, profile.notes.len()),
        (240, Some(Exit::Signal(9)), 0)
    );
    assert_eq!((profile.arcs.len(), profile.memory.len(), profile.code.len()), (6, 6, 6));
    assert_eq!((profile.totals.len(), profile.jumps.len(), profile.sizes.len()), (6, 6, 6));
    assert_eq!(profile.threads[ThreadId::new(1)].name, "wörker");
    assert_eq!(profile.states[StateId::new(0)].to_string(), "waiting in futex");
    assert_eq!(profile.files[FileId::new(0)].hash, Some(SourceHash::of(b"int main;")));
    assert_eq!(profile.samples.values(MetricId::new(1)).iter().sum::<u64>(), 247000);
}
