//! Addresses get the right names and lines, from wherever the debug data is.

use crate::lab::{Lab, MAIN_SETTINGS, Setting, eventually, source, spawn, text};

const STRIP: &str = "objcopy --only-keep-debug stacks stacks.debug; strip stacks";

/// The profile names the inlined function and its line.
#[track_caller]
fn assert_inlines_and_lines(lab: &Lab) {
    lab.assert_path("--metric cpu", "main;outer;middle;leaf;inlined;burn", 0.9);
    let program = std::fs::read_to_string(source("stacks.c")).unwrap();
    let line = 1 + program.lines().position(|line| line.contains("hot line")).unwrap();
    let lines = lab.report("--metric cpu --by line");
    assert!(lines.sum("share", |name| name.ends_with(&format!("/stacks.c:{line}"))) > 0.9, "{lines}");
}

fn check_layouts(layouts: &[(&str, &str, &str)]) {
    let lab = Lab::new();
    for (compiler, rearrange, options) in layouts {
        lab.shell("rm -rf stacks* debug .debug");
        lab.build(compiler, "stacks.c", "stacks");
        lab.shell(rearrange);
        lab.record(Setting::Container, &format!("{options} -- ./stacks plain 0.2"));
        println!("{compiler}; {rearrange}");
        assert_inlines_and_lines(&lab);
    }
}

#[test]
fn debug_data_is_found_in_every_layout() {
    let link = format!("{STRIP}; objcopy --add-gnu-debuglink=stacks.debug stacks");
    let by_id = format!(
        "{STRIP}; id=$(readelf -n stacks | sed -n 's|.*Build ID: \\(..\\)|\\1/|p')
         mkdir -p debug/.build-id/${{id%/*}}; mv stacks.debug debug/.build-id/$id.debug"
    );
    check_layouts(&[
        ("cc -O2 -gdwarf-4", "", ""),
        ("cc -O2 -g -gz", "", ""),
        ("cc -O2 -g -gsplit-dwarf", "", ""),
        ("cc -O2 -g -Wl,--build-id=none", &link, ""),
        ("cc -O2 -g -Wl,--build-id", &format!("{link}; mkdir .debug; mv stacks.debug .debug"), ""),
        ("cc -O2 -g -Wl,--build-id", &by_id, "--debug-dir debug"),
    ]);
}

#[test]
#[ignore = "needs clang, dwp, dwz and binutils with zstd"]
fn packed_debug_data_is_found() {
    check_layouts(&[
        ("clang -O2 -g", "", ""),
        ("cc -O2 -g", "objcopy --compress-debug-sections=zstd stacks", ""),
        ("cc -O2 -gdwarf-4 -gsplit-dwarf", "dwp -e stacks; rm *.dwo", ""),
        ("cc -O2 -g", "cp stacks stacks2; dwz -m stacks.shared stacks stacks2", ""),
    ]);
}

#[test]
#[ignore = "needs xz"]
fn mini_debug_info_names_a_stripped_program() {
    let lab = Lab::with("stacks");
    lab.shell(&format!("{STRIP}; strip -g stacks.debug; xz stacks.debug; objcopy --add-section .gnu_debugdata=stacks.debug.xz stacks"));
    lab.record(Setting::Container, "-- ./stacks plain 0.2");
    lab.assert_path("--metric cpu", "main;outer;middle;leaf", 0.9);
}

#[test]
fn stripped_code_is_named_by_its_start_and_a_foreign_debug_file_is_refused() {
    let lab = Lab::with("stacks");
    let start = |name| lab.shell(&format!("nm stacks | sed -n 's/^0*\\(.*\\) T {name}$/stacks+0x\\1/p'"));
    let path = ["main", "outer", "middle", "leaf"].map(|name| start(name).trim().to_owned()).join(";");
    lab.build("cc -O1 -g", "stacks.c", "other");
    lab.shell(&format!("{STRIP}; objcopy --add-gnu-debuglink=stacks.debug stacks; mv other stacks.debug"));
    let summary = text(&lab.record(Setting::Container, "-- ./stacks plain 0.2").stderr);
    lab.assert_path("--metric cpu", &path, 0.9);
    assert!(summary.replace("\n ", "").contains("another build"), "{summary}");
}

#[test]
fn names_and_lines_outlive_the_binary() {
    let lab = Lab::with("stacks");
    lab.record(Setting::Plain, "-- ./stacks plain");
    lab.shell("rm stacks");
    assert_inlines_and_lines(&lab);
    lab.assert_path("--metric cpu --no-inline", "middle;leaf", 0.9);
    assert_eq!(lab.report("--no-inline").share("inlined"), 0.0);
    assert!(lab.report("--metric cpu --by file").sum("share", |name| name.ends_with("/common.h")) > 0.9);
}

#[test]
fn a_binary_that_is_overwritten_between_runs_gets_its_new_names() {
    let lab = Lab::with("stacks");
    lab.build("cc -O2 -g", "shares.c", "shares");
    for setting in MAIN_SETTINGS {
        let script = "cp stacks app$$; ./app$$ plain 0.3; cp shares app$$; ./app$$ compute 0.3";
        assert!(lab.recorder(setting, "-q -- sh -ec").arg(script).status().unwrap().success());
        let report = lab.report("--metric cpu");
        report.assert_share("leaf", 0.5, 0.06);
        report.assert_share("compute", 0.5, 0.06);
    }
}

#[test]
fn stubs_and_the_vdso_have_names() {
    let lab = Lab::with("stacks");
    // Whether an interrupt can land on a stub's one instruction depends on the processor, so it is counted.
    lab.shell("./dwell count -q ./stacks plt 0.05");
    assert!(lab.report("").share("pthread_testcancel@plt") > 0.0);
    lab.record(Setting::Plain, "-- ./stacks vdso");
    let report = lab.report("--sort self");
    assert_eq!(report.rows()[0]["module"], "[vdso]", "{report}");
}

#[test]
fn rust_names_are_demangled_and_its_threads_wait_on_whole_stacks() {
    let lab = Lab::new();
    for flags in ["-O -g", ""] {
        lab.shell(&format!("rustc {flags} '{}'", source("channel.rs").display()));
        lab.record(Setting::Container, "-- ./channel");
        lab.assert_path("--metric cpu --no-inline", "channel::main;channel::Producer<T>::produce", 0.9);
        let waiting = lab.report("--thread consumer --state waiting");
        assert!(waiting.share("channel::consume") > 0.95 && waiting.share("[truncated]") == 0.0, "{waiting}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn threads_that_throw_load_and_backtrace_finish_and_have_cpp_names() {
    let lab = Lab::new();
    lab.build("c++ -g", "loader.cpp", "loader");
    for setting in MAIN_SETTINGS {
        lab.record(setting, "-- ./loader");
        for step in ["throw_one()", "load_one()", "trace_one()"] {
            lab.assert_path("", &format!("demo::Repeater<void (*)()>::run(void (*)());{step}"), 0.1);
        }
        lab.assert_path("", "main;demo::wait_for_nothing(int)", 0.15);
    }
}

#[test]
#[ignore = "needs debuginfod"]
fn debuginfod_is_asked_once_and_a_silent_server_is_given_up() {
    let lab = Lab::with("stacks");
    lab.shell(&format!("{STRIP}; mkdir served; mv stacks.debug served"));
    let record = |port: u16| {
        let mut dwell = lab.recorder(Setting::Plain, "-- ./stacks plain 0.2");
        dwell
            .env("DEBUGINFOD_URLS", format!("http://127.0.0.1:{port}"))
            .env("DEBUGINFOD_TIMEOUT", "1")
            .env("NO_PROXY", "*");
        text(&dwell.output().unwrap().stderr)
    };
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port();
    assert!(record(port).contains("giving up on the debuginfod server"));
    drop(silent);

    let mut server = spawn(
        lab.command(Setting::Plain, &format!("debuginfod -p {port} -d :memory: -F served"))
            .env("NO_PROXY", "*"),
    );
    let ask = format!(
        "DEBUGINFOD_URLS=http://127.0.0.1:{port} DEBUGINFOD_CACHE_PATH=$(mktemp -d -p .) debuginfod-find debuginfo ./stacks"
    );
    eventually(|| lab.command(Setting::Plain, "sh -c").arg(&ask).output().unwrap().status.success());
    let messages = record(port);
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(messages.contains("downloading debug data for stacks"), "{messages}");
    assert_inlines_and_lines(&lab);
    assert!(!record(port).contains("downloading"));
    assert_inlines_and_lines(&lab);
}
