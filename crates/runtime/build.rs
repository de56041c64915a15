//! Compiles `preload/` into two shared libraries that need nothing but the program's own C library.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-changed=src");
    ["timer", "heap"].into_iter().for_each(compile);
}

fn compile(name: &str) {
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    // Under `cargo clippy` the wrapper is clippy, so this source is linted like the rest.
    let wrapper = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
    let mut words = wrapper.into_iter().chain([variable("RUSTC")]);
    let mut rustc = Command::new(words.next().expect("there is a compiler"));
    rustc.args(words).arg(format!("preload/{name}/lib.rs")).args([
        "--crate-name=dwell_preload",
        "--crate-type=cdylib",
        "--edition=2024",
    ]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cforce-unwind-tables", "-Cstrip=debuginfo"]);
    // No start files and no symbol versions, so that it loads under any glibc and under musl.
    rustc.args([
        "-Clink-arg=-nostdlib",
        "-Clink-arg=-Wl,-z,nodelete",
        // The older hash table tells the heap library how many symbols it has.
        "-Clink-arg=-Wl,--hash-style=both",
        "-Wclippy::undocumented_unsafe_blocks",
    ]);
    if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        // Before glibc 2.34, `dlsym` and threads had libraries of their own. musl answers to both names.
        rustc.arg("-Clink-arg=-Wl,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0");
    }
    rustc.arg("--target").arg(variable("TARGET"));
    rustc.arg("-o").arg(PathBuf::from(variable("OUT_DIR")).join(format!("{name}.so")));
    assert!(rustc.status().expect("the compiler starts").success(), "the preloaded library does not compile");
}
