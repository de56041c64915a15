//! What `dwell bench` writes to standard error: its progress, and why a command failed.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use dwell_bench::rounds::Plan;
use dwell_bench::{Error, Job, Measurement, Options, Progress};
use dwell_render::{names, text};

use super::INTERRUPTED;
use crate::commands::record::CLEAR_LINE;
use crate::output;

const REDRAW: Duration = Duration::from_millis(100);

/// Measures, with a line of progress on a terminal.
pub fn measure(jobs: &[Job], options: &Options) -> (Result<Measurement, Error>, Result<(), Error>) {
    dwell_bench::catch_interrupt();
    let (live, began) = (io::stderr().is_terminal(), Instant::now());
    let mut drawn: Option<Instant> = None;
    let measurement = dwell_bench::measure(jobs, options, &mut |Progress { job, warming, round }| {
        if live && drawn.is_none_or(|drawn| drawn.elapsed() >= REDRAW) {
            drawn = Some(Instant::now());
            let (stage, extent) = match options.plan {
                _ if warming => ("warm-up", format!(" of {}", options.warmup)),
                Plan { min_rounds, max_rounds, .. } if min_rounds == max_rounds => {
                    ("round", format!(" of {max_rounds}"))
                }
                Plan { budget, .. } => {
                    let [spent, budget] = [began.elapsed(), budget].map(|time| time.as_secs_f64());
                    ("round", format!(", {spent:.1} of {budget:.1} s"))
                }
            };
            let line = format!("{stage} {round}{extent}: {}", job.name);
            let room =
                output::columns(io::stderr()).map_or(text::UNLIMITED, |columns| columns.saturating_sub(1));
            _ = write!(io::stderr(), "{CLEAR_LINE}{}", names::keep_start(&line, room));
        }
    });
    if live {
        _ = write!(io::stderr(), "{CLEAR_LINE}");
    }
    measurement
}

/// Says why there is no result, with what a failing command had to say.
pub fn explain(error: &Error) -> ExitCode {
    output::say(&error.to_string());
    show_output(error);
    if matches!(error, Error::Interrupted) { INTERRUPTED.into() } else { ExitCode::FAILURE }
}

/// Writes to standard error the last words of a command that failed.
pub fn show_output(error: &Error) {
    if let Error::Failed { stderr, .. } = error {
        for line in anstream::adapter::strip_str(stderr).to_string().lines() {
            _ = writeln!(io::stderr(), "  {}", names::printable(&line.replace('\t', "    ")));
        }
    }
}
