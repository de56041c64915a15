//! `dwell record`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use dwell_analysis::summary::Summary;
use dwell_binary::{DebugSearch, Debuginfod};
use dwell_record::{Counter, Options, Progress, SamplerChoice, Subject};
use dwell_render::{numbers, text};

use crate::input::{DEFAULT_FILE, nanoseconds};
use crate::output;

pub(super) const CLEAR_LINE: &str = "\r\x1b[K";

/// Record where a program runs and where it waits
#[derive(clap::Args)]
#[command(
    override_usage = "dwell record [OPTIONS] -- COMMAND...\n       dwell record [OPTIONS] -p PID",
    after_help = "SIGUSR1 resumes sampling and SIGUSR2 pauses it. A launched program finds dwell's pid in DWELL_PID.\n\n\
                  Examples:\n  dwell record -- ./app --input big.json\n  dwell record -p 4121 --duration 10s"
)]
pub struct Args {
    /// The file to write; the one that it replaces is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// Samples a second [default: 997, or the kernel's tick for the timer sampler]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    frequency: Option<u32>,
    /// How to sample running threads
    #[arg(long, default_value = "auto")]
    sampler: Sampler,
    /// Also sample cycles, instructions, cache-misses, branch-misses, page-faults, context-switches or rNNN
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    event: Vec<Counter>,
    /// Start sampling after this time, such as 2 or 500ms
    #[arg(long, value_name = "TIME", value_parser = nanoseconds, conflicts_with = "paused")]
    delay: Option<u64>,
    /// Stop recording after this time; the program runs on
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    duration: Option<u64>,
    /// Start sampling at the first SIGUSR1
    #[arg(long)]
    paused: bool,
    /// Look for debug files in this folder too
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// Attach to this running process, with its threads and children
    #[arg(short, long, conflicts_with = "command")]
    pid: Option<u32>,
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sampler {
    /// The best that works here
    Auto,
    /// perf_event_open, with kernel frames where permitted
    Perf,
    /// CPU timers in the program; needs no privileges
    Timer,
    /// Brief stops; for static programs and attaching where perf is denied
    Ptrace,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    ensure!(
        args.pid.is_some() || !args.command.is_empty(),
        "nothing to record; write `dwell record -- COMMAND` or `dwell record -p PID`"
    );
    if let Some(missing) = args.debug_dir.iter().find(|folder| !folder.is_dir()) {
        anyhow::bail!("--debug-dir {} is not a folder", missing.display());
    }
    args.event.sort_by(|a, b| a.name.cmp(&b.name));
    args.event.dedup();
    let options = Options {
        subject: args.pid.map_or(Subject::Launch(args.command), Subject::Attach),
        output: args.output,
        sampler: match args.sampler {
            Sampler::Auto => SamplerChoice::Auto,
            Sampler::Perf => SamplerChoice::Perf,
            Sampler::Timer => SamplerChoice::Timer,
            Sampler::Ptrace => SamplerChoice::Ptrace,
        },
        frequency: args.frequency,
        counters: args.event,
        delay: args.delay,
        duration: args.duration,
        paused: args.paused,
        debug: DebugSearch { folders: args.debug_dir, ..DebugSearch::default() },
        debuginfod: Debuginfod::from_environment(if args.quiet { |_| {} } else { output::say }),
    };
    let live = args.pid.is_some() && !args.quiet && io::stderr().is_terminal();
    let recording = match dwell_record::record(&options, &mut |progress| show(&progress, live, args.quiet)) {
        Err(error) if let Some(status) = error.shell_status() => {
            output::say(&error.to_string());
            return Ok(status.into());
        }
        outcome => outcome?,
    };
    // The program's status matters more than a standard error that has gone away.
    let mut stderr = anstream::stderr().lock();
    if live {
        _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
    if let Some(summary) = (!args.quiet).then(|| Summary::new(&recording.profile)).flatten() {
        let mut screen = Vec::new();
        text::summary(
            &summary,
            &next_command(&options, &summary),
            output::columns(io::stderr()).unwrap_or(80),
            &mut screen,
        )?;
        _ = stderr.write_all(&screen);
    }
    if let Err(error) = &recording.written {
        output::say(&format!(
            "the recording stopped early, because {} could not be written: {error}",
            options.output.display()
        ));
    }
    let status = recording.exit.map_or(recording.written.is_err().into(), |exit| exit.status());
    // Freeing the profile would only keep the user waiting.
    std::mem::forget(recording);
    Ok(status.into())
}

fn show(progress: &Progress, live: bool, quiet: bool) {
    match *progress {
        Progress::Status { duration, samples, threads, paused } if live => {
            let state = if paused { "paused (SIGUSR1 resumes)" } else { "recording" };
            let (samples, threads) =
                (numbers::counted(samples, "sample"), numbers::counted(threads as u64, "thread"));
            _ = write!(
                io::stderr(),
                "{CLEAR_LINE}{state}: {}, {samples}, {threads}. Ctrl-C stops.",
                numbers::duration(duration)
            );
        }
        Progress::Lingering if !quiet => {
            output::say("the program has exited; recording its busy children (Ctrl-C stops)")
        }
        Progress::Stopped if !quiet => output::say("the recording is over; waiting for the program to exit"),
        _ => {}
    }
}

/// The report that suits this recording.
fn next_command(options: &Options, summary: &Summary) -> String {
    let mut command = "dwell report".to_owned();
    if options.output != Path::new(DEFAULT_FILE) {
        let path = options.output.to_string_lossy();
        command += &format!(" {}", shlex::try_quote(&path).unwrap_or_default());
    }
    match options.counters.first() {
        Some(counter) => command + " --metric " + &counter.name,
        None if summary.idle_threads > 0 && summary.cpu_samples > 0 => command + " --metric cpu",
        None => command,
    }
}
