//! Asks managed runtimes to name their code, and removes the files that this makes them write.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::procfs::Task;
use crate::target::launch::Environment;

/// Without this the JVM records what it inlined only at calls and safepoints.
pub const JAVA_FLAGS: [&str; 2] = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"];
/// The first two make Node name its code. The others, which `NODE_OPTIONS` may not hold, discard its log.
const NODE_FLAGS: [&str; 4] =
    ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-logfile-per-isolate", "--logfile=+"];
const NODE_VARIABLE: &str = "NODE_OPTIONS";
const PYTHON_VARIABLE: &str = "PYTHONPERFSUPPORT";
/// Arguments by which users ask for such files themselves.
const OWN_REQUESTS: [&str; 5] = ["--perf-", "--prof", "--log", "-Xperf", "perf"];

/// The command with dwell's options first, so that the user's own win. In the environment, Java's would
/// make it print a line.
pub fn with_options(words: &[OsString]) -> Vec<OsString> {
    let flags: &[&str] = match Path::new(&words[0]).file_name().and_then(|name| name.to_str()) {
        Some("java") => &JAVA_FLAGS,
        Some("node" | "nodejs") if is_writable("/tmp") && !is_writable(".") => &NODE_FLAGS,
        _ => &[],
    };
    words[..1]
        .iter()
        .cloned()
        .chain(flags.iter().map(OsString::from))
        .chain(words[1..].iter().cloned())
        .collect()
}

/// Node aborts if it cannot write its map to `/tmp`. If it cannot log to its working folder, it uses stdout.
fn is_writable(folder: &str) -> bool {
    nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_ok()
}

/// Variables that reach Node and Python wherever among the program's descendants they run.
pub fn environment() -> Environment {
    let mut node = OsString::from(NODE_FLAGS[..2].join(" ") + " ");
    node.extend(std::env::var_os(NODE_VARIABLE));
    let python = (PYTHON_VARIABLE.into(), std::env::var_os(PYTHON_VARIABLE).unwrap_or("1".into()));
    [python]
        .into_iter()
        .chain((is_writable("/tmp") && is_writable(".")).then(|| (NODE_VARIABLE.into(), node)))
        .collect()
}

/// The processes that may leave files behind because of [`environment`], with their working folders.
pub struct Litter(Option<FxHashMap<u32, PathBuf>>);

impl Litter {
    /// Nothing is ever removed for a process that dwell did not start, or if the user asked for the files.
    pub fn new(launched: bool) -> Self {
        let asked = std::env::var_os(PYTHON_VARIABLE).is_some_and(|value| value != "0")
            || std::env::var(NODE_VARIABLE).is_ok_and(|it| it.contains("--perf-"));
        Self((launched && !asked).then(FxHashMap::default))
    }

    /// Notes a process that has just begun, or begun a new program.
    pub fn watch(&mut self, pid: u32) {
        let (Some(folders), task) = (&mut self.0, Task::main(pid)) else { return };
        let words = task.command_line();
        let ours = if words.get(1..).is_some_and(|rest| rest.starts_with(&NODE_FLAGS.map(String::from))) {
            NODE_FLAGS.len()
        } else {
            0
        };
        let mut options =
            words.iter().skip(1 + ours).take_while(|word| word.starts_with('-') || *word == "perf");
        if options.any(|word| OWN_REQUESTS.iter().any(|request| word.starts_with(request))) {
            folders.remove(&pid);
        } else {
            folders.insert(pid, fs::read_link(task.path("cwd")).unwrap_or_else(|_| ".".into()));
        }
    }

    /// Removes what a process has written, if Python or Node wrote it.
    pub fn clear(&mut self, pid: u32) {
        let Some(folder) = self.0.as_mut().and_then(|folders| folders.remove(&pid)) else { return };
        let (map, mut start) = (format!("/tmp/perf-{pid}.map"), String::new());
        if !fs::symlink_metadata(&map).is_ok_and(|it| it.is_file()) {
            return;
        }
        _ = fs::File::open(&map).and_then(|file| file.take(64).read_to_string(&mut start));
        if start.contains(" Builtin:") {
            let is_log =
                |name: &str| name.starts_with("isolate-0x") && name.ends_with(&format!("-{pid}-v8.log"));
            let logs = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|it| is_log(&it.file_name().to_string_lossy()));
            logs.for_each(|log| _ = fs::remove_file(log.path()));
        }
        if start.contains(" Builtin:") || start.contains(" py::") {
            _ = fs::remove_file(map);
        }
    }
}

impl Drop for Litter {
    fn drop(&mut self) {
        let pids: Vec<_> = self.0.iter().flat_map(FxHashMap::keys).copied().collect();
        pids.into_iter().for_each(|pid| self.clear(pid));
    }
}
