//! The text that the JVM's hprof agent wrote, up to Java 8: numbered traces, and tables that refer to them.

use dwell_profile::{Function, LocationId, Metric, Module, Profile, Sample, StackId, ThreadId, Unit};
use rustc_hash::FxHashMap;

use crate::{Draft, Error, Input, Line, Lines, Result, Symbols};

const MAGIC: &[u8] = b"JAVA PROFILE 1.0";
const BELOW_CUTOFF: &str = "[below cutoff]";
/// A table gives shares to two decimal places of a percent.
const WHOLE_SHARE: u64 = 10_000;
const NANOSECONDS_A_MILLISECOND: u64 = 1_000_000;

/// Whether a file that begins with these bytes is hprof's.
pub fn recognise(head: &[u8]) -> bool {
    head.trim_ascii_start().starts_with(MAGIC)
}

/// Reads the tables of CPU samples, CPU time, monitor time and allocation sites.
pub fn read(input: &mut Input, _: &mut dyn Symbols) -> Result<Profile> {
    if input.head().get(MAGIC.len() + ".1".len()) == Some(&0) {
        return Err(Error::new("it is a binary heap dump; dwell reads hprof's text, which format=a writes"));
    }
    let (mut reader, mut lines) = (Reader::default(), input.lines());
    while let Some(line) = lines.next_filled()? {
        let place = line.place();
        let table = reader.take(&line.text()).map_err(|error| error.at(place))?;
        table.map_or(Ok(()), |table| reader.table(table, &mut lines))?;
    }
    reader.finish().map_err(|error| error.at(crate::Place::Line(lines.number())))
}

#[derive(Clone, Copy)]
enum Table {
    Samples { total: u64 },
    CpuTime { milliseconds: u64 },
    MonitorTime { milliseconds: u64 },
    Sites,
}

#[derive(Default)]
struct Reader {
    draft: Draft,
    traces: FxHashMap<u64, (StackId, ThreadId)>,
    /// The trace being read: its number, its thread, and its frames from the innermost.
    open: Option<(u64, ThreadId, Vec<LocationId>)>,
    deepest: usize,
    /// Each table of sites repeats those before it, whereas the other tables start afresh.
    sites: Vec<(Sample, [u64; 4])>,
}

impl Reader {
    /// Takes a line outside the tables. Returns the table that it begins.
    fn take(&mut self, line: &str) -> Result<Option<Table>> {
        if let Some((_, _, frames)) = self.open.as_mut().filter(|_| line.starts_with(['\t', ' '])) {
            frames.extend(frame(line.trim(), &mut self.draft)?);
            return Ok(None);
        }
        if let Some((number, thread, frames)) = self.open.take() {
            self.deepest = self.deepest.max(frames.len());
            self.traces.insert(number, (self.draft.stack_of(frames.into_iter().rev()), thread));
        }
        if let Some(number) = number_after(line, "TRACE ").filter(|_| line.starts_with("TRACE ")) {
            let thread = self.draft.thread(0, number_after(line, "thread=").unwrap_or(0) as u32, "");
            self.open = Some((number, thread, Vec::new()));
        } else if let Some(id) = number_after(line, "id = ").filter(|_| line.starts_with("THREAD START")) {
            let name = line.split_once("name=\"").and_then(|(_, rest)| rest.rsplit_once("\", group="));
            self.draft.thread(0, id as u32, name.map_or("", |(name, _)| name));
        }
        let total = || number_after(line, "total = ").ok_or_else(|| Error::new("the table has no total"));
        Ok(match line.split_once(" BEGIN (").map(|(name, _)| name) {
            Some("CPU SAMPLES") => Some(Table::Samples { total: total()? }),
            Some("CPU TIME (ms)") => Some(Table::CpuTime { milliseconds: total()? }),
            Some("MONITOR TIME") => Some(Table::MonitorTime { milliseconds: total()? }),
            Some("SITES") => Some(Table::Sites),
            _ => None,
        })
    }

    fn table(&mut self, table: Table, lines: &mut Lines) -> Result<()> {
        if let Table::Sites = table {
            self.sites.clear();
        }
        let mut listed = 0u64;
        while let Some(line) = lines.next_filled()? {
            let text = line.text();
            let words: Vec<_> = text.split_whitespace().collect();
            let placed = |error: Error| error.at(line.place());
            match words[..] {
                [.., "END"] => return self.add_rest(table, listed).map_err(placed),
                ["rank" | "percent", ..] => {}
                _ => listed = listed.saturating_add(self.row(table, &words, &line).map_err(placed)?),
            }
        }
        Err(Error::at_line(lines.number(), "the file is cut short inside a table"))
    }

    /// Returns the row's part of the table's total.
    fn row(&mut self, table: Table, words: &[&str], line: &Line) -> Result<u64> {
        let malformed = || line.error("the row lacks a number that its table's heading names");
        let number =
            |column: usize| words.get(column).and_then(|word| word.parse().ok()).ok_or_else(malformed);
        let trace = number(if let Table::Sites = table { 7 } else { 4 })?;
        let known = self.traces.get(&trace).ok_or_else(|| line.error(format!("there is no trace {trace}")));
        let (&(stack, thread), count) = (known?, number(3)?);
        let sample = self.draft.thread_sample(stack, thread);
        let (name, milliseconds, counted) = match table {
            Table::Samples { .. } => return self.add_samples(sample, count).map(|()| count),
            Table::Sites => {
                self.sites.push((sample, [count, number(4)?, number(5)?, number(6)?]));
                return Ok(0);
            }
            Table::CpuTime { milliseconds } => (Metric::CPU, milliseconds, Metric::CALLS),
            Table::MonitorTime { milliseconds } => ("lock-wait", milliseconds, "contentions"),
        };
        let share = share(words[1]).ok_or_else(malformed)?;
        let time = self.add_time(sample, name, milliseconds, share)?;
        if name == Metric::CPU {
            self.add(sample, Metric::exact("listed-share", Unit::Other("0.01%".to_owned())), share)?;
        }
        self.add(sample, Metric::exact(counted, Unit::Count), count).map(|()| time)
    }

    /// Rows under the agent's cutoff are left out of a table, but not of its total.
    fn add_rest(&mut self, table: Table, listed: u64) -> Result<()> {
        let location = self.draft.named(BELOW_CUTOFF.as_bytes());
        let stack = self.draft.stack(None, location);
        let sample = self.draft.plain_sample(stack, 1);
        let (name, milliseconds) = match table {
            Table::Samples { total } => return self.add_samples(sample, total.saturating_sub(listed)),
            Table::CpuTime { milliseconds } => (Metric::CPU, milliseconds),
            Table::MonitorTime { milliseconds } => ("lock-wait", milliseconds),
            Table::Sites => return Ok(()),
        };
        self.add_time(sample, name, milliseconds, WHOLE_SHARE.saturating_sub(listed)).map(drop)
    }

    fn add_samples(&mut self, sample: Sample, count: u64) -> Result<()> {
        let observations = count.try_into().unwrap_or(u32::MAX);
        self.add(Sample { observations, ..sample }, Metric::sampled("samples", Unit::Count), count)
    }

    /// Returns `share`.
    fn add_time(&mut self, sample: Sample, name: &str, milliseconds: u64, share: u64) -> Result<u64> {
        let time = milliseconds.checked_mul(share * (NANOSECONDS_A_MILLISECOND / WHOLE_SHARE));
        let time = time.ok_or_else(|| Error::new("the table's total is too large"))?;
        self.add(sample, Metric::exact(name, Unit::Nanoseconds), time).map(|()| share)
    }

    fn add(&mut self, sample: Sample, metric: Metric, value: u64) -> Result<()> {
        let metric = self.draft.metric(metric)?;
        if value > 0 { self.draft.push_one(sample, metric, value) } else { Ok(()) }
    }

    fn finish(mut self) -> Result<Profile> {
        let columns = [
            ("live-bytes", Unit::Bytes),
            ("live-count", Unit::Count),
            ("alloc-bytes", Unit::Bytes),
            ("alloc-count", Unit::Count),
        ];
        for (sample, values) in std::mem::take(&mut self.sites) {
            for ((name, unit), value) in columns.iter().zip(values) {
                self.add(sample, Metric::exact(name, unit.clone()), value)?;
            }
        }
        if self.draft.profile.metrics.is_empty() {
            return Err(Error::new("the file ends without a table of samples, times or sites"));
        }
        let depth = self.deepest;
        self.draft.note(format!(
            "hprof kept the innermost {depth} frames of a stack at most; see its depth= option."
        ));
        Ok(self.draft.finish())
    }
}

fn number_after(line: &str, key: &str) -> Option<u64> {
    line.split_once(key)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// `45.49%`, or `45,49%` from a JVM in another locale.
fn share(word: &str) -> Option<u64> {
    let percent: f64 = word.strip_suffix('%')?.replace(',', ".").parse().ok()?;
    (0.0..=100.0).contains(&percent).then(|| (percent / 100.0 * WHOLE_SHARE as f64).round() as u64)
}

/// `class.method(File.java:12)`, where the file and the line may be unknown.
fn frame(text: &str, draft: &mut Draft) -> Result<Option<LocationId>> {
    if text == "<empty>" {
        return Ok(None);
    }
    let parts = text.strip_suffix(')').and_then(|text| text.split_once('('));
    let (name, place) =
        parts.ok_or_else(|| Error::new("a frame such as `a.B.c(B.java:1)` must stand here"))?;
    let (source, line) = place.rsplit_once(':').unwrap_or((place, ""));
    let file = draft.file_at(&source_path(name, source));
    let function = Function { name: name.to_owned(), module: draft.module_at(Module::JAVA), file, line: 0 };
    draft.source_location(function, file, line.parse().unwrap_or(0)).map(Some)
}

/// The file under its package's folders, so that two `Util.java` stay apart.
fn source_path(method: &str, source: &str) -> String {
    match method.rsplitn(3, '.').nth(2) {
        _ if source.contains("Unknown") => String::new(),
        Some(package) => format!("{}/{source}", package.replace('.', "/")),
        None => source.to_owned(),
    }
}
