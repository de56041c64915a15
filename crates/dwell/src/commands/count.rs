//! `dwell count`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use dwell_analysis::summary::Summary;
use dwell_binary::{DebugSearch, Debuginfod};
use dwell_count::{Error, Geometry, Options, Progress};
use dwell_render::text;

use crate::input::{DEFAULT_FILE, nanoseconds};
use crate::output;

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
    /// The file to write; the one that it replaces is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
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
    /// Start counting after this time, such as 2 or 500ms
    #[arg(long, value_name = "TIME", value_parser = nanoseconds, conflicts_with = "paused")]
    delay: Option<u64>,
    /// Stop counting after this time; the program runs on
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    duration: Option<u64>,
    /// Start counting at the first SIGUSR1
    #[arg(long)]
    paused: bool,
    /// Look for debug files in this folder too
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true, required = true)]
    command: Vec<OsString>,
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
    let options = Options {
        command: args.command.clone(),
        output: args.output.clone(),
        caches: args.caches()?,
        within: args.within.clone(),
        delay: args.delay,
        duration: args.duration,
        paused: args.paused,
        debug: DebugSearch { folders: args.debug_dir.clone(), ..DebugSearch::default() },
        debuginfod: Debuginfod::from_environment(if args.quiet { |_| {} } else { output::say }),
    };
    let counted = match dwell_count::count(&options, &mut |progress| show(&progress, args.quiet)) {
        Err(Error::Launch(error)) if let Some(status) = error.shell_status() => {
            output::say(&error.to_string());
            return Ok(status.into());
        }
        outcome => outcome?,
    };
    if let Some(failure) = &counted.failure {
        output::say(failure);
        return Ok(STOPPED.into());
    }
    if let (Some(name), true) = (&args.within, counted.profile.samples.is_empty()) {
        output::say(&format!("nothing was counted, because no function called {name} ran; was it inlined?"));
    } else if let Some(summary) = (!args.quiet).then(|| Summary::new(&counted.profile)).flatten() {
        let mut command = "dwell report".to_owned();
        if options.output != Path::new(DEFAULT_FILE) {
            command +=
                &format!(" {}", shlex::try_quote(&options.output.to_string_lossy()).unwrap_or_default());
        }
        let mut screen = Vec::new();
        text::summary(&summary, &command, output::columns(io::stderr()).unwrap_or(80), &mut screen)?;
        _ = anstream::stderr().write_all(&screen);
    }
    if let Err(error) = &counted.written {
        output::say(&format!("cannot write {}: {error}", options.output.display()));
    }
    let status = counted.exit.status();
    // Freeing the profile would only keep the user waiting.
    std::mem::forget(counted);
    Ok(status.into())
}

fn show(progress: &Progress, quiet: bool) {
    match progress {
        Progress::Lingering if quiet => {}
        Progress::Lingering => {
            output::say("the program has exited; counting its busy children (Ctrl-C stops)")
        }
        Progress::CannotPause => {
            output::say("this run cannot be paused; start it with --paused, or with --delay 0")
        }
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
