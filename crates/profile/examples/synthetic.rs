//! Writes a large made-up profile to standard output, for timing the views: `synthetic wide|deep SEED`.
//!
//! Both have 1 million samples on 100,000 distinct stacks. In `wide`, the stacks are random walks of 10 to
//! 40 calls through 5,000 functions. In `deep`, they are the prefixes of one mutual recursion.

use std::error::Error;

use dwell_profile::*;

const SAMPLES: u64 = 1_000_000;
const STACKS: usize = 100_000;
const FUNCTIONS: usize = 5000;
/// Each function is this many one-byte instructions, each on its own line, and each can be a call site.
const SITES: usize = 8;
const NOP: u8 = 0x90;
const PERIOD: u64 = 1_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [shape, seed] = &arguments[..] else { return Err("usage: synthetic wide|deep SEED".into()) };
    let mut builder =
        Builder::new([Metric::WALL, Metric::CPU].map(|name| Metric::sampled(name, Unit::Nanoseconds)));
    let sites: Vec<_> = (0..FUNCTIONS).map(|index| function(&mut builder, index)).collect();
    let stacks = if shape == "deep" { deep(&mut builder, &sites) } else { wide(&mut builder, &sites) };

    builder.profile.run.timed = true;
    let process = builder.profile.processes.push(Process::default());
    let thread = builder.profile.threads.push(Thread { process, tid: 1, name: "main".into() });
    let [running, waiting] =
        [Activity::Running, Activity::Waiting].map(|activity| builder.state(activity.into()));
    let mut random = fastrand::Rng::with_seed(seed.parse()?);
    for index in 0..SAMPLES {
        let stack = *stacks.get(index as usize).unwrap_or(&stacks[random.usize(..STACKS)]);
        let (state, cpu) = if random.u8(..10) == 0 { (waiting, 0) } else { (running, PERIOD) };
        let sample = Sample { stack, thread, state, time: index * PERIOD, observations: 1 };
        builder.profile.samples.push(sample, [PERIOD, cpu]);
    }
    Ok(file::write(&builder.profile, std::io::stdout().lock())?)
}

/// Adds a function with its code, and returns the location of each instruction.
fn function(builder: &mut Builder, index: usize) -> [LocationId; SITES] {
    let module = builder.module(Module { path: "synthetic".into(), build_id: Vec::new() });
    let file = Some(builder.file(File { path: format!("part{}.c", index / 50), ..File::default() }));
    let frame = builder.named_frame(&format!("function_{index}"), Some(module));
    let frames = |site: usize| vec![Frame { file, line: (index % 50 * SITES + site + 1) as u32, ..frame }];
    let start = ((index + 1) * SITES) as u64;
    let spans = (0..SITES).map(|site| SourceSpan { length: 1, frames: frames(site) }).collect();
    builder.profile.code.push(Code { module, start, bytes: vec![NOP; SITES], spans, targets: Vec::new() });
    std::array::from_fn(|site| {
        builder.location(Location {
            module: Some(module),
            address: start + site as u64,
            frames: frames(site),
        })
    })
}

fn wide(builder: &mut Builder, sites: &[[LocationId; SITES]]) -> Vec<StackId> {
    let mut random = fastrand::Rng::with_seed(0);
    let callees: Vec<[_; SITES]> =
        (0..FUNCTIONS).map(|_| std::array::from_fn(|_| random.usize(..FUNCTIONS))).collect();
    let mut stacks = std::collections::BTreeSet::new();
    while stacks.len() < STACKS {
        let (mut stack, mut function) = (None, 0);
        for _ in 0..random.usize(10..=40) {
            // Each site is taken half as often as the one before, so that there are hot paths.
            let site = (random.u32(..).trailing_zeros() as usize).min(SITES - 1);
            (stack, function) = (Some(builder.stack(stack, sites[function][site])), callees[function][site]);
        }
        stacks.extend(stack);
    }
    stacks.into_iter().collect()
}

fn deep(builder: &mut Builder, sites: &[[LocationId; SITES]]) -> Vec<StackId> {
    let mut stack = None;
    let deeper = |depth: usize| {
        let deeper = builder.stack(stack, sites[depth % 3][0]);
        *stack.insert(deeper)
    };
    (0..STACKS).map(deeper).collect()
}
