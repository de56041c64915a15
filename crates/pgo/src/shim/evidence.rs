//! Gets a compiler to say which functions it optimized with counts.
//!
//! Warnings about a missing profile cannot prove that one was used, since `-w` silences them. gcc's dump of
//! its profile pass can, and so can LLVM's listing of the counts that it read and its record of the samples that
//! it applied. None of them changes the code.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{self, Command, ExitStatus};
use std::thread;

use serde::{Deserialize, Serialize};

use crate::profile::Kind;
use crate::recipe::Family;

const LLVM_LISTING: &str = "-pgo-view-raw-counts=text";
const LLVM_FUNCTION: &str = "pgo-view-raw-counts: ";
const LLVM_LINES: [&str; 5] = [LLVM_FUNCTION, "Dump Function ", "  Number of ", "  BB: ", "  Edge "];

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// Functions that were compiled with counts other than zero.
    pub profiled: usize,
    /// Functions whose counts did not fit their code.
    pub mismatched: usize,
}

/// Runs a compiler, and passes on its messages but for the evidence. `folder` is for a temporary file.
pub fn gather(
    family: Family,
    kind: Kind,
    compiler: &mut Command,
    folder: &Path,
) -> io::Result<(ExitStatus, Evidence)> {
    // In a file, the dump of one source would overwrite that of the one before.
    let (dump, dump_writer) = io::pipe()?;
    let dump_path = format!("/proc/{}/fd/{}", process::id(), dump_writer.as_raw_fd());
    match family {
        Family::Gcc => compiler.arg(format!("-fdump-ipa-profile={dump_path}")),
        // The driver's own flags for this would have the linker write a record too.
        Family::Clang if kind == Kind::Lines => {
            let record = ["-opt-record-passes", "sample-profile", "-opt-record-file", &dump_path];
            compiler.args(record.iter().flat_map(|word| ["-Xclang", word]))
        }
        Family::Clang => compiler.args(["-mllvm", LLVM_LISTING]),
        Family::Rustc => compiler.arg(format!("-Cllvm-args={LLVM_LISTING}")),
    };
    let dumped =
        thread::spawn(
            move || if kind == Kind::Lines { functions_in_record(dump) } else { functions_in_dump(dump) },
        );
    let mut messages = tempfile::tempfile_in(folder)?;
    let status = compiler.stderr(messages.try_clone()?).status()?;
    drop(dump_writer);
    messages.rewind()?;
    let mut evidence = read_messages(messages);
    evidence.profiled += dumped.join().expect("reading does not panic");
    Ok((status, evidence))
}

fn functions_in_dump(dump: impl Read) -> usize {
    let (mut functions, mut counted) = (0, false);
    for line in lines(dump) {
        if line.starts_with(";; Function ") {
            counted = false;
        } else if !counted && line.starts_with("Read edge from ") && !line.ends_with("count:0") {
            (functions, counted) = (functions + 1, true);
        }
    }
    functions
}

/// The record is YAML, with a document for each line that was given its count.
fn functions_in_record(record: impl Read) -> usize {
    let (mut functions, mut function) = (BTreeSet::new(), String::new());
    for line in lines(record) {
        match line.split_once(':').map(|(key, value)| (key, value.trim())) {
            Some(("Function", name)) => function = name.to_owned(),
            Some(("  - NumSamples", count)) if count != "'0'" => _ = functions.insert(function.clone()),
            _ => {}
        }
    }
    functions.len()
}

fn read_messages(messages: impl Read) -> Evidence {
    let mut evidence = Evidence::default();
    for line in lines(messages) {
        evidence.profiled += line.matches(LLVM_FUNCTION).count();
        evidence.mismatched += usize::from(is_mismatch(&line));
        // rustc's threads write over each other's lines, so scraps of the listing can look like anything.
        let is_message = ["error", "warning", "$message_type"].iter().any(|word| line.contains(word));
        if (is_message || evidence.profiled == 0) && !LLVM_LINES.iter().any(|start| line.starts_with(start)) {
            _ = writeln!(io::stderr(), "{line}");
        }
    }
    evidence
}

fn lines(input: impl Read) -> impl Iterator<Item = String> {
    BufReader::new(input)
        .split(b'\n')
        .map_while(Result::ok)
        .map(|line| String::from_utf8_lossy(&line).into_owned())
}

/// Whether a warning is about a function that is not the one that was counted. gcc has one for each kind of counter.
fn is_mismatch(line: &str) -> bool {
    line.contains("control flow change detected")
        || (line.contains("coverage-mismatch") && line.contains("arcs"))
}
