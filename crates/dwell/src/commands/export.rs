//! `dwell export`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use dwell_formats::{WriteOptions, bolt, callgrind, firefox, folded, llvm_sample, pprof, speedscope};

use crate::input::Input;
use crate::output;

/// Write a profile in another tool's format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell export --metric cpu -o cpu.folded")]
pub struct Args {
    /// The format to write [default: by the name of the file]
    #[arg(long, required_unless_present = "output")]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Gzipped protocol buffers, for `go tool pprof` and most back ends
    Pprof,
    /// One line a stack, root first, with its value in the metric's unit
    Folded,
    /// JSON for speedscope.app, a profile for each thread
    Speedscope,
    /// JSON for profiler.firefox.com
    Firefox,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// Branch counts from `dwell count`, for `llvm-bolt -pa -data=FILE`
    Bolt,
    /// Counts from `dwell count`, for `clang -fprofile-sample-use=FILE`
    LlvmSample,
}

impl Format {
    /// The format that other tools expect of a file with this name.
    fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let endings = [
            (".pprof", Self::Pprof),
            (".pb.gz", Self::Pprof),
            (".folded", Self::Folded),
            (".speedscope.json", Self::Speedscope),
            (".callgrind", Self::Callgrind),
        ];
        let by_ending = endings.into_iter().find(|(ending, _)| name.ends_with(ending));
        by_ending.map(|(_, format)| format).or(name.starts_with("callgrind.out").then_some(Self::Callgrind))
    }
}

pub fn run(args: &Args) -> Result<()> {
    let format = args.format.or_else(|| Format::of(args.output.as_ref()?));
    let format = format.context("the file's name does not say which format to write; give --format")?;
    let profile = args.input.load()?;
    let selection = &args.input.selection;
    let binary = selection.binaries.0.first().map(PathBuf::as_path);
    let measure = match format {
        Format::Callgrind | Format::Bolt | Format::LlvmSample => selection.measure(&profile)?,
        _ => selection.stacks(&profile, "this format")?,
    };
    let options = WriteOptions { metric: measure.metric, binary };
    match format {
        Format::Pprof => pprof::check(&profile, options)?,
        Format::Folded | Format::Speedscope | Format::Firefox | Format::Callgrind => {}
        Format::Bolt => bolt::check(&profile, options)?,
        Format::LlvmSample => llvm_sample::check(&profile, options)?,
    }
    // Most formats have no place for it, and the user must still learn that a file was damaged.
    profile.notes.iter().filter(|note| note.about.is_none()).for_each(|note| output::say(&note.text));
    if matches!(format, Format::Bolt | Format::LlvmSample) && binary.is_none() {
        let module = dwell_formats::Executed::new(&profile, None)?.module;
        output::say(&format!("these are the counts of {}; --binary chooses another", module.path));
    }
    measure.stand_in().inspect(|text| output::say(text));
    output::write_data(args.output.as_deref(), |output| match format {
        Format::Pprof => pprof::write(&profile, options, output),
        Format::Folded => folded::write(&profile, options.metric, output),
        Format::Speedscope => speedscope::write(&profile, options.metric, output),
        Format::Firefox => firefox::write(&profile, options.metric, output),
        Format::Callgrind => callgrind::write(&profile, options, output),
        Format::Bolt => bolt::write(&profile, options, output),
        Format::LlvmSample => llvm_sample::write(&profile, options, output),
    })
}
