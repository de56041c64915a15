//! Managed languages: the right method, under its caller, in one stack with native frames.

use std::path::Path;

use crate::lab::{Lab, MAIN_SETTINGS, SETTINGS, Setting, expect_line, source, spawn, text};

fn lab_with(files: &[&str]) -> Lab {
    let lab = Lab::new();
    files.iter().for_each(|name| _ = std::fs::copy(source(name), lab.path(name)).unwrap());
    lab
}

#[track_caller]
fn assert_no_litter(lab: &Lab, stdout: &[u8]) {
    assert!(!Path::new(&format!("/tmp/perf-{}.map", text(stdout).trim())).exists());
    assert!(!lab.shell("ls").contains("isolate"));
}

#[test]
fn newer_code_at_a_reused_address_gets_its_own_name_and_the_programs_files_stay() {
    let lab = Lab::with("jit");
    for (setting, format) in
        MAIN_SETTINGS.into_iter().flat_map(|setting| [(setting, "map"), (setting, "dump")])
    {
        let file = text(&lab.record(setting, &format!("-- ./jit {format}")).stdout);
        std::fs::remove_file(lab.path(file.trim())).unwrap();
        lab.assert_path("--metric cpu", "main;run;first version;leaf", 0.44);
        lab.assert_path("--metric cpu", "main;run;second version;leaf", 0.44);
    }
}

#[test]
#[ignore = "needs Go"]
fn go_has_names_inlines_and_lines_also_when_stripped_and_through_cgo() {
    let lab = lab_with(&["hot.go", "cgo.go"]);
    let builds = ["", "-ldflags='-s -w'", "-buildmode=pie -ldflags='-s -w'"];
    for (flags, setting) in builds.into_iter().zip(SETTINGS) {
        lab.shell(&format!("go build {flags} -o pure hot.go; go build {flags} -o mixed hot.go cgo.go"));
        println!("{flags} {setting:?}");
        lab.record(setting, "-- ./pure");
        lab.assert_path("--metric cpu", "runtime.goexit;runtime.main;main.main;main.caller;main.hot", 0.9);
        let lines = lab.report("--metric cpu --by line --sort self");
        assert!(
            lines.rows()[0]["function"] == "main.mix"
                && lines.rows()[0]["name"].to_string().contains("hot.go:1"),
            "{lines}"
        );
        for setting in MAIN_SETTINGS {
            lab.record(setting, "-- ./mixed");
            let focus = if flags.is_empty() { "in_c" } else { "runtime.asmcgocall" };
            lab.report("--metric cpu").assert_share(focus, 1.0, 0.1);
            lab.assert_path(&format!("--metric cpu --focus {focus}"), "main.main;main.caller;main.hot", 0.9);
        }
    }
}

#[test]
#[ignore = "needs a JDK"]
fn java_methods_have_names_whether_compiled_inlined_or_interpreted() {
    let lab = lab_with(&["Hot.java"]);
    lab.shell("javac Hot.java");
    for (setting, mode) in
        [(Setting::Plain, "-Xmixed"), (Setting::Container, "-Xmixed"), (Setting::Container, "-Xint")]
    {
        let output = lab.record(setting, &format!("-q -- java -Dgreeting=mine {mode} Hot 2"));
        assert_eq!((text(&output.stdout), text(&output.stderr)), ("mine\n".into(), String::new()));
        lab.assert_path("--metric cpu --thread java", "Hot.main;Hot.caller;Hot.hot", 0.9);
        lab.report("--metric cpu --focus Hot.hot").assert_share("JavaMain", 1.0, 0.02);
        assert!((lab.report("--focus Hot.main --state waiting").seconds("Hot.sleeper") - 0.3).abs() < 0.05);
    }
}

#[test]
#[ignore = "needs a JDK"]
fn a_running_jvm_needs_no_flags_and_is_told_of_a_better_one() {
    let lab = lab_with(&["Hot.java"]);
    lab.shell("javac Hot.java");
    for setting in SETTINGS {
        let mut java = spawn(&mut lab.command(setting, "java -XX:-UsePerfData Hot 60"));
        expect_line(&mut java, "ready");
        let summary = text(&lab.record(setting, &format!("--duration 1 -p {}", java.id())).stderr);
        java.kill().unwrap();
        java.wait().unwrap();
        lab.assert_path("--metric cpu --thread java", "Hot.main;Hot.caller;Hot.hot", 0.9);
        assert!(summary.contains("DebugNonSafepoints"), "{summary}");
    }
}

#[test]
#[ignore = "needs Node"]
fn node_functions_have_names_and_no_files_are_left() {
    let lab = lab_with(&["hot.js"]);
    lab.shell("cp \"$(command -v node)\" node");
    for setting in MAIN_SETTINGS {
        let output = lab.record(setting, "-- env ./node hot.js");
        lab.assert_path("--metric cpu --focus node::Start", "caller;hot", 0.9);
        assert!(lab.report("--metric cpu").share("hot") > 0.85);
        assert_no_litter(&lab, &output.stdout);
    }
}

#[test]
#[ignore = "needs Node"]
fn node_prints_no_log_in_a_folder_that_it_cannot_write() {
    let lab = lab_with(&["hot.js"]);
    lab.shell("cp \"$(command -v node)\" node");
    let script = format!("cd /proc; {0}/node {0}/hot.js", lab.path("").display());
    for setting in MAIN_SETTINGS {
        let output = lab.recorder(setting, "-- sh -c").arg(&script).output().unwrap();
        assert_eq!(text(&output.stdout).lines().count(), 1, "{output:?}");
        lab.assert_path("--metric cpu", "caller;hot", 0.6);
        assert_no_litter(&lab, &output.stdout);
    }
}

#[test]
#[ignore = "needs python3.12"]
fn python_functions_have_names_running_and_waiting_and_no_files_are_left() {
    let lab = lab_with(&["hot.py"]);
    for sampler in ["auto", "timer"] {
        let output = lab.record(Setting::Plain, &format!("--sampler {sampler} -- python3.12 hot.py"));
        lab.assert_path("--metric cpu --hide '^(_?Py|.*\\+0x)'", "<module>;caller;hot", 0.9);
        assert!(
            text(&output.stderr).contains("hot ← caller") && lab.report("").share("[truncated]") < 0.02,
            "{output:?}"
        );
        assert!((lab.report("--state waiting").seconds("sleeper") - 0.3).abs() < 0.05);
        assert_no_litter(&lab, &output.stdout);
    }
}
