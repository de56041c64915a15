//! `cargo dwell`, which is `dwell cargo` under the name that Cargo looks for.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    // The dwell that came with this program goes before any other on the path.
    let sibling = env::current_exe().ok().map(|own| own.with_file_name("dwell"));
    let dwell = sibling.filter(|path| path.exists()).unwrap_or_else(|| "dwell".into());
    let mut words = env::args_os().skip(1).peekable();
    // Cargo passes on the name of the subcommand.
    words.next_if(|word| word == "dwell");
    let error = Command::new(&dwell).arg("cargo").args(words).exec();
    eprintln!("cargo-dwell: cannot run {}: {error}; install dwell beside this program", dwell.display());
    ExitCode::FAILURE
}
