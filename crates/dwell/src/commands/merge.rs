//! `dwell merge`.

use std::io::BufWriter;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, Result};
use dwell_profile::merge::Merger;
use dwell_profile::{Profile, file};
use dwell_record::{Namer, Pending};
use dwell_render::numbers;

use crate::input::{self, Binaries};
use crate::output;

/// More readers would only wait for the one thread that merges, each with a profile in memory.
const MAX_READERS: usize = 8;

/// Join the profiles of several runs or hosts into one
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  dwell merge hosts/*.dwell -o all.dwell\n  dwell report all.dwell --by label:host"
)]
pub struct Args {
    /// The profiles, in any format
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The file to write, or - for standard output; the one that it replaces is kept as FILE.old
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Give every process this label
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::label)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    binaries: Binaries,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if args.output == Path::new("-") {
        let merged = merge(args)?;
        output::write_data(None, |output| file::write(&merged, output))?;
        return Ok(ExitCode::SUCCESS);
    }
    let unwritable = || format!("cannot write {}", args.output.display());
    let pending = Pending::create(&args.output).with_context(unwritable)?;
    let merged = merge(args)?;
    let written = pending.writer().and_then(|writer| file::write(&merged, BufWriter::new(writer)));
    written.and_then(|()| pending.commit()).with_context(unwritable)?;
    output::say(&format!(
        "merged {} into {}",
        numbers::counted(args.files.len() as u64, "profile"),
        args.output.display()
    ));
    // Freeing the profile would only keep the user waiting.
    std::mem::forget(merged);
    Ok(ExitCode::SUCCESS)
}

/// The readers take turns, so the files are merged in the order given.
fn merge(args: &Args) -> Result<Profile> {
    let readers = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_READERS);
    std::thread::scope(|scope| {
        let start = |first| {
            let (sender, receiver) = mpsc::sync_channel(1);
            let mut paths = args.files.iter().skip(first).step_by(readers);
            let work =
                move || paths.try_for_each(|path| sender.send(input::read(path, &args.binaries.0)).ok());
            std::thread::Builder::new()
                .stack_size(Namer::STACK_BYTES)
                .spawn_scoped(scope, work)
                .map(|_| receiver)
        };
        let receivers = (0..readers).map(start).collect::<Result<Vec<_>, _>>()?;
        let mut merger = Merger::default();
        for (path, receiver) in args.files.iter().zip(receivers.iter().cycle()) {
            let (mut profile, name) = (receiver.recv()??, path.to_string_lossy());
            profile.processes.iter_mut().for_each(|process| process.set_labels(&args.label));
            merger.add(&name, &profile).with_context(|| format!("cannot merge {name}"))?;
        }
        Ok(merger.finish()?)
    })
}
