//! `--via count`, and the exports that it rests on, against the real clang and BOLT.

use crate::{CALLS, Project, SCORE, request};

const VIA_COUNT: [&str; 2] = ["--via", "count"];
const STRIPPED: &str = "$CC -O2 -DOWN_FLAG -pthread app.c library.c -s -o app";

/// How often the kept samples say that a function was entered, as LLVM reads them.
fn entries(project: &Project, function: &str) -> u64 {
    let shown =
        project.shell(&format!("llvm-profdata-19 show --sample --function={function} dwell-pgo/dwell.prof"));
    shown.split(", ").nth(1).unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs clang-19 and llvm-19"]
fn clang_gets_the_lines_of_a_program_and_its_library_with_no_counter_compiled_in() {
    let project = Project::new("clang-19");
    let train = format!("! grep -q __llvm_prf app && ./app {CALLS} fork");
    let result =
        project.json(&[&VIA_COUNT[..], &["--train", &train, "--verify", SCORE, "--figure", r"\d+"]].concat());
    assert_eq!([entries(&project, "counted"), entries(&project, "in_library")], [2 * CALLS, 4 * CALLS]);
    assert!(result["kept"] == "pgo" && result["notes"][0].is_null(), "{result}");
    assert!((3..=5).contains(&result["functions_profiled"].as_u64().unwrap()), "{result}");

    // The flags give the same code by hand, and the compiler has the counts. No debug data is left in it.
    let (object, compile) =
        (project.read("app.o"), "$CC -O2 -DOWN_FLAG $(sed -n 's/.* compile: //p' dwell-pgo/flags.txt)");
    project.shell(&format!("{compile} -c app.c && ! grep -q debug_line app"));
    assert!(object == project.read("app.o"));
    let code = project.shell(&format!("{compile} -S -emit-llvm library.c -o -"));
    // LLVM adds one, to tell a function that never ran from one that it knows nothing of.
    assert!(code.contains(&format!("\"function_entry_count\", i64 {}", 4 * CALLS + 1)), "{code}");

    project.write("new.c", "int other(void) { return 1; }");
    project.refuses(&["use", "--build", "$CC -O2 -shared new.c -o app"], "used the profile for no function");
    project.refuses(&[&VIA_COUNT[..], &["--train", "true"]].concat(), "training left no counts");
}

#[test]
#[ignore = "needs clang-19 and llvm-19"]
fn a_stripped_daemon_is_counted_after_its_warm_up() {
    let project = Project::new("clang-19");
    project.shell("mkfifo in out");
    let daemon = ["--serve", "./app serve", "--ready", "true", "--warmup", &request(500)];
    project.json(&[&VIA_COUNT[..], &daemon, &["--build", STRIPPED, "--train", &request(CALLS)]].concat());
    assert!(entries(&project, "counted") == CALLS && project.daemon_is_gone());
}

#[test]
#[ignore = "needs gcc and bolt-19"]
fn with_gcc_bolt_lays_the_program_out() {
    let project = Project::new("gcc");
    let result = project
        .json(&[&VIA_COUNT[..], &["--verify", SCORE, "--figure", r"\d+", "--check", "./app 1"]].concat());
    assert!(result["kept"] == "pgo+bolt" && result["functions_profiled"].as_u64() >= Some(3), "{result}");
    assert_eq!((project.calls_in_bolts_profile(), project.builds()), (CALLS, 2));
    project.shell("grep -q bolt.org app");
    project.refuses(&[&VIA_COUNT[..], &["--build", STRIPPED]].concat(), "BOLT needs symbols");
}

#[test]
#[ignore = "needs gcc and bolt-19"]
fn exported_branches_are_those_that_bolts_own_instrumentation_counts() {
    for layout in ["-pie -fPIE", "-no-pie -fno-PIE"] {
        let (project, dwell) = (Project::new("gcc"), env!("CARGO_BIN_EXE_dwell"));
        project.shell(&format!(
            "PATH=/usr/lib/llvm-19/bin:$PATH
             gcc -O2 {layout} -Wl,--emit-relocs branches.c -o app
             llvm-bolt app -instrument -instrumentation-file=$PWD/theirs -o instrumented; ./instrumented
             '{dwell}' count -q -- ./app; '{dwell}' export --format bolt -o exported
             llvm-bolt app -pa -data=exported -o laid-out; ./laid-out
             perf2bolt app -pa -p exported -o ours"
        ));
        // BOLT names the block that a jump leaves, or the jump itself. Where it arrives is the same in both.
        let arrivals = |name| {
            project.shell(&format!(
                "awk '$5 ~ /^(classify|halve|triple)/ && $8 {{ sum[$5 \"+\" $6] += $8 }} \
                 END {{ for (to in sum) print to, sum[to] }}' {name} | sort"
            ))
        };
        assert!(arrivals("theirs").lines().count() >= 10);
        assert_eq!(arrivals("ours"), arrivals("theirs"));
    }
}
