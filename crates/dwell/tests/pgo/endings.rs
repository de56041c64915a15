//! Counts arrive however a program ends.

use crate::{CALLS, Project};

fn every_ending_counts(compiler: &'static str) {
    let project = Project::new(compiler);
    let train = format!("for ending in exit _exit term kill exec fork; do ./app {CALLS} $ending; done; true");
    let result = project.json(&["--train", &train, "--verify", "echo 1", "--figure", "1"]);
    // The forked child works again, and does not also report its parent's counts.
    assert!(project.has_calls(7 * CALLS), "{result}");
    assert_eq!(result["notes"].as_array().unwrap().len(), 0, "{result}");

    let result = project.json(&["--train", "./app 3000000 threads", "--verify", "true"]);
    assert!(
        result["functions_profiled"].as_u64() >= Some(3) && result["functions_mismatched"] == 0,
        "{result}"
    );
}

#[test]
fn every_ending_counts_with_the_c_compiler() {
    every_ending_counts("cc");
}

#[test]
#[ignore = "needs clang-19"]
fn every_ending_counts_with_clang() {
    every_ending_counts("clang-19");
}

#[test]
fn a_static_program_counts_too() {
    let project = Project::new("cc");
    let build = "$CC -O2 -DOWN_FLAG -static -pthread app.c library.c -s -o app";
    let result = project.json(&["--build", build, "--train", &format!("./app {CALLS} _exit")]);
    // One call of the compiler has two files, and the evidence of both is read.
    assert!(project.has_calls(CALLS) && result["functions_profiled"].as_u64() >= Some(3), "{result}");
}

#[test]
fn a_library_counts_when_a_plain_program_loads_and_unloads_it() {
    let project = Project::new("cc");
    project.shell("$CC host.c -ldl -o host");
    let build = "$CC -O2 -fPIC -shared -Wl,--gc-sections library.c -o 'a plugin.so'";
    project.json(&[
        "--build",
        build,
        "--artifact",
        "a plugin.so",
        "--train",
        &format!("./host './a plugin.so' {CALLS}"),
    ]);
    assert!(project.has_count(CALLS));
}
