//! The system's assembler and linker.

use std::fs;
use std::path::Path;
use std::process::Command;

/// The instructions in the syntax that they seem to be in, followed by a return to Intel's.
pub fn in_own_syntax(instructions: &str) -> String {
    let syntax = if instructions.contains('%') { ".att_syntax" } else { ".intel_syntax noprefix" };
    format!("{syntax}\n{instructions}\n.intel_syntax noprefix\n")
}

/// The machine code of some instructions.
pub fn machine_code(instructions: &str) -> Result<Vec<u8>, String> {
    build(&in_own_syntax(instructions), &["--oformat=binary", "--entry=0"])
}

/// An executable file that needs no library.
pub fn program(source: &str) -> Result<Vec<u8>, String> {
    build(source, &[])
}

fn build(source: &str, link_flags: &[&str]) -> Result<Vec<u8>, String> {
    let no_room = |error| format!("cannot use a temporary folder: {error}; set TMPDIR");
    let folder = tempfile::tempdir().map_err(no_room)?;
    let folder = folder.path();
    fs::write(folder.join("in.s"), source).map_err(no_room)?;
    run("as", &["--64", "-mx86-used-note=no", "in.s", "-o", "in.o"], folder)?;
    run("ld", &[link_flags, &["in.o", "-o", "out"]].concat(), folder)?;
    fs::read(folder.join("out")).map_err(no_room)
}

fn run(tool: &str, arguments: &[&str], folder: &Path) -> Result<(), String> {
    let output = Command::new(tool).args(arguments).current_dir(folder).env("LC_ALL", "C").output();
    let output = output.map_err(|error| format!("cannot run `{tool}`: {error}; install GNU binutils"))?;
    if output.status.success() {
        return Ok(());
    }
    // Places in the generated file would mean nothing to the user.
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().find_map(|line| line.split_once("Error: ").or(line.split_once("): ")));
    Err(format!("`{tool}` says: {}", cause.map_or(said.trim(), |(_, cause)| cause)))
}

/// Whether instructions can be assembled here, and if not, what to install.
pub fn examine() -> Result<String, String> {
    machine_code("nop").map(|_| "with the system's `as` and `ld`".into())
}
