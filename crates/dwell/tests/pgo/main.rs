//! `dwell pgo` as a user runs it, on a small project whose counts are known.
//!
//! Verdicts come from figures that the tests print, never from times.

mod builds;
mod counted;
mod daemons;
mod endings;
mod failures;
mod kills;
mod steps;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

/// The number of calls in a training. No other word of a profile is likely to equal it.
const CALLS: u64 = 70_001;
/// Builds without make, keeps the first build's program as `first`, and logs each build.
const BUILD: &str = "$CC -O2 -fPIC -c library.c && $CC -shared library.o -o libpart.so \
    && $CC -O2 -Werror -DOWN_FLAG $MORE -c app.c && $CC app.o -pthread $PWD/libpart.so -o app \
    && echo >> builds.log && (test -e first || cat app > first)";
/// Prints 100 for the first build and 200 for any other.
const SCORE: &str = "cmp -s app first && echo 100 || echo 200";

/// A copy of `project/`, with a `dwell.toml` that trains it.
struct Project {
    folder: tempfile::TempDir,
    compiler: &'static str,
}

impl Project {
    fn new(compiler: &'static str) -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap(), compiler };
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pgo/project");
        fs::create_dir(project.path("")).unwrap();
        project.shell(&format!("cp '{}'/* .", source.display()));
        let options = format!("build = '{BUILD}'\nartifact = 'app'\ntrain = './app {CALLS}'\nruns = 2");
        project.write("dwell.toml", &format!("[pgo]\n{options}\n"));
        project
    }

    /// One that has been built with flags of its own, and its listing.
    fn built() -> (Self, String) {
        let project = Self::new("cc");
        project.shell(&format!("MORE=-g; {BUILD}"));
        let listing = project.listing();
        (project, listing)
    }

    /// The name, time and content of each file that a build reads or writes.
    fn listing(&self) -> String {
        self.shell("cksum app *.c *.o *.so && ls -l --full-time app *.c *.o *.so")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("tree").join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("CC", self.compiler);
        command
            .env("XDG_CACHE_HOME", self.folder.path())
            .env("CCACHE_DIR", self.folder.path().join("ccache"));
        for name in ["MAKEFLAGS", "CARGO_TARGET_DIR", "RUSTFLAGS", "COLUMNS", "CLICOLOR_FORCE"] {
            command.env_remove(name);
        }
        command
    }

    /// Runs a script that must succeed.
    #[track_caller]
    fn shell(&self, script: &str) -> String {
        let [stdout, _] = texts(self.command("sh").args(["-ec", script]).output().unwrap(), 0);
        stdout
    }

    fn pgo(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_dwell"));
        command.arg("pgo").args(arguments);
        command
    }

    /// Standard output and standard error of a run that must end with this status.
    #[track_caller]
    fn expect(&self, status: i32, arguments: &[&str]) -> [String; 2] {
        texts(self.pgo(arguments).output().unwrap(), status)
    }

    #[track_caller]
    fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.expect(0, &[&["--json"], arguments].concat())[0]).unwrap()
    }

    #[track_caller]
    fn refuses(&self, arguments: &[&str], cause: &str) {
        let [stdout, stderr] = self.expect(1, arguments);
        assert!(stdout.is_empty() && stderr.contains(cause), "{stderr}");
    }

    /// Whether the kept profile has a counter of this value. Both compilers store them as plain words.
    fn has_count(&self, count: u64) -> bool {
        let files = self.shell("find dwell-pgo -type f -name '*.gcda' -o -name '*.profdata'");
        files.lines().any(|name| self.read(name).windows(8).any(|word| word == count.to_le_bytes()))
    }

    /// Whether the calls in the program and those in its library were all counted, and no more.
    fn has_calls(&self, calls: u64) -> bool {
        self.has_count(calls) && self.has_count(2 * calls)
    }

    fn calls_in_bolts_profile(&self) -> u64 {
        let sum = "awk '$5 == \"counted\" { calls += $8 } END { print calls }' dwell-pgo/dwell.fdata";
        self.shell(sum).trim().parse().unwrap()
    }

    fn builds(&self) -> usize {
        self.read("builds.log").len()
    }

    /// Whether the process in the file `pid` is gone.
    fn daemon_is_gone(&self) -> bool {
        !Path::new("/proc").join(self.shell("cat pid").trim()).join("exe").exists()
    }
}

#[track_caller]
fn texts(Output { status, stdout, stderr }: Output, expected: i32) -> [String; 2] {
    let texts = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(status.code(), Some(expected), "{}{}", texts[0], texts[1]);
    texts
}

/// A workload that gives the daemon this many calls, and prints its answer.
fn request(calls: u64) -> String {
    format!("echo {calls} > in && head -n 1 out")
}
