//! The steps on their own, as when other hosts train.

use crate::{CALLS, Project, request};

/// Dumps two trainings of `CALLS` each, one of them from a daemon that goes on running.
fn trained(compiler: &'static str) -> Project {
    let project = Project::new(compiler);
    project.write("dwell.toml", &(project.shell("grep -v ^train dwell.toml") + "spool = '../counts'"));
    project.expect(0, &["instrument"]);
    // Another host has no such folder yet.
    project.shell(&format!("chmod 755 .. && rmdir ../counts && ./app {CALLS}"));
    project.expect(0, &["dump", "one"]);
    project.shell(&format!("mkfifo in out && ./app serve && {}", request(500)));
    let daemon =
        [project.pgo(&["reset"]).output(), project.command("sh").args(["-c", &request(CALLS)]).output()];
    let dumped = project.pgo(&["dump", "two"]).output();
    project.shell("kill $(cat pid)");
    daemon.into_iter().chain([dumped]).for_each(|output| _ = crate::texts(output.unwrap(), 0));
    project
}

fn dumps_merge_and_a_cut_one_is_left_out(compiler: &'static str) {
    let project = trained(compiler);
    project.shell("cp -r one cut && for file in $(find cut -type f); do truncate -s -30 $file; done");
    let [_, said] = project.expect(0, &["merge", "one", "cut", "two"]);
    assert!(said.contains("Left out 2 raw profiles") && said.contains("cut/"), "{said}");
    assert!(project.has_calls(2 * CALLS));
    project.expect(1, &["merge", "cut"]);
    assert!(project.has_calls(2 * CALLS));

    let result = project.json(&["use"]);
    assert!(
        result["verdict"].is_null() && result["kept"] == "pgo" && result["notes"][0].is_null(),
        "{result}"
    );
    assert_eq!(project.shell("grep -c unwatched app libpart.so || true"), "app:0\nlibpart.so:0\n");

    project.shell("sed -i 's/{ sink++; }/{ while (sink > 5) sink -= 3; }/' library.c");
    let result = project.json(&["use"]);
    assert!(
        result["functions_mismatched"] == 1 && result["notes"][0].to_string().contains("library.c"),
        "{result}"
    );
    let [text, _] = crate::texts(project.pgo(&["use"]).env("MORE", "-DOTHER").output().unwrap(), 0);
    assert!(text.contains("Source or flags changed") && text.contains("app.c and 1 more"), "{text}");

    project.write("new.c", "int other(void) { return 1; }");
    project.refuses(&["use", "--build", "$CC -O2 -shared new.c -o app"], "used the profile for no function");
}

#[test]
fn dumps_merge_and_a_cut_one_is_left_out_with_the_c_compiler() {
    dumps_merge_and_a_cut_one_is_left_out("cc");
}

#[test]
#[ignore = "needs clang-19"]
fn dumps_merge_and_a_cut_one_is_left_out_with_clang() {
    dumps_merge_and_a_cut_one_is_left_out("clang-19");
}

#[test]
#[ignore = "needs clang-19"]
fn a_profdata_that_does_not_fit_is_named_with_the_one_to_install() {
    Project::new("clang-19").refuses(&["--llvm-profdata", "/bin/false"], "install llvm-19");
}

#[test]
#[ignore = "needs g++"]
fn gcc_profiles_add_up_as_in_gccs_own_runtime() {
    let project = Project::new("g++");
    let source = "#include <cstring>\n#include <string>\n\
        struct A { virtual int f() { return 1; } }; struct B : A { int f() { return 2; } };\n\
        int main(int, char **words) { static char buffer[999]; int n = std::stoi(words[1]), sum = 0;\n\
        for (int i = 1; i < n; i++) { A *volatile a = i % n > 3 ? new A : new B; memset(buffer, 0, n); sum += a->f() / n; }\n\
        return sum < 0; }";
    project.write("values.cc", source);
    project.shell(
        "$CC -O2 -fprofile-generate=$PWD/both values.cc && ./a.out 50 && cp -r both one && ./a.out 90 \
         && mv both sum && ./a.out 90 && mv both two",
    );
    project.expect(0, &["merge", "one", "two"]);
    // The order of a site's values means nothing, and addresses differ from run to run.
    let counters = |folder| {
        project.shell(&format!(
            "gcov-dump -l {folder}/* | sed -n 's/.* [0-9][0-9]*: //p' | xargs -n 1 | grep -xE '[1-9][0-9]{{0,9}}' | sort"
        ))
    };
    assert!(counters("sum").lines().count() > 20);
    assert_eq!(counters("dwell-pgo/dwell.gcda"), counters("sum"));
}
