//! Builds the test programs, runs dwell on them, and reads the results.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

/// Who runs dwell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    /// Whoever runs the tests. As root, that gives the perf sampler with kernel frames.
    Plain,
    /// An ordinary user with little locked memory.
    User,
    /// An ordinary user to whom `perf_event_open` is denied.
    Container,
}

pub const SETTINGS: [Setting; 3] = [Setting::Plain, Setting::User, Setting::Container];
/// One setting for each of the two main samplers.
pub const MAIN_SETTINGS: [Setting; 2] = [Setting::Plain, Setting::Container];

/// A folder that any user can work in, with dwell in it.
pub struct Lab {
    folder: tempfile::TempDir,
    /// Tests that depend on time take turns, so that they do not compete for CPUs.
    _turn: Option<MutexGuard<'static, ()>>,
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

impl Lab {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let is_timeless = ["count", "fleet", "formats", "heap", "ship"].contains(&env!("CARGO_CRATE_NAME"));
        let _turn = (!is_timeless).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner));
        let lab = Self { folder: tempfile::tempdir().unwrap(), _turn };
        // Like /tmp, so that the timer's library may live below it.
        fs::set_permissions(lab.path(""), Permissions::from_mode(0o1777)).unwrap();
        let dwell = env!("CARGO_BIN_EXE_dwell");
        // A file that this process had open for writing could be inherited by another test, and then not be run.
        lab.shell(&format!("ln '{dwell}' dwell 2>/dev/null || cp '{dwell}' dwell"));
        lab.build("cc", "confine.c", "confine");
        lab
    }

    /// A lab with `NAME.c` built as `NAME`, optimized and without frame pointers.
    pub fn with(name: &str) -> Self {
        let lab = Self::new();
        lab.build("cc -O2 -g -fomit-frame-pointer", &format!("{name}.c"), name);
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn build(&self, compiler: &str, file: &str, name: &str) {
        self.shell(&format!("{compiler} -pthread '{}' -o {name}", source(file).display()));
    }

    /// Runs a script that must succeed, and returns its output.
    pub fn shell(&self, script: &str) -> String {
        let output = self.command(Setting::Plain, "sh -ec").arg(script).output().unwrap();
        assert!(output.status.success(), "{script}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    /// A command from words without spaces in them.
    pub fn command(&self, setting: Setting, line: &str) -> Command {
        let prefix = ["", "./confine user", "./confine container"][setting as usize];
        let mut words = prefix.split_whitespace().chain(line.split_whitespace());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.path("")).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", self.path(&format!("cache-{setting:?}")));
        command.env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"));
        command.env_remove("COLUMNS").env_remove("DEBUGINFOD_URLS");
        command
    }

    /// `dwell record` with these arguments, in a folder cleared of other users' profiles.
    pub fn recorder(&self, setting: Setting, arguments: &str) -> Command {
        ["profile.dwell", "profile.dwell.old"].iter().for_each(|name| _ = fs::remove_file(self.path(name)));
        self.command(setting, &format!("./dwell record {arguments}"))
    }

    /// Records a program that must succeed.
    pub fn record(&self, setting: Setting, arguments: &str) -> Output {
        let output = self.recorder(setting, arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{setting:?} {arguments}: {}\n{}",
            output.status,
            text(&output.stderr)
        );
        output
    }

    pub fn report(&self, arguments: &str) -> Report {
        Report(serde_json::from_str(&self.shell(&format!("./dwell report --json {arguments}"))).unwrap())
    }

    /// Asserts that at least `least` of the selected time is on stacks that hold these frames in a row.
    #[track_caller]
    pub fn assert_path(&self, selection: &str, frames: &str, least: f64) {
        let folded = self.shell(&format!("./dwell export --format folded {selection}"));
        let (mut matching, mut total) = (0.0, 0.0);
        for (stack, value) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
            let value: f64 = value.parse().unwrap();
            total += value;
            matching += if format!(";{stack};").contains(&format!(";{frames};")) { value } else { 0.0 };
        }
        let shown: Vec<_> =
            folded.lines().map(|line| &line[..line.floor_char_boundary(400)]).take(40).collect();
        assert!(
            matching >= least * total && total > 0.0,
            "{frames} has {matching} of {total}:\n{}",
            shown.join("\n")
        );
    }
}

pub struct Report(pub Value);

impl Report {
    pub fn rows(&self) -> &[Value] {
        self.0["rows"].as_array().unwrap()
    }

    /// The sum of one field over the rows whose name `wanted` accepts.
    pub fn sum(&self, field: &str, wanted: impl Fn(&str) -> bool) -> f64 {
        self.rows()
            .iter()
            .filter(|row| wanted(row["name"].as_str().unwrap()))
            .map(|row| row[field].as_f64().unwrap())
            .sum()
    }

    pub fn share(&self, name: &str) -> f64 {
        self.sum("share", |row| row == name)
    }

    pub fn seconds(&self, name: &str) -> f64 {
        self.sum("inclusive", |row| row == name) / 1e9
    }

    pub fn number(&self, field: &str) -> f64 {
        self.0[field].as_f64().unwrap()
    }

    #[track_caller]
    pub fn assert_share(&self, name: &str, expected: f64, tolerance: f64) {
        let share = self.share(name);
        assert!((share - expected).abs() <= tolerance, "{name} has {share}, not {expected}\n{self}");
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        ["sampler", "total", "lost", "notes"]
            .iter()
            .try_for_each(|key| writeln!(f, "{key}: {}", self.0[key]))?;
        self.rows()
            .iter()
            .take(30)
            .try_for_each(|row| writeln!(f, "{:.3} {}", row["share"].as_f64().unwrap(), row["name"]))
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// What a test program measured itself.
pub fn measured(output: &Output) -> HashMap<String, f64> {
    let pair =
        |line: &str| line.split_once(' ').map(|(name, value)| (name.to_owned(), value.parse().unwrap()));
    text(&output.stdout).lines().filter_map(pair).collect()
}

/// Starts a command with all three streams piped.
pub fn spawn(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Waits until the program prints this line.
pub fn expect_line(child: &mut Child, expected: &str) {
    let mut line = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line.trim_end(), expected);
}

/// Waits for something that is sure to happen.
pub fn eventually(mut happened: impl FnMut() -> bool) {
    let waited = |_| {
        std::thread::sleep(std::time::Duration::from_millis(5));
        happened()
    };
    assert!((0..6000).any(waited), "it never happened");
}

/// Asserts that a command failed with one line that mentions `cause`, and without output.
#[track_caller]
pub fn assert_refused(output: &Output, cause: &str) {
    let message = text(&output.stderr);
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    assert!(message.lines().count() == 1 && message.contains(cause), "{message}");
}
