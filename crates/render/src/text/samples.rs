//! `dwell samples`.

use std::io::{self, Write};

use anstyle::Style;
use dwell_analysis::Measure;
use dwell_analysis::draw::Draw;
use dwell_analysis::source::Sources;
use dwell_profile::{Activity, Frame, Profile, Sample};

use super::table::{Kind, Table};
use super::{BOLD, DIM, SOURCE, SOURCE_FROM_WIDTH, excerpt, heading, place};
use crate::names::keep_start;
use crate::numbers::{count, counted, duration, quantity};

/// The longest cycle of frames that is recognized as a recursion.
const LONGEST_CYCLE: usize = 8;
/// A cycle is folded if that saves this many lines.
const LEAST_SAVING: usize = 3;
/// A stack that is still longer than twice this keeps this many lines at each end.
const END_LINES: usize = 100;

/// Writes each stack, innermost frame first.
pub fn samples(
    measure: &Measure,
    draw: &Draw,
    sources: &Sources,
    width: usize,
    output: &mut impl Write,
) -> io::Result<()> {
    let profile = measure.profile;
    let drawn = format!(" · {} drawn with --seed {}", draw.samples.len(), draw.seed);
    writeln!(output, "{}{DIM}{drawn}{DIM:#}", heading(measure.metric(), measure.total))?;
    for (number, &(sample, value)) in draw.samples.iter().enumerate() {
        let title =
            format!("#{} {}", number + 1, title(profile, sample, quantity(value, &measure.metric().unit)));
        writeln!(output, "\n{BOLD}{}{BOLD:#}", keep_start(&title, width))?;
        write_stack(profile, sample, sources, width, output)?;
    }
    Ok(())
}

fn write_stack(
    profile: &Profile,
    sample: Sample,
    sources: &Sources,
    width: usize,
    output: &mut impl Write,
) -> io::Result<()> {
    let beside = width >= SOURCE_FROM_WIDTH;
    let columns = [Kind::Number, Kind::Function, Kind::Path, Kind::Label];
    let mut table = Table::untitled(&columns[..columns.len() - usize::from(!beside)]);
    for line in lines(profile, sample) {
        let (frame, inlined) = match line {
            Line::Frame(frame, inlined) => (frame, inlined),
            Line::Remark(text) => {
                table.push_note(text, DIM);
                continue;
            }
        };
        let place = match frame.file {
            Some(_) => place(profile, frame.file, frame.line),
            None => profile.module_name(frame.function).to_owned(),
        };
        let source = sources.line(frame.file, frame.line).map(excerpt);
        table.push(vec![
            (if inlined { "inline" } else { "" }.to_owned(), DIM),
            (profile.functions[frame.function].name.clone(), Style::new()),
            (place, DIM),
            (source.clone().unwrap_or_default(), SOURCE),
        ]);
        if let Some(source) = source.filter(|_| !beside) {
            table.push_note(source, SOURCE);
        }
    }
    table.write(width, output)
}

fn title(profile: &Profile, sample: Sample, amount: String) -> String {
    let (thread, state) = (&profile.threads[sample.thread], &profile.states[sample.state]);
    let process = &profile.processes[thread.process];
    let parts = [
        profile.run.timed.then(|| format!("at {}", duration(sample.time))),
        (state.activity != Activity::Unknown).then(|| state.to_string()),
        Some(amount),
        (thread.tid != 0 || !thread.name.is_empty())
            .then(|| format!("thread {} ({})", thread.name, thread.tid)),
        (profile.processes.len() > 1).then(|| format!("process {} ({})", process.name, process.pid)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

enum Line {
    /// A frame, and whether it is inlined into the next.
    Frame(Frame, bool),
    Remark(String),
}

fn lines(profile: &Profile, sample: Sample) -> Vec<Line> {
    let frames: Vec<_> = profile
        .locations_of(sample.stack)
        .flat_map(|location| {
            location.frames.iter().enumerate().rev().map(|(index, &frame)| (frame, index > 0))
        })
        .collect();
    let (mut lines, mut rest) = (Vec::new(), &frames[..]);
    while !rest.is_empty() {
        let repeats = |length| {
            (length, rest.chunks(length).skip(1).take_while(|&next| next == &rest[..length]).count())
        };
        let cycle = (1..=LONGEST_CYCLE).map(repeats).find(|(length, again)| length * again > LEAST_SAVING);
        let (length, again) = cycle.unwrap_or((1, 0));
        lines.extend(rest[..length].iter().map(|&(frame, inlined)| Line::Frame(frame, inlined)));
        if again > 0 {
            lines.push(Line::Remark(format!(
                "↻ {} × {}",
                counted(length as u64, "frame"),
                count(again as u64 + 1)
            )));
        }
        rest = &rest[length * (again + 1)..];
    }
    if lines.len() > 2 * END_LINES + 1 {
        let middle = END_LINES..lines.len() - END_LINES;
        let remark = format!("… {} more in --json", count(middle.len() as u64));
        lines.splice(middle, [Line::Remark(remark)]);
    }
    lines
}
