//! Build systems, compilers, verdicts and candidates.

use std::fs;

use serde_json::json;

use crate::{CALLS, Project, SCORE};

const BY_SCORE: [&str; 4] = ["--verify", SCORE, "--figure", r"\d+"];

#[test]
fn a_faster_build_stays_and_is_the_one_that_its_flags_give_by_hand() {
    let project = Project::new("cc");
    let result = project.json(&BY_SCORE);
    assert_eq!([&result["verdict"], &result["kept"]], ["faster", "pgo"]);
    assert!((result["speedup"].as_f64().unwrap() - 2.0).abs() < 1e-9);
    assert!(project.has_calls(CALLS) && project.builds() == 3);
    assert_eq!(result["notes"], json!([]));
    // main, counted, in_library, and work unless it was inlined first.
    assert!((3..=4).contains(&result["functions_profiled"].as_u64().unwrap()), "{result}");

    let object = project.read("app.o");
    project.shell("$CC -O2 -DOWN_FLAG $(sed -n 's/.* compile: //p' dwell-pgo/flags.txt) -c app.c");
    assert!(object == project.read("app.o"));
}

#[test]
fn with_no_gain_the_baseline_stays_with_its_objects_and_libraries() {
    let project = Project::new("cc");
    project.shell(crate::BUILD);
    let plain = ["app", "app.o", "libpart.so"].map(|name| project.read(name));
    let [text, _] = project.expect(0, &[&BY_SCORE[..], &["--lower-is-better"]].concat());
    assert!(text.contains("slower   0.500×") && text.contains("shown: app is the baseline."), "{text}");
    assert!(plain == ["app", "app.o", "libpart.so"].map(|name| project.read(name)));
}

#[test]
fn a_candidate_stays_only_if_it_wins_and_one_that_fails_spoils_nothing() {
    let project = Project::new("cc");
    // Aligned segments make the file large. The check fails once, which is for the first candidate.
    let score = format!("if test $(wc -c < app) -gt 1000000; then echo 400; else {SCORE}; fi");
    let check = "test $(wc -l < builds.log) != 4";
    let result = project.json(&[
        "--verify",
        &score,
        "--figure",
        r"\d+",
        "--check",
        check,
        "--try",
        "align,inline,lto",
    ]);
    let tried: Vec<_> =
        result["tried"].as_array().unwrap().iter().map(|it| json!([it["build"], it["verdict"]])).collect();
    let expected =
        json!([["pgo", "faster"], ["pgo+lto", null], ["pgo+inline", "same"], ["pgo+align", "faster"]]);
    assert_eq!(json!(tried), expected);
    assert_eq!([&result["kept"], &result["against"]], ["pgo+align", "baseline"]);
    assert!((result["speedup"].as_f64().unwrap() - 4.0).abs() < 1e-9);
    assert!(project.read("app").len() > 2 << 20);
}

#[test]
#[ignore = "needs make, clang-19, lld-19 and bolt-19"]
fn every_candidate_builds_and_runs_with_gcc_and_clang() {
    for compiler in ["gcc", "clang-19"] {
        let project = Project::new(compiler);
        // Only the program that BOLT rewrote scores better.
        let score = "./app 1 && if grep -q bolt.org app; then echo 200; else echo 100; fi";
        let result = project.json(&["--build", "make", "--verify", score, "--figure", r"\d+", "--try"]);
        let tried = result["tried"].as_array().unwrap();
        assert!(tried.len() == 5 && tried.iter().all(|it| it["error"].is_null()), "{result}");
        assert_eq!(result["kept"], "pgo+bolt");
        assert_eq!(project.calls_in_bolts_profile(), CALLS);
    }
}

#[test]
fn a_verdict_from_too_few_runs_says_so() {
    let score = "n=$(wc -l < turns); echo $((1 + n * n * n * n * n)); echo >> turns";
    let project = Project::new("cc");
    project.shell("touch turns");
    let result = project.json(&["--verify", score, "--figure", r"\d+"]);
    assert!(result["verdict"] == "same" && result["notes"][0].to_string().contains("--budget"), "{result}");
}

#[test]
#[ignore = "needs gcc"]
fn an_object_too_deep_for_gcc_to_profile_is_named() {
    let (project, deep) = (Project::new("gcc"), "folder/".repeat(40));
    let build = format!(
        "mkdir -p {deep} && gcc -O2 -c library.c -o {deep}l.o && gcc -O2 -DOWN_FLAG -pthread app.c {deep}l.o -o app"
    );
    let result = project.json(&["--build", &build]);
    assert!(result["notes"][0].to_string().contains("have none: library.c"), "{result}");
}

fn counts_everything(project: &Project, build: &str, artifact: &str) {
    let train = format!("{artifact} {CALLS}");
    let result = project.json(&["--build", build, "--artifact", artifact, "--train", &train]);
    assert!(project.has_calls(CALLS) && result["functions_profiled"].as_u64() >= Some(3), "{result}");
    // Nothing of dwell's is left in the build's configuration.
    project.shell(&format!("touch app.c && {build} && {train}"));
}

#[test]
#[ignore = "needs make, ccache and clang"]
fn make_works_in_a_built_tree_through_ccache_and_with_warnings_off() {
    for compiler in ["ccache gcc -w", "ccache clang -w"] {
        let project = Project::new(compiler);
        project.shell("make");
        counts_everything(&project, "make", "./app");
    }
}

#[test]
#[ignore = "needs CMake and make"]
fn cmake_works_in_a_configured_folder_outside_the_tree() {
    let project = Project::new("/usr/bin/gcc");
    project.shell("cmake -B ../out -DCMAKE_BUILD_TYPE=Release && cmake --build ../out");
    counts_everything(&project, "cmake --build ../out", "../out/app");
}

#[test]
#[ignore = "needs Meson and clang-19"]
fn meson_works_when_the_build_configures_too() {
    let project = Project::new("clang-19");
    counts_everything(&project, "(test -d out || meson setup out) && ninja -C out", "out/app");
}

#[test]
#[ignore = "needs Autoconf, Automake and libtool"]
fn autotools_work_where_the_artifact_is_libtools_script() {
    let project = Project::new("gcc");
    project.shell("autoreconf -i && ./configure");
    counts_everything(&project, "make", "./app");
}

#[test]
#[ignore = "needs llvm-19"]
fn cargo_needs_only_a_workload_and_keeps_its_own_flags_whatever_profdata_comes_first() {
    let project = Project::new("cc");
    fs::remove_file(project.path("dwell.toml")).unwrap();
    project.shell("mkdir .cargo src bin && mv main.rs src && ln -s /bin/true bin/llvm-profdata");
    project.write("Cargo.toml", "[package]\nname = 'tool'\nedition = '2024'\n");
    project.write(".cargo/config.toml", "build.rustflags = ['--cfg', 'own_flag']");
    project.write("build.rs", "fn main() {}");
    let train = format!("target/release/tool {CALLS} || true");
    let mut command = project.pgo(&["--json", "--runs=2", "--train", &train, "--try=lto"]);
    command.env("PATH", format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap()));
    let result: serde_json::Value =
        serde_json::from_str(&crate::texts(command.output().unwrap(), 0)[0]).unwrap();
    assert!(project.has_count(CALLS) && result["functions_profiled"].as_u64() >= Some(2), "{result}");
    assert!(result["tried"][1]["verdict"].is_string() && result["functions_mismatched"] == 0, "{result}");
    assert_eq!(result["artifacts"], json!(["target/release/tool"]));
}

#[test]
#[ignore = "needs clang, llvm and bolt-19"]
fn doctor_tries_each_toolchain() {
    let project = Project::new("cc");
    let doctor = |path: &str| {
        let mut command = project.command(env!("CARGO_BIN_EXE_dwell"));
        crate::texts(command.arg("doctor").env("PATH", path).output().unwrap(), 0)[0].replace(' ', "")
    };
    let (full, bare) = (doctor(&std::env::var("PATH").unwrap()), doctor("/nowhere"));
    assert!(
        ["gcc", "clang", "rustc", "BOLT", "bench--asm"].iter().all(|it| full.contains(&format!("yes{it}"))),
        "{full}"
    );
    assert!(bare.contains("nogccinstall") && bare.contains("installGNUbinutils"), "{bare}");
}
