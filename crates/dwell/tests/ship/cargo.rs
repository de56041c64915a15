//! `cargo dwell`, started by the real Cargo.

use std::fs;
use std::process::Output;

use crate::lab::{Lab, Setting, text};

const LIBRARY: &str = "
#[inline(always)] fn inlined(bytes: usize) -> Vec<u8> { Vec::with_capacity(bytes) }
#[inline(never)] pub fn leak(bytes: usize) { std::mem::forget(std::hint::black_box(inlined(bytes))) }
#[test] fn unit() { leak(4000) }";
const MAIN: &str = r#"fn main() {
    assert!(!cfg!(debug_assertions));
    println!("{:?}", std::env::args().skip(1).collect::<Vec<_>>());
    app::leak(1000);
    std::process::exit(7)
}"#;
const TEST: &str = r#"#[test] fn wanted() { std::fs::read("src/lib.rs").unwrap(); app::leak(3000) }
#[test] fn other() { app::leak(1) }"#;
const BENCH: &str = r#"fn main() {
    assert!(std::env::args().any(|word| word == "--bench") && std::env::var("CARGO_PKG_NAME").unwrap() == "app");
    app::leak(5000)
}"#;

/// A workspace whose release builds are stripped, with dwell in a folder that has a space in its name.
fn workspace() -> Lab {
    let lab = Lab::new();
    let package = |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n");
    let files = [
        (
            "Cargo.toml",
            "[workspace]\nresolver = '3'\nmembers = ['app', 'twin']\n[profile.release]\nstrip = true",
        ),
        (
            "app/Cargo.toml",
            &(package("app") + "default-run = 'app'\n[[bench]]\nname = 'speed'\nharness = false"),
        ),
        ("app/src/lib.rs", LIBRARY),
        ("app/src/main.rs", MAIN),
        ("app/src/bin/broken.rs", "fn main() { no_such_function() }"),
        ("app/examples/demo.rs", "fn main() { app::leak(2000) }"),
        ("app/tests/outer.rs", TEST),
        ("app/benches/speed.rs", BENCH),
        ("twin/Cargo.toml", &package("twin")),
        ("twin/src/lib.rs", ""),
    ];
    for (name, content) in files {
        fs::create_dir_all(lab.path(name).parent().unwrap()).unwrap();
        fs::write(lab.path(name), content).unwrap();
    }
    let shim = env!("CARGO_BIN_EXE_cargo-dwell");
    lab.shell(&format!("mkdir -p 'cargo home/bin'; ln dwell 'cargo home/bin'; cp '{shim}' 'cargo home/bin'"));
    lab
}

fn cargo_dwell(lab: &Lab, arguments: &str) -> Output {
    let mut command = lab.command(Setting::Plain, &format!("cargo dwell {arguments}"));
    command.env("CARGO_HOME", lab.path("cargo home")).env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS");
    command.output().unwrap()
}

#[test]
fn the_default_binary_is_recorded_with_its_arguments_and_status() {
    let lab = workspace();
    let output = cargo_dwell(&lab, "-F 500 -- --bin two");
    assert_eq!(output.status.code(), Some(7), "{}", text(&output.stderr));
    assert_eq!(text(&output.stdout), "[\"--bin\", \"two\"]\n");
    assert!(lab.report("").0["command"].to_string().contains("target/dwell/app"));
    assert!(!lab.path("target/release").exists());
}

#[test]
fn each_kind_of_target_runs_as_under_cargo_and_has_debug_data() {
    let lab = workspace();
    // Tests and benchmarks build all of their package's binaries.
    fs::remove_file(lab.path("app/src/bin/broken.rs")).unwrap();
    let cases = [
        ("--example demo", 2000.0),
        ("--test outer -- wanted", 3000.0),
        ("-p app --unit-test", 4000.0),
        ("--bench speed", 5000.0),
    ];
    for (target, bytes) in cases {
        let output = cargo_dwell(&lab, &format!("heap -o heap.dwell {target}"));
        assert!(output.status.success(), "{target}: {}", text(&output.stderr));
        let report = lab.report("heap.dwell --metric leaked-bytes");
        assert_eq!(report.sum("inclusive", |name| name == "app::inlined"), bytes, "{target}\n{report}");
    }
    assert!(cargo_dwell(&lab, "count --example demo").status.success());
    assert_eq!(lab.report("--metric calls").sum("self", |name| name == "app::leak"), 1.0);
}

#[test]
fn without_exactly_one_program_nothing_is_recorded() {
    let lab = workspace();
    for (target, cause) in
        [("--bin broken", "no_such_function"), ("--unit-test", "choose one with --package")]
    {
        let output = cargo_dwell(&lab, target);
        assert!(!output.status.success() && text(&output.stderr).contains(cause), "{output:?}");
        assert!(!lab.path("profile.dwell").exists());
    }
}
