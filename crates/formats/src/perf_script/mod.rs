//! The text that `perf script` prints: for each sample a heading, and its call chain on indented lines.
//!
//! A sample ends where the next begins, so blank lines mean nothing. Only in text without headings, as from
//! `-F ip,sym`, are they what separates samples.

mod events;
mod frames;
mod heading;

pub use events::{EventId, EventSample, EventSamples};

use dwell_profile::{Profile, ThreadId};

use self::frames::{Entry, Frames};
use self::heading::{Heading, Task, first_word};
use crate::frame::digits::{decimal, hex};
use crate::limits::DEPTH;
use crate::{Draft, Error, Input, Line, Place, Result, Symbols};

/// The metric of periods, where `-F` leaves out their event.
const UNNAMED_EVENT: &str = "period";
/// What `--show-mmap-events` and its like print in place of an event.
const SIDE_RECORD: &[u8] = b"PERF_RECORD_";

/// Whether a file that begins with these bytes is perf script text.
pub fn recognise(head: &[u8]) -> bool {
    let is_frame = |line: &[u8]| {
        let (address, rest) = first_word(line);
        line.starts_with(b"\t") && hex(address).is_some() && line.len() - rest.len() > 16
    };
    let mut lines = Line::all_in(head).map(|line| line.bytes).filter(|line| !is_comment(line));
    match lines.next() {
        Some(first) => {
            Heading::timed(first).is_some() || is_frame(first) || lines.next().is_some_and(is_frame)
        }
        // The header of a large machine can be longer than what is seen here.
        None => head.starts_with(b"# ========"),
    }
}

fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ' | b'\t', ..])
}

/// Reads perf script text.
pub fn read(input: &mut Input, _: &mut dyn Symbols) -> Result<Profile> {
    let (mut reader, mut lines) = (Reader::default(), input.lines());
    while let Some(line) = lines.next_line()? {
        reader.add_line(line)?;
    }
    if reader.ends_in_frame() {
        return Err(Error::at_line(lines.number(), "the file is cut short in the middle of a frame"));
    }
    reader.end_sample()?;
    let Reader { mut draft, samples, .. } = reader;
    samples.finish(&mut draft, |stack| stack)?;
    Ok(draft.finish())
}

/// A sample whose frames are being read.
struct Open {
    line: u64,
    event: EventId,
    thread: ThreadId,
    time: Option<u64>,
    period: Option<u64>,
}

/// What the first sample's heading had. All must be alike, which is how damage is noticed.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    Timed,
    Untimed,
    Headless,
}

#[derive(Default)]
struct Reader {
    draft: Draft,
    samples: EventSamples,
    frames: Frames,
    style: Option<Style>,
    open: Option<Open>,
    chain: Vec<Entry>,
    /// The frame at the end of the heading, which counts if no chain follows.
    own_frame: Option<Entry>,
    /// Whether the last line was a frame without a library, and whether any has had one.
    last_is_unclosed: bool,
    any_closed: bool,
    last_event: Last<EventId>,
    last_thread: Last<ThreadId>,
}

impl Reader {
    #[inline]
    fn add_line(&mut self, line: Line) -> Result<()> {
        self.last_is_unclosed = false;
        match line.bytes {
            [b'\t', ..] => self.add_indented(line),
            [] if self.style == Some(Style::Headless) => self.end_sample(),
            [] => Ok(()),
            _ => self.add_other(line),
        }
    }

    #[inline]
    fn add_indented(&mut self, line: Line) -> Result<()> {
        let Some(entry) = self.frames.entry(line.bytes, &mut self.draft) else {
            // Some records, and the fields of some tracepoints, go on over several lines.
            let is_between = self.chain.is_empty() && self.style.is_some();
            return if is_between { Ok(()) } else { Err(line.error("a frame must begin with its address")) };
        };
        if self.open.is_none() && *self.style.get_or_insert(Style::Headless) == Style::Headless {
            self.begin_sample(&Heading::default(), line)?;
        }
        if self.chain.len() == DEPTH {
            return Err(Error::too_deep().at(line.place()));
        }
        self.chain.push(entry);
        self.last_is_unclosed = !entry.is_closed;
        self.any_closed |= entry.is_closed;
        Ok(())
    }

    fn add_other(&mut self, line: Line) -> Result<()> {
        if is_comment(line.bytes) || line.bytes.starts_with(SIDE_RECORD) {
            if let Some(host) = line.text().strip_prefix("# hostname : ") {
                self.draft.profile.run.host = host.to_owned();
            }
            return Ok(());
        }
        if let Some(heading) = Heading::timed(line.bytes) {
            self.style.get_or_insert(Style::Timed);
            return self.begin_sample(&heading, line);
        }
        if line.bytes.starts_with(b" ") && self.open.is_some() {
            // An editor may have turned a frame's tab into spaces.
            if hex(first_word(line.bytes).0).is_some() {
                return self.add_indented(line);
            }
            let last = self.chain.last_mut().or(self.own_frame.as_mut());
            last.into_iter().for_each(|entry| entry.add_source(line.bytes, &mut self.draft));
            return Ok(());
        }
        if *self.style.get_or_insert(Style::Untimed) != Style::Untimed {
            return Err(line.error("this is neither a frame nor a sample's heading; is the file cut short?"));
        }
        self.begin_sample(&Heading::untimed(line.bytes), line)
    }

    fn begin_sample(&mut self, heading: &Heading, line: Line) -> Result<()> {
        self.end_sample()?;
        if heading.event.unwrap_or_else(|| heading.rest.trim_ascii_start()).starts_with(SIDE_RECORD) {
            if let (b"lost", count) = first_word(first_word(heading.rest).1) {
                let lost = &mut self.draft.profile.run.lost;
                *lost = lost.saturating_add(decimal(count.trim_ascii()).unwrap_or(0));
            }
            return Ok(());
        }
        let thread = self.last_thread.get(heading.task, |text| thread(&Task::of(text), &mut self.draft));
        self.own_frame = heading.frame().and_then(|text| self.frames.entry(text, &mut self.draft));
        let unnamed = if heading.period.is_some() { UNNAMED_EVENT } else { EventSamples::COUNT };
        let name = heading.event.unwrap_or(unnamed.as_bytes());
        let event = self.last_event.get(name, |name| self.samples.event(&String::from_utf8_lossy(name)));
        self.open =
            Some(Open { line: line.number, event, thread, time: heading.time, period: heading.period });
        Ok(())
    }

    fn end_sample(&mut self) -> Result<()> {
        let outcome = self.open.take().map_or(Ok(()), |Open { line, event, thread, time, period }| {
            let chain = if self.chain.is_empty() { self.own_frame.as_slice() } else { &self.chain };
            let stack = self.frames.stack(chain, &mut self.draft);
            let added = self.samples.add(EventSample { event, stack, thread, time, period });
            added.map_err(|error| error.at(Place::Line(line)))
        });
        self.chain.clear();
        outcome
    }

    fn ends_in_frame(&self) -> bool {
        self.last_is_unclosed && self.any_closed
    }
}

fn thread(task: &Task, draft: &mut Draft) -> ThreadId {
    let name = String::from_utf8_lossy(task.name);
    if let Some(pid) = task.pid.filter(|_| task.pid == task.tid) {
        draft.process(pid, &name);
    }
    draft.thread(task.pid.unwrap_or(0), task.tid.unwrap_or(0), &name)
}

/// What a field meant in the sample before, which it mostly repeats.
struct Last<T>(Vec<u8>, Option<T>);

impl<T> Default for Last<T> {
    fn default() -> Self {
        Self(Vec::new(), None)
    }
}

impl<T: Copy> Last<T> {
    #[inline]
    fn get(&mut self, text: &[u8], interpret: impl FnOnce(&[u8]) -> T) -> T {
        self.1.filter(|_| self.0 == text).unwrap_or_else(|| {
            text.clone_into(&mut self.0);
            *self.1.insert(interpret(text))
        })
    }
}
