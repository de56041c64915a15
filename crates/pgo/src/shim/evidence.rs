//! Gets a compiler to say which functions it optimized with counts.
//!
//! Warnings about a missing profile cannot prove that one was used, since `-w` silences them. gcc's dump of
//! its profile pass and LLVM's listing of the counts that it read can, and neither changes the code.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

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

pub fn flags(family: Family, dump: &Path) -> Vec<String> {
    match family {
        Family::Gcc => vec![format!("-fdump-ipa-profile={}", dump.display())],
        Family::Clang => vec!["-mllvm".into(), LLVM_LISTING.into()],
        Family::Rustc => vec![format!("-Cllvm-args={LLVM_LISTING}")],
    }
}

/// Reads the evidence, and passes the compiler's other messages on.
pub fn read(dump: &Path, stderr: &Path) -> io::Result<Evidence> {
    let mut evidence = Evidence::default();
    let mut counted = false;
    for_lines(dump, |line| {
        if line.starts_with(";; Function ") {
            counted = false;
        } else if !counted && line.starts_with("Read edge from ") && !line.ends_with("count:0") {
            counted = true;
            evidence.profiled += 1;
        }
    })?;
    let mut listed = false;
    for_lines(stderr, |line| {
        evidence.profiled += line.matches(LLVM_FUNCTION).count();
        evidence.mismatched += usize::from(is_mismatch(line));
        // rustc's threads write over each other's lines, so scraps of the listing are anything but its messages.
        listed |= line.contains(LLVM_FUNCTION);
        let is_message = ["error", "warning", "$message_type"].iter().any(|word| line.contains(word));
        if (is_message || !listed) && !LLVM_LINES.iter().any(|start| line.starts_with(start)) {
            _ = writeln!(io::stderr(), "{line}");
        }
    })?;
    Ok(evidence)
}

fn for_lines(path: &Path, mut visit: impl FnMut(&str)) -> io::Result<()> {
    BufReader::new(File::open(path)?)
        .split(b'\n')
        .try_for_each(|line| line.map(|it| visit(&String::from_utf8_lossy(&it))))
}

/// Whether a warning is about a function that is not the one that was counted. gcc has one for each kind of counter.
fn is_mismatch(line: &str) -> bool {
    line.contains("control flow change detected")
        || (line.contains("coverage-mismatch") && line.contains("arcs"))
}
