//! Other tools' files, read and written as a user does it.

mod corpus;
mod damage;
mod exports;
mod files;
mod fresh;
mod gperftools;
#[allow(dead_code, reason = "these tests need only a part of it")]
#[path = "../record/lab.rs"]
mod lab;
mod mutations;
mod perf_data;
mod perf_script;
mod pprof;
#[allow(dead_code, reason = "the tests of `dwell push` use the rest")]
mod proto;
mod reading;

use std::fs;
use std::path::{Path, PathBuf};

use files::{Stacks, stacks};
use lab::{Lab, Report};

/// The stacks of every file in `samples`, folded.
const STACKS: &str = "main;emit 2\nmain;emit;größe 1\nmain;parse;größe 3\n";

/// A file or folder beside these tests.
fn beside(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

/// The name and the text of every file in `samples`.
fn samples() -> Vec<(String, String)> {
    let paths = fs::read_dir(beside("samples")).unwrap().map(|entry| entry.unwrap().path());
    let load = |path: PathBuf| {
        (path.file_name().unwrap().to_str().unwrap().to_owned(), fs::read_to_string(path).unwrap())
    };
    let mut all: Vec<_> = paths.map(load).collect();
    all.sort();
    all
}

/// A lab that holds the files of `samples` and `programs`.
fn stocked() -> Lab {
    let lab = Lab::new();
    lab.shell(&format!("cp '{0}'/samples/* '{0}'/programs/* .", beside("").display()));
    lab
}

fn folded(lab: &Lab, arguments: &str) -> String {
    lab.shell(&format!("./dwell export --format folded {arguments}"))
}

fn own(report: &Report, name: &str) -> f64 {
    report.sum("self", |row| row == name)
}

fn inclusive(report: &Report, name: &str) -> f64 {
    report.sum("inclusive", |row| row == name)
}
