//! Branch counts for BOLT, in the pre-aggregated form that `llvm-bolt -pa` reads.
//!
//! `B FROM TO COUNT MISPREDICTED` is a jump or a call, and `F FIRST LAST COUNT` a stretch that ran without
//! one. Addresses are those of the file, and 0 is outside it. BOLT finds the blocks and the functions.

use std::io::{self, Write};

use dwell_profile::Profile;
use rustc_hash::FxHashMap;

use crate::frame::executed::Instruction;
use crate::{Executed, Result, WriteOptions};

/// Refuses, before any file is made, a profile that lacks what the format needs.
pub fn check(profile: &Profile, options: WriteOptions) -> Result<()> {
    Executed::new(profile, options.binary).map(drop)
}

/// Writes a profile that has passed [`check`].
pub fn write(profile: &Profile, options: WriteOptions, output: &mut dyn Write) -> io::Result<()> {
    let executed = Executed::new(profile, options.binary).map_err(io::Error::other)?;
    let mut arrivals = FxHashMap::<u64, u64>::default();
    for (from, instruction) in &executed.instructions {
        for (to, count) in transfers(instruction) {
            let share = u128::from(instruction.mispredictions) * u128::from(count);
            let mispredicted = (share / u128::from(instruction.executions)).min(count.into());
            writeln!(output, "B {from:x} {to:x} {count} {mispredicted}")?;
            let arrived = arrivals.entry(to).or_default();
            *arrived = arrived.saturating_add(count);
        }
    }
    for (&to, instruction) in executed.instructions.iter().filter(|(_, it)| it.entries > 0) {
        let arrived = arrivals.entry(to).or_default();
        if instruction.entries > *arrived {
            writeln!(output, "B 0 {to:x} {} 0", instruction.entries - *arrived)?;
            *arrived = instruction.entries;
        }
    }
    for (first, last, count) in stretches(&executed, &arrivals) {
        writeln!(output, "F {first:x} {last:x} {count}")?;
    }
    Ok(())
}

/// Where an instruction went, and how often. A tail call is both a call and a jump, and is taken once.
fn transfers(instruction: &Instruction) -> impl Iterator<Item = (u64, u64)> {
    let jumps = instruction.jumps.iter().map(|(&to, &count)| (to, count));
    let calls = instruction.calls.iter().map(|(&(_, start), &count)| (start, count));
    jumps.chain(calls.filter(|_| instruction.jumps.is_empty())).map(|(to, count)| (to.unwrap_or(0), count))
}

/// The longest runs of instructions in which each leads to the next equally often.
///
/// One leads to the next as often as it did not jump, and as the next was not reached otherwise. The lesser
/// of the two is right after a return, and around an instruction that counts each of its repetitions.
fn stretches(executed: &Executed, arrivals: &FxHashMap<u64, u64>) -> Vec<(u64, u64, u64)> {
    let mut stretches = Vec::<(u64, u64, u64)>::new();
    let pairs = executed.instructions.iter().zip(executed.instructions.iter().skip(1));
    for ((&from, first), (&to, next)) in
        pairs.filter(|((_, first), (_, next))| first.function == next.function)
    {
        let stayed = first.jumps.values().fold(first.executions, |rest, &taken| rest.saturating_sub(taken));
        let count = stayed.min(next.executions.saturating_sub(arrivals.get(&to).copied().unwrap_or(0)));
        match stretches.last_mut() {
            Some((_, last, same)) if (*last, *same) == (from, count) => *last = to,
            _ => stretches.extend((count > 0).then_some((from, to, count))),
        }
    }
    stretches
}
