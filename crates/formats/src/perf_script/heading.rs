//! The line that begins a sample. `perf script -F` can leave out any of its fields.
//!
//! ```text
//! COMM  PID/TID  [CPU]  SECONDS:  PERIOD  EVENT:  REST
//! ```
//!
//! A name can hold spaces, digits and colons, so the line is read outwards from the time.

use crate::frame::digits::{decimal, hex};

/// perf pads a period to this many columns, and an address to [`ADDRESS_COLUMNS`].
const PERIOD_COLUMNS: usize = 10;
const ADDRESS_COLUMNS: usize = 16;
/// The longest name of a thread.
const NAME_BYTES: usize = 15;

#[derive(Debug, Default, PartialEq)]
pub struct Heading<'a> {
    /// What comes before the time: see [`Task`].
    pub task: &'a [u8],
    pub time: Option<u64>,
    pub period: Option<u64>,
    pub event: Option<&'a [u8]>,
    pub rest: &'a [u8],
}

impl<'a> Heading<'a> {
    /// A line that has a time.
    pub fn timed(line: &'a [u8]) -> Option<Self> {
        let ends_word = |&at: &usize| line.get(at + 1).is_none_or(u8::is_ascii_whitespace);
        let mut times = memchr::memchr_iter(b':', line).filter(ends_word).filter_map(|colon| {
            let (before, word) = last_word(&line[..colon]);
            Some((before, nanoseconds(word)?, &line[colon + 1..]))
        });
        // What looks like a time within the longest name may be part of it, if another follows.
        let mut found = times.next()?;
        while line.trim_ascii_start().len() - found.2.len() <= NAME_BYTES
            && let Some(next) = times.next().filter(|(task, ..)| Task::of(task).tid.is_some())
        {
            found = next;
        }
        let (before, time, after) = found;
        let mut heading = Self { time: Some(time), rest: after, task: before, ..Self::default() };
        let (word, rest) = first_word(after);
        if let Some(period) = decimal(word)
            && (after.len() - rest.len() <= ADDRESS_COLUMNS || first_word(rest).0.ends_with(b":"))
        {
            (heading.period, heading.rest) = (Some(period), rest);
        }
        if let ([event @ .., b':'], rest) = first_word(heading.rest) {
            (heading.event, heading.rest) = (Some(event), rest);
        }
        Some(heading)
    }

    /// Any line, as a heading without a time.
    pub fn untimed(line: &'a [u8]) -> Self {
        let (before, event) = match last_word(line) {
            (before, [event @ .., b':']) => (before, Some(event)),
            _ => (line, None),
        };
        let (task, word) = last_word(before);
        let is_wide = before.trim_ascii_end().len() - task.trim_ascii_end().len() >= PERIOD_COLUMNS;
        let period = decimal(word).filter(|_| is_wide);
        Self { period, event, task: if period.is_some() { task } else { before }, ..Self::default() }
    }

    /// Without call chains, the sampled address and its name end the line.
    pub fn frame(&self) -> Option<&'a [u8]> {
        let (mut text, mut found) = (self.rest, None);
        while !text.is_empty() {
            let (word, rest) = first_word(text);
            let stands_out = text.len() == self.rest.len() || text.len() - rest.len() >= ADDRESS_COLUMNS;
            if stands_out && hex(word).is_some() {
                found = Some(text);
            } else if found.is_some() {
                break;
            }
            text = rest;
        }
        found
    }
}

/// The thread that a heading names.
pub struct Task<'a> {
    pub name: &'a [u8],
    /// With only one id, that is the thread's.
    pub pid: Option<u32>,
    pub tid: Option<u32>,
}

impl<'a> Task<'a> {
    pub fn of(mut text: &'a [u8]) -> Self {
        let is_cpu = |word: &[u8]| matches!(word, [b'[', digits @ .., b']'] if id(digits).is_some());
        // `-F +misc` adds a letter for the processor's mode.
        if let (before, b"K" | b"U" | b"H" | b"G" | b"g") = last_word(text)
            && last_word(before).1.last().is_some_and(|&byte| byte == b']' || byte.is_ascii_digit())
        {
            text = before;
        }
        if let Some((before, _)) = Some(last_word(text)).filter(|(_, word)| is_cpu(word)) {
            text = before;
        }
        let (before, word) = last_word(text);
        let (pid, tid) = match memchr::memchr(b'/', word) {
            Some(slash) => id(&word[..slash]).zip(id(&word[slash + 1..])).unzip(),
            None => (None, id(word)),
        };
        Self { name: if tid.is_some() { before } else { text }.trim_ascii(), pid, tid }
    }
}

/// The first word, and all after it.
#[inline]
pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()))
}

/// All before the last word, and that word.
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    text.split_at(text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1))
}

/// A task that has gone is -1.
fn id(word: &[u8]) -> Option<u32> {
    if word == b"-1" { Some(0) } else { decimal(word)?.try_into().ok() }
}

fn nanoseconds(word: &[u8]) -> Option<u64> {
    let point = word.iter().position(|&byte| byte == b'.')?;
    let (seconds, fraction) = (&word[..point], &word[point + 1..]);
    let scale = 10u64.pow(9usize.checked_sub(fraction.len())? as u32);
    decimal(seconds)?.checked_mul(1_000_000_000)?.checked_add(decimal(fraction)? * scale)
}
