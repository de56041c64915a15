//! `dwell count`.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use dwell_analysis::summary::Summary;
use dwell_count::{Error, Geometry, Options};
use dwell_record::Progress;
use dwell_render::text;

use crate::output;
use crate::recording::{self, Common, Timing};

/// The status when dwell had to stop the program, as `env` and `timeout` use it for their own failures.
const STOPPED: u8 = 125;

/// Count every instruction, call and branch, and simulate the caches
#[derive(clap::Args)]
#[command(
    override_usage = "dwell count [OPTIONS] -- COMMAND...",
    after_help = "With --paused, --delay or --duration, SIGUSR1 resumes counting and SIGUSR2 pauses it. The program \
                  finds dwell's pid in DWELL_PID.\n\n\
                  Examples:\n  dwell count -- ./app input.json\n  dwell count --cache --within parse -- ./app input.json"
)]
pub struct Args {
    /// Also simulate caches and branch prediction
    #[arg(long)]
    cache: bool,
    /// Simulate this instruction cache [default: 32K,8,64]
    #[arg(long, value_name = "BYTES,WAYS,LINE", value_parser = geometry)]
    i1: Option<Geometry>,
    /// Simulate this data cache [default: 32K,8,64]
    #[arg(long, value_name = "BYTES,WAYS,LINE", value_parser = geometry)]
    d1: Option<Geometry>,
    /// Simulate this last-level cache [default: 8M,16,64]
    #[arg(long, value_name = "BYTES,WAYS,LINE", value_parser = geometry)]
    ll: Option<Geometry>,
    /// Simulate caches of this machine's sizes
    #[arg(long)]
    host_caches: bool,
    /// Count only during calls of this function
    #[arg(long, value_name = "FUNCTION")]
    within: Option<String>,
    #[command(flatten)]
    timing: Timing,
    #[command(flatten)]
    pub common: Common,
}

impl Args {
    fn caches(&self) -> Result<Option<[Geometry; 3]>> {
        let chosen = [self.i1, self.d1, self.ll];
        let others = match self.host_caches {
            true => dwell_count::host_caches().context("cannot learn the caches of this machine")?,
            false => Geometry::DEFAULTS,
        };
        let is_wanted = self.cache || self.host_caches || chosen.iter().any(Option::is_some);
        Ok(is_wanted.then(|| std::array::from_fn(|level| chosen[level].unwrap_or(others[level]))))
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let common = &args.common;
    let options = Options {
        command: common.program("count")?,
        setup: common.setup(),
        caches: args.caches()?,
        within: args.within.clone(),
        window: args.timing.window(),
    };
    let counted = match dwell_count::count(&options, &mut |progress| show(&progress, common)) {
        Err(Error::Launch(error)) => return recording::refuse(error),
        outcome => outcome?,
    };
    if let Some(failure) = &counted.failure {
        output::say(failure);
        return Ok(STOPPED.into());
    }
    if let (Some(name), true) = (&args.within, counted.profile.samples.is_empty()) {
        output::say(&format!("nothing was counted, because no function called {name} ran; was it inlined?"));
    } else if let Some(summary) = (!common.quiet).then(|| Summary::new(&counted.profile)).flatten() {
        let next = common.reader("report");
        recording::print_summary(|width, screen| text::summary(&summary, &next, width, screen))?;
    }
    common.check_written(&counted.written);
    let status = counted.exit.status();
    // Freeing the profile would only keep the user waiting.
    std::mem::forget(counted);
    Ok(status.into())
}

fn show(progress: &Progress, common: &Common) {
    match progress {
        Progress::CannotPause => {
            output::say("this run cannot be paused; start it with --paused, or with --delay 0")
        }
        _ => common.show(progress),
    }
}

/// Parses a cache such as `32K,8,64`.
fn geometry(text: &str) -> Result<Geometry> {
    let [size, ways, line] = text.split(',').collect::<Vec<_>>()[..] else {
        bail!("write its size, ways and line size, such as 32K,8,64");
    };
    let scaled =
        [('K', 10), ('M', 20)].into_iter().find_map(|(unit, shift)| Some((size.strip_suffix(unit)?, shift)));
    let (digits, shift) = scaled.unwrap_or((size, 0));
    Geometry::new(u64::from(digits.parse::<u32>()?) << shift, ways.parse()?, line.parse()?)
        .map_err(|why| anyhow!(why))
}
