//! The text profile that `clang -fprofile-sample-use` reads.
//!
//! A count belongs to a line, given as its distance from the start of its function, and to a discriminator
//! that tells apart the blocks of that line. Inlined code is nested under the place of its call. A profile
//! has neither discriminators nor the linker's names, so those come from the binary's debug data.

mod debug;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use dwell_profile::Profile;

use self::debug::{DebugData, Place, Scope};
use crate::{Error, Executed, Result, WriteOptions};

const TYPICAL_INSTRUCTION_BYTES: u64 = 4;

/// One function, or one inlined copy.
#[derive(Default)]
struct Samples {
    /// The executions of all its instructions.
    executions: u64,
    entries: u64,
    lines: BTreeMap<Place, Line>,
    inlined: BTreeMap<(Place, String), Samples>,
}

#[derive(Default)]
struct Line {
    /// The executions of its busiest instruction.
    count: u64,
    calls: BTreeMap<String, u64>,
}

/// Refuses, before any file is made, a profile that lacks what the format needs.
pub fn check(profile: &Profile, options: WriteOptions) -> Result<()> {
    collect(profile, options).map(drop)
}

/// Writes a profile that has passed [`check`].
pub fn write(profile: &Profile, options: WriteOptions, output: &mut dyn Write) -> io::Result<()> {
    for (name, samples) in collect(profile, options).map_err(io::Error::other)? {
        writeln!(output, "{name}:{}:{}", samples.total(), samples.entries)?;
        samples.write(1, output)?;
    }
    Ok(())
}

fn collect(profile: &Profile, options: WriteOptions) -> Result<BTreeMap<String, Samples>> {
    let executed = Executed::new(profile, options.binary)?;
    let path = options.binary.filter(|path| path.is_file()).unwrap_or(Path::new(&executed.module.path));
    let in_file = |cause| Error::new(format!("cannot take lines from {}: {cause}", path.display()));
    let bytes = debug::read(path).map_err(|error| in_file(error.into()))?;
    let mut functions = BTreeMap::<String, Samples>::new();
    debug::open(&bytes, &executed.module.build_id, |debug| {
        add_all(profile, &executed, debug, &mut functions)
    })
    .map_err(in_file)?;
    if functions.is_empty() {
        return Err(in_file(Error::new(
            "it has none for the code that ran; build it with -g -fdebug-info-for-profiling",
        )));
    }
    Ok(functions)
}

fn add_all(
    profile: &Profile,
    executed: &Executed,
    debug: &DebugData,
    functions: &mut BTreeMap<String, Samples>,
) {
    for (&address, instruction) in &executed.instructions {
        let scopes = debug.scopes(address);
        let Some(line) = add(functions, &scopes, instruction.executions, instruction.entries) else {
            continue;
        };
        for (&(callee, start), &count) in &instruction.calls {
            let described = start.and_then(|start| debug.scopes(start).into_iter().next());
            // Of a function in another module only the name for people is known, which in C is the linker's.
            let plain = || Some(&profile.functions[callee].name).filter(|name| is_identifier(name)).cloned();
            if let Some(name) = described.map(|scope| scope.name).or_else(plain) {
                let calls = line.calls.entry(name).or_default();
                *calls = calls.saturating_add(count);
            }
        }
    }
    // A line that is left out is one of which LLVM knows nothing, so those that never ran are given as 0.
    for address in debug.rows_around(executed.instructions.keys().copied()) {
        let scopes = debug.scopes(address);
        if scopes.first().is_some_and(|outer| functions.contains_key(&outer.name)) {
            add(functions, &scopes, 0, 0);
        }
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Counts one instruction in each of its `scopes`, and returns its line if it has any scope.
fn add<'f>(
    functions: &'f mut BTreeMap<String, Samples>,
    scopes: &[Scope],
    executions: u64,
    entries: u64,
) -> Option<&'f mut Line> {
    let mut samples = functions.entry(scopes.first()?.name.clone()).or_default();
    samples.entries = samples.entries.saturating_add(entries);
    samples.executions += executions;
    for pair in scopes.windows(2) {
        samples = samples.inlined.entry((pair[0].place, pair[1].name.clone())).or_default();
        samples.executions += executions;
    }
    let innermost = scopes.last()?;
    let line = samples.lines.entry(innermost.place).or_default();
    line.count = line.count.max(executions.saturating_mul(innermost.copies));
    Some(line)
}

impl Samples {
    /// LLVM ranks functions by the bytes that they executed.
    fn total(&self) -> u64 {
        self.executions.saturating_mul(TYPICAL_INSTRUCTION_BYTES)
    }

    fn write(&self, depth: usize, output: &mut dyn Write) -> io::Result<()> {
        for (place, Line { count, calls }) in &self.lines {
            write!(output, "{:depth$}{place}: {count}", "")?;
            calls.iter().try_for_each(|(name, calls)| write!(output, " {name}:{calls}"))?;
            writeln!(output)?;
        }
        for ((place, name), samples) in &self.inlined {
            writeln!(output, "{:depth$}{place}: {name}:{}", "", samples.total())?;
            samples.write(depth + 1, output)?;
        }
        Ok(())
    }
}
