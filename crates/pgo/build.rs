//! Compiles `hook/` into the library that is preloaded into builds.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=hook\ncargo::rerun-if-changed=src/shim/names.rs");
    let [rustc, target, folder] =
        ["RUSTC", "TARGET", "OUT_DIR"].map(|name| var(name).expect("cargo sets it"));
    let flags = "--edition=2024 --crate-type=cdylib -Copt-level=s -Cpanic=abort -Clto -Cstrip=symbols";
    let mut compile = Command::new(rustc);
    compile.args(flags.split(' ')).args([
        "hook/lib.rs",
        "--target",
        &target,
        "-o",
        &format!("{folder}/hook.so"),
    ]);
    assert!(compile.status().is_ok_and(|status| status.success()), "the hook does not compile");
}
