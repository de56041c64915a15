//! Standard output, standard error and output files.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use dwell_analysis::Gap;
use dwell_render::{names, numbers, text};
use terminal_size::{Width, terminal_size_of};

const BUFFER_BYTES: usize = 1 << 16;

/// Writes one line of dwell's own to standard error.
pub fn say(message: &str) {
    // With standard error gone there is nowhere left to complain.
    _ = writeln!(io::stderr(), "dwell: {}", names::printable(message));
}

/// Lists on standard error what an ambiguous name may mean. Names stay whole, to be copied.
pub fn list_matches(matches: &[(String, f64)]) {
    for (name, share) in matches {
        let share = if *share > 0.0 { numbers::percent(*share) } else { String::new() };
        _ = writeln!(io::stderr(), "{share:>8}  {}", names::printable(name));
    }
}

/// The columns of the terminal behind `stream`, or else those that `COLUMNS` asks for.
pub fn columns(stream: impl std::os::fd::AsFd) -> Option<usize> {
    let asked = || std::env::var("COLUMNS").ok()?.parse().ok().filter(|&columns: &u16| columns > 0);
    terminal_size_of(stream).map(|(Width(columns), _)| columns).or_else(asked).map(usize::from)
}

/// Writes styled text to standard output. `write` is given the width to fit.
pub fn print_text(
    write: impl FnOnce(usize, &mut BufWriter<anstream::Stdout>) -> io::Result<()>,
) -> Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, anstream::stdout());
    write(columns(io::stdout()).unwrap_or(text::UNLIMITED), &mut output)?;
    Ok(output.flush()?)
}

/// Writes a view as [`print_text`] does, and under it what is missing from it.
pub fn print_view(
    gaps: &[Gap],
    write: impl FnOnce(usize, &mut BufWriter<anstream::Stdout>) -> io::Result<()>,
) -> Result<()> {
    print_text(|width, output| write(width, output).and_then(|()| text::gaps(gaps, width, output)))
}

/// Writes a picture as [`write_data`] does, and says on standard error where, and what is missing from it.
pub fn write_picture(
    path: &Path,
    gaps: &[Gap],
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    write_data(Some(path), write)?;
    _ = text::gaps(gaps, columns(io::stderr()).unwrap_or(text::UNLIMITED), &mut anstream::stderr());
    if path != Path::new("-") {
        say(&format!("wrote {}", path.display()));
    }
    Ok(())
}

/// Writes data to the file at `path`, or to standard output if there is none or it is `-`.
pub fn write_data(path: Option<&Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let buffered = |output: &mut dyn Write| {
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, output);
        write(&mut output).and_then(|()| output.flush())
    };
    match path.filter(|&path| path != Path::new("-")) {
        Some(path) => File::create(path)
            .and_then(|mut file| buffered(&mut file))
            .with_context(|| format!("cannot write {}", path.display())),
        None => Ok(buffered(&mut io::stdout().lock())?),
    }
}
