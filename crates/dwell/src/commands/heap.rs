//! `dwell heap`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dwell_analysis::memory::Summary;
use dwell_binary::{DebugSearch, Debuginfod};
use dwell_heap::Options;
use dwell_record::Progress;
use dwell_render::text::memory;

use crate::input::DEFAULT_FILE;
use crate::output;

/// Beyond this, hardly any program would get a sample.
const LONGEST_INTERVAL: u64 = 1 << 30;

/// Record who allocates memory, who holds it at the peak and who leaks it
#[derive(clap::Args)]
#[command(
    override_usage = "dwell heap [OPTIONS] -- COMMAND...",
    after_help = "The file can be read while the program runs. Its metrics are peak-bytes, leaked-bytes, alloc-bytes, \
                  alloc-count, temporary-count and mapped-bytes.\n\n\
                  Examples:\n  dwell heap -- ./app --input big.json\n  dwell heap --sample 512K -- ./server\n  \
                  dwell report --metric leaked-bytes"
)]
pub struct Args {
    /// The file to write; the one that it replaces is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// Estimate from one sample in about this many allocated bytes, such as 512K, at almost no cost
    #[arg(long, value_name = "BYTES", value_parser = interval)]
    sample: Option<u64>,
    /// Keep frames such as `operator new` and `alloc::alloc` on stacks
    #[arg(long)]
    allocator_frames: bool,
    /// Look for debug files in this folder too
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn interval(text: &str) -> Result<u64> {
    let (digits, unit) = text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    let bytes =
        digits.parse::<u64>().ok().zip(shift).and_then(|(number, shift)| number.checked_mul(1 << shift));
    bytes
        .filter(|bytes| (1..=LONGEST_INTERVAL).contains(bytes))
        .context("write a size from 1 to 1G, such as 4096 or 512K")
}

pub fn run(args: &Args) -> Result<ExitCode> {
    ensure!(!args.command.is_empty(), "nothing to record; write `dwell heap -- COMMAND`");
    if let Some(missing) = args.debug_dir.iter().find(|folder| !folder.is_dir()) {
        anyhow::bail!("--debug-dir {} is not a folder", missing.display());
    }
    let options = Options {
        command: args.command.clone(),
        output: args.output.clone(),
        sample: args.sample,
        allocator_frames: args.allocator_frames,
        debug: DebugSearch { folders: args.debug_dir.clone(), ..DebugSearch::default() },
        debuginfod: Debuginfod::from_environment(if args.quiet { |_| {} } else { output::say }),
    };
    let mut show = |progress| {
        if matches!(progress, Progress::Lingering) && !args.quiet {
            output::say("the program has exited; recording its busy children (Ctrl-C stops)");
        }
    };
    let recording = match dwell_heap::record(&options, &mut show) {
        Err(error) if let Some(status) = error.shell_status() => {
            output::say(&error.to_string());
            return Ok(status.into());
        }
        outcome => outcome?,
    };
    if args.quiet {
        // Silence would pass an unseen allocator off as a success.
        let notes = recording.profile.notes.iter().filter(|note| note.about.is_none());
        notes.filter(|note| note.text.contains("not seen")).for_each(|note| output::say(&note.text));
    } else if let Some(summary) = Summary::new(&recording.profile, memory::CHART_SITES) {
        let mut screen = Vec::new();
        memory::summary(
            &summary,
            &next_commands(&args.output),
            output::columns(io::stderr()).unwrap_or(80),
            &mut screen,
        )?;
        // The program's status matters more than a standard error that has gone away.
        _ = anstream::stderr().write_all(&screen);
    }
    if let Err(error) = &recording.written {
        output::say(&format!("cannot write {}: {error}", args.output.display()));
    }
    Ok(recording.exit.map_or(1, |exit| exit.status()).into())
}

fn next_commands(path: &Path) -> String {
    let file = match path == Path::new(DEFAULT_FILE) {
        true => String::new(),
        false => format!(" {}", shlex::try_quote(&path.to_string_lossy()).unwrap_or_default()),
    };
    format!("dwell view{file}, or dwell report{file} --metric leaked-bytes")
}
