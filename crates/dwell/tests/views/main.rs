//! The views as a user runs them.

mod annotate;
mod callgrind;
#[path = "../../../analysis/tests/analyses/made_up.rs"]
mod made_up;
mod pictures;
mod terminal;

use std::path::Path;
use std::process::{Command, Output};

use dwell_profile::Profile;
use serde_json::Value;

/// A folder in which dwell and other programs run.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder in which `profile` is both the default profile and the one before it.
    fn holding(profile: &Profile) -> Self {
        let folder = Self::new();
        folder.save("profile.dwell", profile);
        folder.save("profile.dwell.old", profile);
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn save(&self, name: &str, profile: &Profile) {
        dwell_profile::file::write(profile, std::fs::File::create(self.path().join(name)).unwrap()).unwrap();
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.path().join(name), content).unwrap();
    }

    /// A command line whose words have no spaces.
    fn command(&self, line: &str) -> Command {
        let mut words =
            line.split(' ').map(|word| if word == "dwell" { env!("CARGO_BIN_EXE_dwell") } else { word });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.path());
        for variable in ["COLUMNS", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
            command.env_remove(variable);
        }
        command
    }

    fn run(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// What a command that must fail says.
    fn error(&self, line: &str) -> String {
        let Output { status, stderr, .. } = self.command(line).output().unwrap();
        assert!(matches!(status.code(), Some(1 | 2)), "`{line}` ended with {status}");
        String::from_utf8(stderr).unwrap()
    }
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn items<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

/// The row of a report that has this name.
fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    items(report, "rows")
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {report}"))
}

const AWKWARD_NAMES: [&str; 6] = [
    "foo::<[u8; 2]>",
    "operator+",
    "</script>]]>",
    "a\"b\\N&amp;\\",
    "clear\x1b[2J\n\u{ffff}",
    "宽字符::名前",
];

/// Each awkward name, and one of 20 KB, as a caller of `leaf`.
fn awkward_profile() -> Profile {
    let long = "Long<T>::".repeat(2300) + "name";
    let stacks =
        AWKWARD_NAMES.into_iter().chain([long.as_str()]).map(|name| format!("main:1 > {name}:2 > leaf:3"));
    let stacks: Vec<_> = stacks.collect();
    made_up::profile(&stacks.iter().map(|stack| (stack.as_str(), 100)).collect::<Vec<_>>())
}
