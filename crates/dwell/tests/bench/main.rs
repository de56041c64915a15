//! `dwell bench` as a user runs it. Verdicts here rest on differences far beyond any load.

mod asm;
mod baseline;
mod commands;
mod output;
mod stages;

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

/// An empty folder to run benchmarks in.
struct Bench(tempfile::TempDir);

impl Bench {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap()
    }

    /// `dwell bench` with arguments quoted as for a shell.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dwell"));
        command.arg("bench").args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        command.env_remove("COLUMNS").env_remove("CLICOLOR_FORCE");
        command
    }

    /// Standard output and standard error of a run that must end with this status.
    fn expect(&self, status: i32, arguments: &str) -> [String; 2] {
        let Output { status: found, stdout, stderr } = self.command(arguments).output().unwrap();
        let texts = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "{arguments}: {texts:?}");
        texts
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.expect(0, &format!("--json {arguments}"))[0]).unwrap()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, cause: &str) {
        let [stdout, stderr] = self.expect(1, arguments);
        assert!(stdout.is_empty() && stderr.lines().count() == 1 && stderr.contains(cause), "{stderr}");
    }
}

/// One figure of each result.
fn each(report: &Value, pointer: &str) -> Vec<f64> {
    let figure = |result: &Value| result.pointer(pointer).and_then(Value::as_f64).expect(pointer);
    report["results"].as_array().unwrap().iter().map(figure).collect()
}
