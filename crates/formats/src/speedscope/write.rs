//! Writes one metric for speedscope, as a sampled profile for each thread.

use std::io::{self, Write};

use dwell_profile::{Id, MetricId, Profile, Unit};
use serde::Serialize;
use serde_json::json;

use crate::frame::timeline::{Timeline, timelines};
use crate::frame::weights::Unscaled;

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

/// Writes one metric. The thread that has most of it comes first, and is the one that speedscope opens.
pub fn write(profile: &Profile, metric: MetricId, output: &mut dyn Write) -> io::Result<()> {
    let title =
        [&profile.run.command.join(" "), &profile.metrics[metric].name].map(String::as_str).join(" - ");
    let title = json!(title.trim_start_matches(" - "));
    write!(output, r#"{{"$schema":"{SCHEMA}","exporter":"dwell","name":{title},"shared":{{"frames":"#)?;
    let frames = profile.functions.iter().map(|function| Frame {
        name: &function.name,
        file: function.file.map(|file| profile.files[file].path.as_str()),
        line: Some(function.line).filter(|&line| line > 0),
    });
    serde_json::to_writer(&mut *output, &frames.collect::<Vec<_>>())?;
    write!(output, r#"}},"activeProfileIndex":0,"profiles":["#)?;
    for (index, timeline) in timelines(profile, metric).iter().enumerate() {
        write!(output, "{}", if index > 0 { ",\n" } else { "\n" })?;
        write_thread(profile, metric, timeline, output)?;
    }
    writeln!(output, "]}}")
}

/// Streams the stacks, which take far more room here than in the profile.
fn write_thread(
    profile: &Profile,
    metric: MetricId,
    timeline: &Timeline,
    output: &mut dyn Write,
) -> io::Result<()> {
    let (thread, unit) = (&profile.threads[timeline.thread], &profile.metrics[metric].unit);
    let name = match thread.tid {
        0 if thread.name.is_empty() => profile.metrics[metric].name.clone(),
        0 => thread.name.clone(),
        tid => format!("{} ({tid})", thread.name),
    };
    let spelled = match unit {
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
        Unit::Count | Unit::Other(_) => "none",
    };
    let (name, end) = (json!(name), Unscaled(timeline.total, unit));
    write!(output, r#"{{"type":"sampled","name":{name},"unit":"{spelled}","startValue":0,"endValue":{end}"#)?;
    write!(output, r#","samples":["#)?;
    let (mut frames, mut text) = (Vec::new(), Vec::new());
    for (position, &index) in timeline.samples.iter().enumerate() {
        frames.clear();
        frames
            .extend(profile.frames_of(profile.samples.get(index).stack).map(|frame| frame.function.index()));
        frames.reverse();
        text.clear();
        text.extend((position > 0).then_some(b','));
        serde_json::to_writer(&mut text, &frames)?;
        output.write_all(&text)?;
    }
    write!(output, r#"],"weights":["#)?;
    for (position, &index) in timeline.samples.iter().enumerate() {
        let separator = if position > 0 { "," } else { "" };
        write!(output, "{separator}{}", Unscaled(profile.samples.values(metric)[index], unit))?;
    }
    write!(output, "]}}")
}
