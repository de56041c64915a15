//! `dwell count` on programs whose counts are known, or that check themselves.

mod exact;
mod faithful;
mod gate;
#[path = "../record/lab.rs"]
#[allow(dead_code, reason = "part of it serves only `dwell record`")]
mod lab;
mod survival;

use std::path::{Path, PathBuf};
use std::process::Output;

use lab::{Lab, Setting, text};

fn here(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/count").join(name)
}

/// The instructions of a spinning function in `known.c`.
const fn spun(turns: u64) -> u64 {
    2 * turns + 1
}

impl Lab {
    /// A lab with `known.c` built as `known`.
    fn known() -> Self {
        let lab = Self::new();
        lab.shell(&format!("cc -O2 -g -pthread '{}' -o known", here("programs/known.c").display()));
        lab
    }

    fn try_count(&self, arguments: &str) -> Output {
        self.command(Setting::Plain, &format!("./dwell count {arguments}")).output().unwrap()
    }

    /// Counts a program that must succeed.
    #[track_caller]
    fn count(&self, arguments: &str) {
        let output = self.try_count(arguments);
        assert!(output.status.success(), "{arguments}: {}\n{}", output.status, text(&output.stderr));
    }

    /// One column of one metric, for each of these functions.
    fn column<const N: usize>(&self, metric: &str, column: &str, functions: [&str; N]) -> [u64; N] {
        let report = self.report(&format!("--limit 0 --metric {metric}"));
        functions.map(|function| report.sum(column, |name| name == function) as u64)
    }

    fn own<const N: usize>(&self, functions: [&str; N]) -> [u64; N] {
        self.column("instructions", "self", functions)
    }

    fn inclusive<const N: usize>(&self, functions: [&str; N]) -> [u64; N] {
        self.column("instructions", "inclusive", functions)
    }

    fn calls<const N: usize>(&self, functions: [&str; N]) -> [u64; N] {
        self.column("calls", "self", functions)
    }
}

/// The flags that choose each of the two ways of counting.
const METHODS: [&str; 2] = ["", "--cache"];
