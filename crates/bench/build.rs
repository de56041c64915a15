//! Compiles `launcher/` into a program that is as small in memory as one that does nothing.

use std::env::var;
use std::error::Error;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=launcher\ncargo::rerun-if-changed=src/wire.rs");
    // Clippy's driver takes rustc's flags, and is the wrapper under `cargo clippy`.
    let linter = var("RUSTC_WORKSPACE_WRAPPER").ok().filter(|wrapper| wrapper.ends_with("clippy-driver"));
    let status = Command::new(linter.map_or_else(|| var("RUSTC"), Ok)?)
        .args(["launcher/main.rs", "--edition=2024", "-Copt-level=s", "-Cpanic=abort", "-Clto"])
        .args([
            "-Cstrip=symbols",
            "--target",
            &var("TARGET")?,
            "-o",
            &format!("{}/launcher", var("OUT_DIR")?),
        ])
        .status()?;
    if status.success() { Ok(()) } else { Err("the launcher does not compile".into()) }
}
