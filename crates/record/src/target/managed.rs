//! Asks managed runtimes to name their code, and removes the files that this makes them write.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use dwell_runtime::wire::NODE_OPTIONS;
use nix::unistd::{AccessFlags, access};
use rustc_hash::FxHashMap;

use super::launch::{Environment, find_program};
use super::preload;
use crate::procfs::Task;

/// Without this the JVM records what it inlined only at calls and safepoints.
const JAVA_FLAGS: [&str; 2] = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"];
const NODE_NAMES: [&str; 2] = ["node", "nodejs"];
const NODE_VARIABLE: &str = "NODE_OPTIONS";
const PYTHON_VARIABLE: &str = "PYTHONPERFSUPPORT";
/// Arguments by which users ask for such files themselves.
const OWN_REQUESTS: [&str; 5] = ["--perf-", "--prof", "--log", "-Xperf", "perf"];

/// The command with dwell's options first, so that the user's own win. In the environment, Java's would
/// make it print a line.
pub fn with_options(words: &[OsString]) -> Vec<OsString> {
    let flags = JAVA_FLAGS.into_iter().filter(|_| Path::new(&words[0]).ends_with("java")).map(OsString::from);
    words[..1].iter().cloned().chain(flags).chain(words[1..].iter().cloned()).collect()
}

/// A note, if this JVM runs without the flags that dwell would have given it.
pub fn java_advice(pid: u32) -> Option<String> {
    let words = Task::main(pid).command_line();
    (words.len() > 1 && !words.iter().any(|word| word == JAVA_FLAGS[1]))
        .then(|| format!("For exact times of inlined Java methods, run java with {}.", JAVA_FLAGS.join(" ")))
}

/// Where a process writes its perf map, as it sees the path.
pub fn map_path(pid: u32) -> String {
    let own = Task::main(pid).status("NSpid").and_then(|ids| ids.split_whitespace().last()?.parse().ok());
    map_of(own.unwrap_or(pid))
}

fn map_of(pid: u32) -> String {
    format!("/tmp/perf-{pid}.map")
}

/// Adds the variables that reach Node and Python wherever among the descendants of `program` they run.
pub fn add_variables(environment: &mut Environment, program: &Path) {
    environment.push((PYTHON_VARIABLE.into(), std::env::var_os(PYTHON_VARIABLE).unwrap_or("1".into())));
    let is_writable = |folder| access(folder, AccessFlags::W_OK).is_ok();
    // Node aborts if it cannot write its map.
    if !is_writable("/tmp") {
        return;
    }
    // In a read-only folder Node logs to standard output, unless the timer's library is there to prevent it.
    let is_guarded =
        |environment: &Environment| environment.iter().any(|(name, _)| name == preload::VARIABLE);
    let has_node =
        || NODE_NAMES.iter().any(|name| program.ends_with(name) || find_program(name.as_ref()).is_ok());
    if !is_guarded(environment) && has_node() {
        environment
            .extend(preload::install(dwell_runtime::LIBRARY).iter().flat_map(|it| preload::environment(it)));
    }
    if is_guarded(environment) || is_writable(".") {
        let mut options = OsString::from(format!("{NODE_OPTIONS} "));
        options.extend(std::env::var_os(NODE_VARIABLE));
        environment.push((NODE_VARIABLE.into(), options));
    }
}

/// The processes that may leave files behind because of [`add_variables`], with their working folders.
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
        let mut options = words.iter().skip(1).take_while(|word| word.starts_with('-') || *word == "perf");
        if options.any(|word| OWN_REQUESTS.iter().any(|request| word.starts_with(request))) {
            folders.remove(&pid);
        } else {
            folders.insert(pid, fs::read_link(task.path("cwd")).unwrap_or_else(|_| ".".into()));
        }
    }

    /// Removes what a process has written, if Python or Node wrote it.
    pub fn clear(&mut self, pid: u32) {
        let Some(folder) = self.0.as_mut().and_then(|folders| folders.remove(&pid)) else { return };
        let (map, mut start) = (map_of(pid), String::new());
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
