//! `dwell record`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use dwell_analysis::summary::Summary;
use dwell_fleet::{Access, Live, Naming, Server};
use dwell_profile::Profile;
use dwell_record::{Counter, Listener, Options, Progress, SamplerChoice, Subject};
use dwell_render::{numbers, text};

use crate::input::nanoseconds;
use crate::output;
use crate::recording::{self, Common, Timing};

pub(super) const CLEAR_LINE: &str = "\r\x1b[K";

/// Record where a program runs and where it waits
#[derive(clap::Args)]
#[command(
    override_usage = "dwell record [OPTIONS] -- COMMAND...\n       dwell record [OPTIONS] -p PID",
    after_help = "SIGUSR1 resumes sampling and SIGUSR2 pauses it. A launched program finds dwell's pid in DWELL_PID.\n\n\
                  Examples:\n  dwell record -- ./app --input big.json\n  dwell record -p 4121 --duration 10s\n  \
                  dwell record -p 4121 --label env=prod --push http://localhost:4040"
)]
pub struct Args {
    /// Samples a second [default: 997, or the kernel's tick for the timer sampler]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    frequency: Option<u32>,
    /// How to sample running threads
    #[arg(long, default_value = "auto")]
    sampler: Sampler,
    /// Also sample cycles, instructions, cache-misses, branch-misses, page-faults, context-switches or rNNN
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    event: Vec<Counter>,
    #[command(flatten)]
    timing: Timing,
    /// Attach to this running process, with its threads and children
    #[arg(short, long, conflicts_with = "command")]
    pid: Option<u32>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    push: Push,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pyroscope")]
struct Push {
    /// Also send the profile to this server while recording; `dwell push --help` says how to log in
    #[arg(long = "push", value_name = "URL")]
    url: Option<String>,
    /// How often to send
    #[arg(long = "push-every", value_name = "TIME", value_parser = nanoseconds, default_value = "5s", requires = "url")]
    every: u64,
    /// The service to file it under [default: the program's name]
    #[arg(long, value_name = "NAME", requires = "url")]
    service: Option<String>,
}

/// The sending of one recording, shared with the thread that writes the file.
struct Pusher(Arc<Mutex<Live>>);

impl Pusher {
    fn new(Push { url, every, service }: Push, labels: &[(String, String)]) -> Result<Option<Self>> {
        let Some(url) = url else { return Ok(None) };
        let server = Server::new(&url, Access::from_environment())?;
        // SAFETY: no other thread exists yet. A launched program must not inherit the token.
        unsafe { std::env::remove_var(dwell_fleet::TOKEN_VARIABLE) };
        let naming = Naming { service, labels: labels.to_vec() };
        Ok(Some(Self(Arc::new(Mutex::new(Live::new(
            server,
            naming,
            Duration::from_nanos(every),
            output::say,
        )?)))))
    }

    fn listener(&self) -> Listener {
        let live = self.0.clone();
        Arc::new(move |profile, samples| {
            live.lock().unwrap_or_else(PoisonError::into_inner).add(profile, samples)
        })
    }

    /// Sends the rest, and returns whether everything has arrived.
    fn finish(self, profile: &Profile, quiet: bool) -> bool {
        let delivery = self.0.lock().unwrap_or_else(PoisonError::into_inner).finish(profile);
        let requests = numbers::counted((delivery.sent + delivery.lost) as u64, "request");
        if delivery.lost > 0 {
            let cause = delivery.cause.unwrap_or_else(|| "the server was too slow".to_owned());
            output::say(&format!("{} of {requests} did not arrive: {cause}", delivery.lost));
        } else if !quiet {
            output::say(&format!("pushed the recording in {requests}"));
        }
        delivery.lost == 0
    }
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
        args.pid.is_some() || !args.common.command.is_empty(),
        "nothing to record; write `dwell record -- COMMAND` or `dwell record -p PID`"
    );
    let (common, quiet) = (&args.common, args.common.quiet);
    args.event.sort_by(|a, b| a.name.cmp(&b.name));
    args.event.dedup();
    let pusher = Pusher::new(args.push, &common.label)?;
    let options = Options {
        subject: args.pid.map_or(Subject::Launch(common.command.clone()), Subject::Attach),
        setup: common.setup(),
        sampler: match args.sampler {
            Sampler::Auto => SamplerChoice::Auto,
            Sampler::Perf => SamplerChoice::Perf,
            Sampler::Timer => SamplerChoice::Timer,
            Sampler::Ptrace => SamplerChoice::Ptrace,
        },
        frequency: args.frequency,
        counters: args.event,
        window: args.timing.window(),
        listener: pusher.as_ref().map(Pusher::listener),
    };
    let live = args.pid.is_some() && !quiet && io::stderr().is_terminal();
    let recording = match dwell_record::record(&options, &mut |progress| show(&progress, live, common)) {
        Err(error) => return recording::refuse(error),
        Ok(recording) => recording,
    };
    if live {
        _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
    if let Some(summary) = (!quiet).then(|| Summary::new(&recording.profile)).flatten() {
        let next = next_command(common, &options.counters, &summary);
        recording::print_summary(|width, screen| text::summary(&summary, &next, width, screen))?;
    }
    let stopped = |error| std::io::Error::other(format!("{error}; the recording stopped early"));
    common.check_written(&recording.written.as_ref().copied().map_err(stopped));
    let pushed = pusher.is_none_or(|pusher| pusher.finish(&recording.profile, quiet));
    let status = recording.exit.map_or((recording.written.is_err() || !pushed).into(), |exit| exit.status());
    // Freeing the profile would only keep the user waiting.
    std::mem::forget(recording);
    Ok(status.into())
}

fn show(progress: &Progress, live: bool, common: &Common) {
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
        _ => common.show(progress),
    }
}

/// The report that suits this recording.
fn next_command(common: &Common, counters: &[Counter], summary: &Summary) -> String {
    let command = common.reader("report");
    match counters.first() {
        Some(counter) => command + " --metric " + &counter.name,
        None if summary.idle_threads > 0 && summary.cpu_samples > 0 => command + " --metric cpu",
        None => command,
    }
}
