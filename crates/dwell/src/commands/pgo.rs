//! `dwell pgo`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use dwell_bench::{Error, Gain};
use dwell_pgo::{Interrupted, Settings};
use dwell_render::text;

use super::bench::{INTERRUPTED, show_output};
use crate::output::{self, say};

/// Make a profile-guided build, and measure its gain
#[derive(clap::Args)]
#[command(after_help = "Options can also be in the [pgo] table of dwell.toml.\n\nExamples:\n  \
    dwell pgo --build make --artifact app --train './app small' --verify './app other'\n  \
    dwell pgo --train 'target/release/app input' --try lto,bolt\n  \
    dwell pgo --build make --artifact app --train './app small' --via count\n  \
    dwell pgo --build make --artifact src/redis-server --serve src/redis-server \\\n    \
    --ready 'redis-cli ping' --train 'redis-benchmark -q' --figure '([0-9.]+) requests per'")]
pub struct Args {
    /// Do only this step [default: all, with the training and the measuring]
    step: Option<Step>,
    /// For dump, a new folder; for merge, the dumped folders [default: this host's counts]
    #[arg(value_name = "DIR")]
    operands: Vec<OsString>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Step {
    /// Leave an instrumented build in place
    Instrument,
    /// Discard what instrumented programs have counted, as after a warm-up
    Reset,
    /// Copy the counts to DIR, also those of programs that still run
    Dump,
    /// Make the profile from counts
    Merge,
    /// Build with the profile
    Use,
    /// What the compiler calls of a build turn into
    #[value(hide = true)]
    Compile,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(Step::Compile) = args.step {
        return dwell_pgo::shim::compile(&args.operands);
    }
    match perform(args) {
        Ok(Some(gain)) if args.json => output::write_data(None, |output| gain.write_json(output))?,
        Ok(Some(gain)) => output::print_text(|width, output| text::pgo::gain(&gain, width, output))?,
        Ok(None) => {}
        Err(error) if error.is::<Interrupted>() => {
            say("interrupted");
            return Ok(INTERRUPTED.into());
        }
        Err(error) => {
            say(&format!("{error:#}"));
            error.downcast_ref::<Error>().inspect(|error| show_output(error));
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn perform(args: &Args) -> Result<Option<Gain>> {
    let settings = &args.settings.with_file()?;
    let folders: Vec<_> = args.operands.iter().map(PathBuf::from).collect();
    match (args.step, &folders[..]) {
        (None, _) => return dwell_pgo::optimize(settings, say).map(Some),
        (Some(Step::Use), []) => return dwell_pgo::use_profile(settings, say).map(Some),
        (Some(Step::Instrument), []) => dwell_pgo::instrument(settings, say)?,
        (Some(Step::Reset), []) => dwell_pgo::reset(settings, say)?,
        (Some(Step::Merge), dumps) => dwell_pgo::merge(settings, dumps, say)?,
        (Some(Step::Dump), [folder]) => dwell_pgo::dump(settings, folder, say)?,
        (Some(Step::Dump), _) => bail!("give dump one new folder to write the counts to"),
        _ => bail!("only dump and merge take folders"),
    }
    Ok(None)
}
