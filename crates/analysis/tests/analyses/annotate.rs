//! Costs of instructions, on a made-up machine whose instructions are two bytes long.

use dwell_analysis::annotate::{self, Annotation};
use dwell_profile::*;

use crate::made_up::MadeUp;
use crate::residency::measure;

const START: u64 = 0x100;

/// What an instruction does, the index of its target, and its frames.
type Line = (Flow, Option<u64>, &'static str);

const PROGRAM: [Line; 8] = [
    (Flow::Branch, Some(6), "f:1"),
    (Flow::Next, None, "f:2 ~ sum:20"),
    (Flow::Next, None, "f:2 ~ sum:21"),
    (Flow::Branch, Some(1), "f:2 ~ sum:20"),
    (Flow::Call, Some(0), "f:3"),
    (Flow::Stop, None, "f:4"),
    (Flow::Next, None, "f:5"),
    (Flow::Jump, Some(5), "f:5"),
];

/// A profile of `program`. A stack lists the indices of its instructions, from the root.
fn recorded(program: &[Line], stacks: &[(&[usize], u32)]) -> Profile {
    let mut made_up = MadeUp::new();
    let places: Vec<_> = program.iter().map(|(_, _, frames)| made_up.location(frames)).collect();
    let places: Vec<_> = places.into_iter().map(|id| made_up.builder.profile.locations[id].clone()).collect();
    for &(indices, count) in stacks {
        let stack = indices.iter().enumerate().fold(None, |parent, (depth, &index)| {
            let address = START + 2 * index as u64 + u64::from(depth + 1 < indices.len());
            let location = made_up.builder.location(Location { address, ..places[index].clone() });
            Some(made_up.builder.stack(parent, location))
        });
        made_up.add_at(stack.unwrap(), count.into(), count);
    }
    let spans = places.iter().map(|place| SourceSpan { length: 2, frames: place.frames.clone() }).collect();
    let code = Code {
        module: ModuleId::new(0),
        start: START,
        bytes: vec![0; 2 * program.len()],
        spans,
        targets: Vec::new(),
    };
    made_up.builder.profile.code.push(code);
    made_up.finish()
}

fn annotation(program: &[Line], profile: &Profile, name: Option<&str>) -> Annotation {
    let instruction = |(index, &(flow, target, _)): (usize, &Line)| Instruction {
        address: START + 2 * index as u64,
        length: 2,
        mnemonic: "op".into(),
        operands: String::new(),
        flow,
        target: target.map(|target| START + 2 * target),
        reference: None,
        delay: (index == 1).then_some(Delay::Load),
    };
    let measure = measure(profile);
    let (function, code) =
        (annotate::choose(&measure, name).unwrap(), profile.code.iter().collect::<Vec<_>>());
    Annotation::new(&measure, function, &code, |_| program.iter().enumerate().map(instruction).collect())
}

fn example() -> Profile {
    recorded(&PROGRAM, &[(&[4, 4, 4, 2], 70), (&[1], 10), (&[4, 0], 15), (&[4], 5)])
}

#[test]
fn instructions_add_up_to_the_function_with_what_is_inlined_and_a_recursive_call_counts_once() {
    let annotation = annotation(&PROGRAM, &example(), None);
    let costs: Vec<_> =
        annotation.entries.iter().map(|entry| (entry.own.value, entry.under_call())).collect();
    assert_eq!(costs, [(15, 0), (10, 0), (70, 0), (0, 0), (5, 85), (0, 0), (0, 0), (0, 0)]);
    assert_eq!((annotation.row.own.value, annotation.row.inclusive.value), (100, 100));
    assert_eq!(annotation.entries[4].callee.as_deref(), Some("f"));
    let lines = annotation.sections.iter().flat_map(|section| &section.lines);
    let lines: Vec<_> = lines.map(|(&line, cost)| (line, cost.own.value, cost.inclusive.value)).collect();
    assert_eq!(lines, [(1, 15, 15), (2, 0, 80), (3, 5, 90), (20, 10, 10), (21, 70, 70)]);
}

#[test]
fn an_inlined_function_is_its_copy_in_the_host() {
    let annotation = annotation(&PROGRAM, &example(), Some("sum"));
    let inside = annotation.entries.iter().filter(|entry| !entry.frames.is_empty());
    assert_eq!(inside.map(|entry| entry.own.value).collect::<Vec<_>>(), [10, 70, 0]);
    assert_eq!(annotation.row.own.value, 80);
}

#[test]
fn a_jump_back_to_a_shared_ending_is_no_loop() {
    let annotation = annotation(&PROGRAM, &example(), None);
    let blocks: Vec<_> =
        annotation.blocks.iter().map(|block| (block.entries.start, block.own.value)).collect();
    assert_eq!(blocks, [(0, 15), (1, 80), (4, 5), (5, 0), (6, 0)]);
    let loops: Vec<_> =
        annotation.loops.iter().map(|found| (found.entries.clone(), found.own.value)).collect();
    assert_eq!(loops, [(1..4, 80)]);
}

#[test]
fn a_cost_right_after_a_load_is_put_down_to_it() {
    let annotation = annotation(&PROGRAM, &example(), None);
    let marked =
        annotation.entries.iter().enumerate().filter_map(|(index, entry)| Some((index, entry.skid?)));
    assert_eq!(marked.collect::<Vec<_>>(), [(2, Delay::Load)]);
}

#[test]
fn cost_without_code_stays_in_the_total() {
    let mut profile = example();
    profile.code.clear();
    let annotation = annotation(&PROGRAM, &profile, None);
    assert_eq!((annotation.unplaced.value, annotation.row.own.value), (100, 100));
}

#[test]
fn a_long_function_folds_to_its_costliest_instructions() {
    let program = vec![(Flow::Next, None, "f:1"); 5000];
    let annotation =
        annotation(&program, &recorded(&program, &[(&[100], 1), (&[2000], 50), (&[4000], 40)]), None);
    let shown = |room| -> Vec<_> {
        annotation
            .fold(room)
            .concat()
            .into_iter()
            .filter(|stretch| stretch.shown)
            .map(|stretch| stretch.range)
            .collect()
    };
    assert_eq!(shown(Some(8)), [1998..2002, 3998..4002]);
    assert_eq!(shown(None).iter().map(ExactSizeIterator::len).sum::<usize>(), 5000);
}
