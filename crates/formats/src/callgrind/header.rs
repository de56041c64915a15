//! The `key: value` lines that begin each part of a file.

use dwell_profile::{Id, Metric, MetricId, Unit};

use super::words::{number, split, unexpected, words};
use crate::limits::METRICS;
use crate::{Draft, Error, Result};

const KEYS: [&str; 12] = [
    "version",
    "creator",
    "pid",
    "thread",
    "part",
    "cmd",
    "desc",
    "positions",
    "event",
    "events",
    "summary",
    "totals",
];

/// What one of the numbers that begin a cost line stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Address,
    Block,
    Line,
}

/// The most numbers in a position.
pub(super) const PARTS: usize = 3;

/// An `event:` line.
struct Event {
    name: String,
    long_name: String,
    /// The events that it is a sum of, each with its factor.
    terms: Vec<(u64, String)>,
}

/// All that the header lines so far have said.
pub(super) struct Header {
    pub creator: String,
    pub command: Vec<String>,
    pub pid: u32,
    pub thread: u32,
    pub positions: Vec<Part>,
    /// A line was seen that cachegrind does not write.
    pub is_callgrind: bool,
    events: Vec<String>,
    described: Vec<Event>,
}

/// For each number of a cost line, the metrics that it adds to, each with a factor.
pub(super) type Columns = Vec<Vec<(usize, u64)>>;

impl Default for Header {
    fn default() -> Self {
        let (creator, command, pid, thread, is_callgrind, events, described) = Default::default();
        Self { creator, command, pid, thread, positions: vec![Part::Line], is_callgrind, events, described }
    }
}

impl Header {
    pub fn is_known(line: &[u8]) -> bool {
        split(line, b':').is_some_and(|(key, _)| KEYS.iter().any(|known| known.as_bytes() == key))
    }

    /// Cachegrind names its command, and none of what only callgrind knows.
    pub fn is_cachegrind(&self) -> bool {
        !self.is_callgrind && !self.command.is_empty()
    }

    /// Takes in one line. The format lets writers add keys, so an unknown one is passed over.
    pub fn read(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let text = String::from_utf8_lossy(value);
        let id = || u32::try_from(number(value)?).map_err(|_| unexpected("an id of 32 bits", value));
        self.is_callgrind |= matches!(key, b"version" | b"creator" | b"positions");
        match key {
            b"version" if !matches!(value, [b'0' | b'1'] | [b'0' | b'1', b'.', ..]) => {
                return Err(unexpected("version 1 of the format", value));
            }
            b"creator" => self.creator = text.into_owned(),
            b"cmd" => self.command = text.split_whitespace().map(str::to_owned).collect(),
            b"pid" => self.pid = id()?,
            b"thread" => self.thread = id()?,
            b"positions" => self.positions = positions(value)?,
            b"events" => self.events = text.split_whitespace().take(METRICS + 1).map(str::to_owned).collect(),
            b"event" => {
                let event = event(&text)?;
                self.described.retain(|known| known.name != event.name);
                self.described.extend((self.described.len() <= METRICS).then_some(event));
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds this part's events to the profile's metrics.
    pub fn columns(&self, draft: &mut Draft) -> Result<Columns> {
        if self.events.is_empty() {
            return Err(Error::new("costs come before any `events:` line"));
        }
        let mut metric = |name: &str| draft.metric(self.metric(name)).map(MetricId::index);
        let mut columns: Columns =
            self.events.iter().map(|name| Ok(vec![(metric(name)?, 1)])).collect::<Result<_>>()?;
        let column_of = |name: &String| self.events.iter().position(|event| event == name);
        let is_derived = |event: &&Event| !event.terms.is_empty() && column_of(&event.name).is_none();
        for event in self.described.iter().filter(is_derived) {
            let terms = event.terms.iter().map(|(factor, name)| Some((column_of(name)?, *factor)));
            // A sum of events that this run did not collect has no value.
            let Some(terms) = terms.collect::<Option<Vec<_>>>() else { continue };
            let sum = metric(&event.name)?;
            terms.into_iter().for_each(|(column, factor)| columns[column].push((sum, factor)));
        }
        Ok(columns)
    }

    /// A long name can end in the unit, as in `sysTime (elapsed ns)`. dwell's own hold the metric's name.
    fn metric(&self, name: &str) -> Metric {
        let long_name = self.described.iter().find(|event| event.name == name).map(|event| &event.long_name);
        let parts = long_name.and_then(|text| text.strip_suffix(')')?.rsplit_once(" ("));
        let Some((original, unit)) = parts else { return Metric::exact(name, Unit::Count) };
        let is_ours = self.creator.starts_with(super::writer::CREATOR);
        let unit = match unit.rsplit(' ').next() {
            Some("ns") => Unit::Nanoseconds,
            Some("bytes") => Unit::Bytes,
            _ if is_ours && unit != Unit::Count.name() => Unit::Other(unit.to_owned()),
            _ => Unit::Count,
        };
        Metric::exact(if is_ours { original } else { name }, unit)
    }
}

fn positions(value: &[u8]) -> Result<Vec<Part>> {
    let part = |word: &[u8]| match word {
        b"instr" | b"addr" => Some(Part::Address),
        b"bb" => Some(Part::Block),
        b"line" => Some(Part::Line),
        _ => None,
    };
    let parts = words(value).map(part).collect::<Option<Vec<_>>>();
    let parts = parts.filter(|parts| (1..=PARTS).contains(&parts.len()));
    parts.ok_or_else(|| unexpected("some of `instr`, `bb` and `line`", value))
}

/// Reads `Name`, which `= 2 * A + B` and then `: A long name` may follow.
fn event(text: &str) -> Result<Event> {
    let (definition, long_name) = text.split_once(':').unwrap_or((text, ""));
    let (name, sum) = definition.split_once('=').unwrap_or((definition, ""));
    let term = |term: &str| {
        let name = term.trim_start_matches(|next: char| next.is_ascii_digit());
        let digits = &term[..term.len() - name.len()];
        let factor = if digits.is_empty() { 1 } else { number(digits.as_bytes())? };
        Ok((factor, name.trim_start_matches([' ', '\t', '*']).to_owned()))
    };
    let terms = sum.split('+').map(str::trim).filter(|term| !term.is_empty()).take(METRICS).map(term);
    Ok(Event {
        name: name.trim().to_owned(),
        long_name: long_name.trim().to_owned(),
        terms: terms.collect::<Result<_>>()?,
    })
}
