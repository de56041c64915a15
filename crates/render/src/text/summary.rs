//! The screen that follows a recording.

use std::io::{self, Write};

use dwell_analysis::names::without_parameters;
use dwell_analysis::summary::{Summary, Wait};
use dwell_profile::{Exit, Metric};
use unicode_width::UnicodeWidthStr;

use super::{BOLD, DIM, gap_lines, heat};
use crate::names::{keep_start, printable, shorten};
use crate::numbers::{compact, count, counted, duration, percent};

/// The summary and the next prompt fit the 24 lines of a small terminal.
const SCREEN_LINES: usize = 23;
const CALLED_BY: &str = " ← ";
/// A caller is left out rather than squeezed into fewer columns than this.
const NARROWEST_NAME: usize = 14;
/// Waiting for a CPU is mentioned from this part of the CPU time.
const NOTABLE_RUNNABLE: f64 = 0.1;

/// Writes the summary, and ends with the commands to try `next`.
pub fn summary(summary: &Summary, next: &str, width: usize, output: &mut impl Write) -> io::Result<()> {
    let mut lines = heading(summary, width);
    let is_counted = !summary.counts.is_empty();
    if summary.cpu_samples > 0 || is_counted {
        let legend = if is_counted { "share of instructions, calls" } else { "share of CPU time" };
        lines.extend([String::new(), format!("{BOLD}Hottest paths{BOLD:#} {DIM}({legend}){DIM:#}")]);
        for hot in &summary.hot {
            let (style, share) = (heat(hot.share.share), percent(hot.share.share));
            let margin = match is_counted {
                true => format!("{:>5}", hot.calls.map(|calls| compact(calls) + "×").unwrap_or_default()),
                false => format!("±{:.1}", (hot.share.high - hot.share.low) * 50.0),
            };
            let path = path(&hot.path, width.saturating_sub(15));
            lines.push(format!("{style}{share:>7}{style:#} {DIM}{margin:<5}{DIM:#}  {path}"));
        }
    }
    if !summary.waits.is_empty() {
        let idle = match summary.idle_threads {
            0 => String::new(),
            idle => format!("; {} only waited", counted(idle as u64, "thread")),
        };
        lines.extend([
            String::new(),
            format!("{BOLD}Longest waits{BOLD:#} {DIM}(time of one thread{idle}){DIM:#}"),
        ]);
        lines.extend(summary.waits.iter().map(|wait| wait_line(wait, width)));
    }
    lines.push(String::new());
    for gap in summary.gaps.iter().map(|gap| gap_lines(gap, width)) {
        if lines.len() + gap.len() < SCREEN_LINES {
            lines.extend(gap);
        }
    }
    lines.push(format!("{BOLD}Next:{BOLD:#} {}", printable(next)));
    lines.iter().try_for_each(|line| writeln!(output, "{line}"))
}

fn heading(summary: &Summary, width: usize) -> Vec<String> {
    let run = &summary.run;
    let ending = match run.exit {
        Some(Exit::Code(0)) => String::new(),
        Some(Exit::Code(code)) => format!(" (exit status {code})"),
        Some(Exit::Signal(signal)) => format!(" (ended by signal {signal})"),
        None => " (still running)".to_owned(),
    };
    let command = keep_start(
        &run.command.join(" ").replace(['\n', '\t'], " "),
        width.saturating_sub(ending.len() + "dwell: ".len()),
    );
    let mut tasks = counted(summary.threads as u64, "thread");
    if summary.processes > 1 {
        tasks += &format!(" in {}", counted(summary.processes as u64, "process"));
    }
    let (totals, source) = if summary.counts.is_empty() { times(summary) } else { counts(summary, width) };
    let mut lines = vec![format!("{BOLD}dwell:{BOLD:#} {command}{ending}")];
    lines.extend(totals.iter().map(|line| format!("{BOLD}{line}{BOLD:#}")));
    lines.push(format!("{DIM}{}{DIM:#}", keep_start(&format!("{tasks}; {source}"), width)));
    lines
}

/// The lines with a recording's totals, and how they were found.
fn times(summary: &Summary) -> (Vec<String>, String) {
    let run = &summary.run;
    let mut times = format!("{} wall, {} CPU", duration(run.duration), duration(summary.cpu));
    if summary.runnable as f64 > NOTABLE_RUNNABLE * summary.cpu.max(run.duration) as f64 {
        times += &format!(", {} waiting for a CPU", duration(summary.runnable));
    }
    let samples = counted(summary.cpu_samples, "CPU sample");
    (vec![times], format!("{samples} from the {} sampler at {} Hz", run.sampler, count(run.frequency.into())))
}

/// The same for a counted run.
fn counts(summary: &Summary, width: usize) -> (Vec<String>, String) {
    let spell = |(metric, total): &(Metric, u64)| format!("{} {}", count(*total), printable(&metric.name));
    let lines = super::flow(summary.counts.iter().map(spell), 0, width);
    (lines, format!("counted exactly, in {}", duration(summary.run.duration)))
}

fn wait_line(wait: &Wait, width: usize) -> String {
    let threads = if wait.threads > 1 { format!("×{}", wait.threads) } else { String::new() };
    let call = wait.call.as_ref().map_or_else(String::new, |call| format!("{} in ", printable(call)));
    let path = path(&wait.path, width.saturating_sub(15 + call.width()));
    format!("{:>7} {DIM}{threads:<5}{DIM:#}  {call}{path}", duration(wait.longest))
}

/// A function and as many of its callers as fit.
fn path(names: &[String], width: usize) -> String {
    let Some((leaf, callers)) = names.split_first() else { return String::new() };
    let leaf = shorten(without_parameters(leaf), if callers.is_empty() { width } else { width * 2 / 3 });
    let mut room = width.saturating_sub(leaf.width());
    let mut tail = String::new();
    for caller in callers.iter().map(|name| without_parameters(name)) {
        room = room.saturating_sub(CALLED_BY.width());
        if room < caller.width().min(NARROWEST_NAME) {
            break;
        }
        let caller = shorten(caller, room.min(width / 2));
        room = room.saturating_sub(caller.width());
        tail += &format!("{CALLED_BY}{caller}");
    }
    format!("{leaf}{DIM}{tail}{DIM:#}")
}
