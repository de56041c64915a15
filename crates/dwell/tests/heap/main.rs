//! `dwell heap` on programs whose allocations are known.

mod allocators;
mod exact;
#[path = "../record/lab.rs"]
#[allow(dead_code, reason = "part of it serves only `dwell record`")]
mod lab;
mod survival;

use std::process::{Command, Output};

use lab::{Lab, Setting, text};

impl Lab {
    /// `dwell heap` with these arguments, in a folder cleared of other users' profiles.
    fn heap_command(&self, setting: Setting, arguments: &str) -> Command {
        self.shell("rm -f profile.dwell profile.dwell.old");
        self.command(setting, &format!("./dwell heap {arguments}"))
    }

    /// Records a program that must succeed, and returns what dwell said.
    #[track_caller]
    fn heap(&self, arguments: &str) -> String {
        succeeded(&self.heap_command(Setting::Plain, arguments).output().unwrap())
    }

    /// One metric's inclusive value in each of these functions.
    fn values<const N: usize>(&self, metric: &str, functions: [&str; N]) -> [u64; N] {
        let report = self.report(&format!("--limit 0 --metric {metric}"));
        functions.map(|function| report.sum("inclusive", |name| name == function) as u64)
    }

    /// The sum of one metric over the stacks that hold these frames in a row.
    fn on_path(&self, metric: &str, frames: &str) -> u64 {
        let folded = self.shell(&format!("./dwell export --format folded --metric {metric}"));
        let stacks = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        let matching = stacks.filter(|(stack, _)| format!(";{stack};").contains(&format!(";{frames};")));
        matching.map(|(_, value)| value.parse::<u64>().unwrap()).sum()
    }

    /// Asserts that the profile is that of the case `known` in `heap.c`.
    #[track_caller]
    fn assert_known(&self, context: &str) {
        let sites = ["fleeting", "every_form", "grow", "early", "late", "leak"];
        let expected = [
            ("alloc-count", [1000, 10, 5, 2, 1, 1]),
            ("alloc-bytes", [24_000, 118_147, 15_000, 5_000_000, 2_000_000, 70_000]),
            ("peak-bytes", [0, 0, 5000, 2_000_000, 2_000_000, 0]),
            ("leaked-bytes", [0, 0, 5000, 0, 0, 70_000]),
            ("temporary-count", [1000, 1, 4, 1, 1, 0]),
        ];
        for (metric, values) in expected {
            assert_eq!(self.values(metric, sites), values, "{metric} {context}");
        }
    }
}

#[track_caller]
fn succeeded(output: &Output) -> String {
    assert!(output.status.success(), "{}\n{}", output.status, text(&output.stderr));
    text(&output.stderr)
}
