//! `dwell heap`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use dwell_analysis::memory::Summary;
use dwell_heap::Options;
use dwell_record::Progress;
use dwell_render::text::memory;

use crate::output;
use crate::recording::{self, Common};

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
    /// Estimate from one sample in about this many allocated bytes, such as 512K, at almost no cost
    #[arg(long, value_name = "BYTES", value_parser = interval)]
    sample: Option<u64>,
    /// Keep frames such as `operator new` and `alloc::alloc` on stacks
    #[arg(long)]
    allocator_frames: bool,
    #[command(flatten)]
    pub common: Common,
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
    let common = &args.common;
    let options = Options {
        command: common.program("heap")?,
        setup: common.setup(),
        sample: args.sample,
        allocator_frames: args.allocator_frames,
    };
    let mut show = |progress| match progress {
        Progress::CannotPause => output::say("a heap recording cannot be paused"),
        _ => common.show(&progress),
    };
    let recording = match dwell_heap::record(&options, &mut show) {
        Err(error) => return recording::refuse(error),
        Ok(recording) => recording,
    };
    if common.quiet {
        // Silence would pass an unseen allocator off as a success.
        let notes = recording.profile.notes.iter().filter(|note| note.about.is_none());
        notes.filter(|note| note.text.contains("not seen")).for_each(|note| output::say(&note.text));
    } else if let Some(summary) = Summary::new(&recording.profile, memory::CHART_SITES) {
        let next = format!("{}, or {} --metric leaked-bytes", common.reader("view"), common.reader("report"));
        recording::print_summary(|width, screen| memory::summary(&summary, &next, width, screen))?;
    }
    common.check_written(&recording.written);
    Ok(recording.exit.map_or(1, |exit| exit.status()).into())
}
