//! `dwell merge`.

use dwell_profile::merge::{MergeError, Merger};
use dwell_profile::*;

use crate::lab::{Lab, Setting, assert_refused};
use crate::{made_up, stacks};

fn merged(profiles: &[&Profile]) -> Result<Profile, MergeError> {
    let mut merger = Merger::default();
    profiles.iter().try_for_each(|profile| merger.add("input", profile))?;
    merger.finish()
}

#[test]
fn runs_of_one_binary_at_two_paths_add_up_and_stay_apart_by_label() {
    let lab = Lab::with("shares");
    lab.shell("cp shares renamed");
    lab.record(Setting::Plain, "-q -o a --label zone=east -- ./shares compute 0.1");
    lab.record(Setting::Plain, "-q -o b --label zone=west -- ./renamed pair 0.1");
    lab.shell("./dwell merge a b -o all --label build=7");
    let mut sum = lab.folded("a");
    lab.folded("b").into_iter().for_each(|(stack, value)| *sum.entry(stack).or_default() += value);
    assert_eq!(lab.folded("all --label build=7"), sum);
    assert_eq!(lab.folded("all --label zone=west"), lab.folded("b"));
    let report = lab.report("all --limit 0");
    assert_eq!(report.rows().iter().filter(|row| row["name"] == "main").count(), 1, "{report}");
    assert_eq!(lab.report("all --by label:host").rows()[0]["name"], lab.shell("uname -n").trim());
    assert!(lab.shell("rm shares renamed; ./dwell annotate all -f left").contains("imul"));
}

#[test]
fn every_table_is_carried_under_new_ids() {
    let mut full = made_up(&stacks([("main", 5), ("work", 7)]));
    let (main, work, callee) = (LocationId::new(0), LocationId::new(1), FunctionId::new(1));
    let frames = full.locations[work].frames.clone();
    full.processes[ProcessId::new(0)].pid = 0;
    full.arcs.push(Arc { caller: main, callee, thread: None, calls: 3, values: vec![14, 7] });
    full.totals.push(Total { function: callee, thread: Some(ThreadId::new(0)), values: vec![14, 7] });
    full.jumps.push(Jump { from: work, to: main, thread: None, taken: 4 });
    full.sizes.push(SizeClass { bound: 16, count: 2, bytes: 24 });
    full.memory.push(MemorySnapshot { time: 9, resident: 1, mapped: 2, live: vec![(StackId::new(1), 3)] });
    let spans = vec![SourceSpan { length: 1, frames }];
    full.code.push(Code {
        module: ModuleId::new(0),
        start: 16,
        bytes: vec![0xc3],
        spans,
        targets: Vec::new(),
    });
    full.notes.extend([Some(work), None].map(|about| Note { about, text: "Why.".into() }));
    // The first profile takes the low ids, and has its metrics the other way round.
    let mut first = made_up(&stacks([("a", 1), ("b", 1), ("c", 1)]));
    first.metrics.reverse();
    let all = merged(&[&first, &full, &full]).unwrap();

    let function = |id: FunctionId| &*all.functions[id].name;
    let place = |id: LocationId| function(all.locations[id].innermost().function);
    let ([arc], [total], [jump], [code]) = (&all.arcs[..], &all.totals[..], &all.jumps[..], &all.code[..])
    else {
        panic!("{all:?}")
    };
    assert_eq!(
        (place(arc.caller), function(arc.callee), arc.calls, &arc.values[..]),
        ("main", "work", 6, &[14, 28][..])
    );
    assert_eq!(
        (function(total.function), total.thread, &total.values[..]),
        ("work", Some(ThreadId::new(1)), &[14, 28][..])
    );
    assert_eq!((place(jump.from), place(jump.to), jump.taken), ("work", "main", 8));
    assert_eq!(function(code.spans[0].frames[0].function), "work");
    assert_eq!(all.sizes, [SizeClass { bound: 16, count: 4, bytes: 48 }]);
    let held = all.memory.iter().map(|it| (it.time, place(all.stacks[it.live[0].0].location)));
    assert_eq!(held.collect::<Vec<_>>(), [(1_000_000_009, "work"), (2_000_000_009, "work")]);
    let notes = all.notes.iter().map(|note| (note.about.map(place), &*note.text));
    assert_eq!(notes.collect::<Vec<_>>(), [(Some("work"), "Why."), (None, "input and 1 more: Why.")]);
    assert_eq!(all.samples.values(all.metric("cpu").unwrap()).iter().sum::<u64>(), 6 + 24);
    assert_eq!(merged(&[&made_up(&stacks([("a;b", 1)])), &full]), Err(MergeError::Shapes));
}

#[test]
fn two_builds_at_one_path_stay_apart_and_a_missing_metric_is_said() {
    let old = made_up(&stacks([("main", 1)]));
    let mut new = old.clone();
    new.modules[ModuleId::new(0)].build_id = vec![1];
    new.metrics[MetricId::new(1)].name = "cycles".into();
    let all = merged(&[&old, &new]).unwrap();
    assert_eq!((all.functions.len(), all.metrics.len()), (2, 3));
    assert!(
        all.notes[0].text.contains("2 builds") && all.notes[1].text.contains("1 of 2"),
        "{:?}",
        all.notes
    );
}

#[test]
fn a_function_is_one_whether_or_not_a_host_had_its_source() {
    let with_hash = |hash| {
        let mut profile = made_up(&stacks([("main", 1)]));
        profile.functions[FunctionId::new(0)].file =
            Some(profile.files.push(File { path: "a.c".into(), hash, ..File::default() }));
        profile
    };
    let [one, other] = [b"1", b"2"].map(|text| Some(SourceHash::of(text)));
    for (hashes, kept) in [([None, one, one], one), ([one, other, one], None)] {
        let all = merged(&hashes.map(with_hash).each_ref()).unwrap();
        assert_eq!((all.functions.len(), all.files[FileId::new(0)].hash), (1, kept));
    }
}

#[test]
fn what_cannot_be_merged_is_named_and_leaves_the_output_alone() {
    let (lab, plain) = (Lab::new(), made_up(&stacks([("main", u64::MAX / 3)])));
    let (mut heap, mut cycles) = (plain.clone(), plain.clone());
    heap.metrics.iter_mut().for_each(|metric| metric.name += "-bytes");
    cycles.metrics[MetricId::new(0)].unit = Unit::Count;
    [("a", &plain), ("heap", &heap), ("cycles", &cycles)].iter().for_each(|(name, it)| lab.save(name, it));
    lab.write("out", "precious");
    assert_refused(&lab.dwell("merge a heap -o out"), "cannot merge heap: it measures wall-bytes");
    assert_refused(&lab.dwell("merge a cycles -o out"), "wall is in count, and in ns");
    assert_refused(&lab.dwell("merge a a -o out"), "64 bits");
    assert_refused(&lab.dwell("merge a absent a a a a -o out"), "cannot read absent");
    assert_eq!(lab.read("out"), b"precious");
    lab.shell("./dwell merge a -o a");
    assert_eq!(lab.load("a").samples, lab.load("a.old").samples);
}
