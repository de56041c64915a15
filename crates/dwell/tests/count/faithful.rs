//! A counted program behaves as it does natively.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

use crate::lab::{Lab, Setting, eventually, spawn, text};
use crate::{METHODS, here};

/// The output, and the status as a shell gives it.
fn behaviour(output: Output) -> (Option<i32>, String, String) {
    let status = output.status.code().or(output.status.signal().map(|signal| 128 + signal));
    (status, text(&output.stdout), text(&output.stderr))
}

#[test]
fn every_hazard_gives_its_native_output_and_status() {
    const CHECK_FAILED: i32 = 99;
    let lab = Lab::new();
    let mut checked = 0;
    for path in fs::read_dir(here("hazards")).unwrap().map(|entry| entry.unwrap().path()) {
        let Some(name) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".c") else { continue };
        let source = fs::read_to_string(&path).unwrap();
        let flags = source.lines().find_map(|line| line.strip_prefix("// flags:")).unwrap_or_default();
        lab.shell(&format!("cc -O2 -pthread '{}' -o {name} {flags}", path.display()));
        let run = |prefix: &str| {
            behaviour(lab.command(Setting::Plain, &format!("{prefix} ./{name}")).output().unwrap())
        };
        let native = run("");
        assert_ne!(native.0, Some(CHECK_FAILED), "{name} fails natively: {}", native.2);
        for method in METHODS {
            assert_eq!(run(&format!("./dwell count -q {method}")), native, "{name} {method}");
        }
        checked += 1;
    }
    assert!(checked > 40);
}

/// Runs a script natively, and counted as an ordinary user to whom `perf_event_open` is denied.
#[track_caller]
fn assert_same(lab: &Lab, script: &str) {
    let run = |prefix: &str| {
        behaviour(lab.command(Setting::Container, &format!("{prefix} sh -ec")).arg(script).output().unwrap())
    };
    let native = run("");
    assert!(native.0 == Some(0) && !native.1.is_empty(), "{native:?}");
    assert_eq!(run("./dwell count -q"), native);
}

#[test]
fn a_shell_pipeline_runs() {
    let lab = Lab::new();
    assert_same(&lab, "seq 20000 | sort -r | gzip | gzip -d | sed s/1/one/ | cksum; yes | head -1");
    assert_eq!(lab.report("--by process --limit 0").sum("self", |name| name.contains("cksum")).signum(), 1.0);
}

#[test]
#[ignore = "needs git and python3"]
fn git_and_python_with_threads_run() {
    let lab = Lab::new();
    assert_same(
        &lab,
        "export HOME=$(mktemp -d -p $PWD); cd; git init -q -b main; seq 999 > file; git add file
         git -c user.name=A -c user.email=a@example.org commit -qm first; git gc -q; git rev-parse HEAD:file",
    );
    assert_same(
        &lab,
        "/usr/bin/python3 -c 'from concurrent.futures import ThreadPoolExecutor as Pool; import subprocess, zlib
print(list(Pool(4).map(lambda n: len(zlib.compress(bytes(range(n)) * 999)), range(99))))
print(subprocess.check_output([\"echo\", \"child\"]))'",
    );
}

#[test]
#[ignore = "needs go, node and java"]
fn runtimes_with_their_own_signals_and_generated_code_run() {
    let lab = Lab::new();
    lab.shell(&format!(
        "cp '{}'/Churn.* .; go build -o churn Churn.go; javac Churn.java
         cp $(command -v node) node",
        here("programs").display()
    ));
    assert_same(&lab, "./churn");

    assert_eq!(lab.calls(["main.step"]), [400_000]);
    assert_same(&lab, "./node Churn.js");
    assert_same(&lab, "java -Xshare:auto -XX:-UsePerfData Churn");
}

#[test]
#[ignore = "needs redis"]
fn redis_serves_and_each_command_is_counted() {
    let lab = Lab::new();
    let server =
        spawn(&mut lab.command(Setting::Plain, "./dwell count redis-server --port 0 --unixsocket socket"));
    eventually(|| lab.path("socket").exists());
    let answers = lab.shell("redis-cli -s socket -r 500 incr n | tail -1; redis-cli -s socket bgsave");
    assert_eq!(answers, "500\nBackground saving started\n");
    eventually(|| lab.path("dump.rdb").exists());
    lab.shell("redis-cli -s socket shutdown nosave");
    assert!(server.wait_with_output().unwrap().status.success());
    assert_eq!(lab.calls(["incrCommand"]), [500]);
}
