//! Reads what GNU and BSD gprof print: a flat profile, a call graph, or both in either order.

use dwell_profile::{Arc, Metric, Profile, Total, Unit};
use rustc_hash::FxHashMap;

use crate::frame::weights::Decimal;
use crate::{Draft, Error, Input, Line, Result, Symbols};

/// The time between samples where the text does not say, in nanoseconds.
const USUAL_PERIOD: u64 = 10_000_000;

/// Whether a file that begins with these bytes is gprof's text.
pub fn recognise(head: &[u8]) -> bool {
    Line::all_in(head).any(|line| heading(&line.text()).is_some())
}

/// Reads gprof's text.
pub fn read(input: &mut Input, _: &mut dyn Symbols) -> Result<Profile> {
    let (mut listing, mut section) = (Listing::default(), Section::Prose);
    let mut lines = input.lines();
    while let Some(line) = lines.next_filled()? {
        let text = line.text();
        let next = listing.take(section, text.trim_start());
        section = next.ok_or_else(|| line.error("the row, or the line before it, does not fit its table"))?;
    }
    if !matches!(section, Section::Prose | Section::Flat | Section::BetweenEntries) {
        return Err(Error::at_line(lines.number(), "the file is cut short inside the call graph"));
    }
    listing.finish()
}

#[derive(Clone, Copy)]
enum Section {
    Prose,
    Flat,
    BetweenEntries,
    /// The rows above an entry's own, which repeat what other entries list as children.
    Parents,
    /// The rows below that of a function, or of a whole cycle.
    Children(Option<usize>),
}

fn heading(line: &str) -> Option<Section> {
    let mut words = line.split_whitespace();
    let (first, mut rest) = (words.next()?, words.take(8));
    match first {
        "time" if rest.clone().take(3).eq(["seconds", "seconds", "calls"]) => Some(Section::Flat),
        "index" if rest.any(|word| word == "self") && rest.any(|word| word == "name") => {
            Some(Section::BetweenEntries)
        }
        _ => None,
    }
}

/// What the two tables say about one function. Times are in nanoseconds.
#[derive(Default)]
struct Entry {
    name: String,
    flat: Option<Cost>,
    graph: Cost,
    inherited: u64,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    time: u64,
    calls: u64,
}

impl Cost {
    fn add(&mut self, more: Self) {
        (self.time, self.calls) =
            (self.time.saturating_add(more.time), self.calls.saturating_add(more.calls));
    }
}

#[derive(Default)]
struct Listing {
    period: Option<u64>,
    numbers: FxHashMap<String, usize>,
    entries: Vec<Entry>,
    /// The caller, the callee and the inclusive cost.
    arcs: Vec<(usize, usize, Cost)>,
}

impl Listing {
    /// Takes a line, and returns the section that the next is in.
    fn take(&mut self, section: Section, line: &str) -> Option<Section> {
        if let Some(section) = heading(line) {
            return Some(section);
        }
        if let Some(rest) = line.strip_prefix("Each sample counts as ") {
            self.period = Row(rest).seconds().filter(|&period| period > 0);
        }
        let is_row = line.starts_with(|it: char| it.is_ascii_digit());
        Some(match section {
            Section::Flat if is_row => self.flat_row(Row(line)).map(|()| Section::Flat)?,
            // A damaged line must not pass for the end of its table.
            Section::Prose if Row::has_times(line) => return None,
            Section::Prose | Section::Flat => Section::Prose,
            _ if line.starts_with("----") || line.starts_with("called/total") => Section::BetweenEntries,
            Section::Children(None) if is_row => section,
            Section::Children(Some(caller)) if is_row => {
                self.child_row(caller, Row(line)).map(|()| section)?
            }
            Section::Children(_) => return None,
            _ if line.starts_with('[') => Section::Children(self.own_row(Row(line))?),
            _ if is_row || line.starts_with("<spontaneous>") => Section::Parents,
            Section::BetweenEntries => Section::Prose,
            Section::Parents => return None,
        })
    }

    /// `%time cumulative self [calls self/call total/call] name`
    fn flat_row(&mut self, mut row: Row) -> Option<()> {
        let [_, _, time] = [row.seconds()?, row.seconds()?, row.seconds()?];
        let calls = row.calls();
        if calls.is_some() {
            row.seconds().and(row.seconds())?;
        }
        let (name, number) = (row.name()?, self.entry(row.name()?));
        let entry = &mut self.entries[number];
        entry.name = name.to_owned();
        entry.flat.get_or_insert_default().add(Cost { time, calls: calls.unwrap_or(0) });
        Some(())
    }

    /// `[index] %time self children [calls+recursive] name [index]`
    fn own_row(&mut self, row: Row) -> Option<Option<usize>> {
        let mut row = Row(row.0.split_once(']')?.1);
        let [_, time, inherited] = [row.seconds()?, row.seconds()?, row.seconds()?];
        let (calls, name) = (row.calls().unwrap_or(0), row.name()?);
        if name.starts_with("<cycle ") {
            return Some(None);
        }
        let number = self.entry(name);
        let entry = &mut self.entries[number];
        entry.graph.add(Cost { time, calls });
        entry.inherited = entry.inherited.saturating_add(inherited);
        Some(Some(number))
    }

    /// `[self children] calls/all name [index]`. A call within a cycle has no times.
    fn child_row(&mut self, caller: usize, mut row: Row) -> Option<()> {
        let cost = match row.calls() {
            Some(calls) => Cost { time: 0, calls },
            None => Cost { time: row.seconds()?.saturating_add(row.seconds()?), calls: row.calls()? },
        };
        let callee = self.entry(row.name()?);
        self.arcs.push((caller, callee, cost));
        Some(())
    }

    /// Only the call graph puts `<cycle 1>` after a name.
    fn entry(&mut self, name: &str) -> usize {
        let plain = name.rsplit_once(" <cycle ").map_or(name, |(plain, _)| plain);
        *self.numbers.entry(plain.to_owned()).or_insert_with(|| {
            self.entries.push(Entry { name: name.to_owned(), ..Entry::default() });
            self.entries.len() - 1
        })
    }

    fn finish(self) -> Result<Profile> {
        if self.entries.is_empty() {
            return Err(Error::new("the tables have no rows"));
        }
        let mut draft = Draft::new([
            Metric::sampled(Metric::CPU, Unit::Nanoseconds),
            Metric::exact(Metric::CALLS, Unit::Count),
        ])?;
        let locations: Vec<_> = self.entries.iter().map(|entry| draft.named_location(&entry.name)).collect();
        let functions: Vec<_> =
            locations.iter().map(|&id| draft.profile.locations[id].innermost().function).collect();
        for (number, entry) in self.entries.iter().enumerate() {
            let own = entry.flat.unwrap_or(entry.graph);
            // The flat profile leaves out a function's calls of itself.
            let calls = own.calls.max(entry.graph.calls);
            let stack = draft.stack(None, locations[number]);
            let sample = draft.plain_sample(stack, own.time.div_ceil(self.period.unwrap_or(USUAL_PERIOD)));
            draft.push(sample, &[own.time, calls])?;
            let values = vec![own.time.saturating_add(entry.inherited), calls];
            draft.profile.totals.push(Total { function: functions[number], thread: None, values });
        }
        draft.profile.arcs.extend(self.arcs.iter().map(|&(caller, callee, Cost { time, calls })| Arc {
            caller: locations[caller],
            callee: functions[callee],
            thread: None,
            calls,
            values: vec![time, calls],
        }));
        if self.arcs.is_empty() {
            draft.profile.totals.clear();
            draft.note("The text has no call graph, so callers are not known.");
        } else {
            draft.note(super::ESTIMATE_NOTE);
        }
        Ok(draft.finish())
    }
}

/// What is left of a row. A column that is not there leaves it as it was.
struct Row<'a>(&'a str);

impl<'a> Row<'a> {
    fn column<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let (word, rest) = self.0.trim_start().split_once(char::is_whitespace)?;
        parse(word).inspect(|_| self.0 = rest)
    }

    /// Whether a line is a row of the flat profile, or an entry's own row.
    fn has_times(line: &'a str) -> bool {
        let mut row =
            Self(line.strip_prefix('[').and_then(|rest| rest.split_once(']')).map_or(line, |parts| parts.1));
        (0..3).all(|_| row.seconds().is_some())
    }

    fn seconds(&mut self) -> Option<u64> {
        self.column(|word| Decimal::parse(word.as_bytes())?.billionths())
    }

    /// `12`, `12+3` with recursive calls, or `12/40` out of all that the callee gets.
    fn calls(&mut self) -> Option<u64> {
        self.column(|word| {
            word.split('/').next()?.split('+').try_fold(0u64, |sum, part| sum.checked_add(part.parse().ok()?))
        })
    }

    /// The rest without the index after it, which is `(12)` for a function that the graph leaves out.
    fn name(&self) -> Option<&'a str> {
        let text = self.0.trim();
        let is_index = |word: &str| {
            let digits = word.strip_prefix(['[', '(']).and_then(|word| word.strip_suffix([']', ')']));
            digits.is_some_and(|digits| digits.parse::<u64>().is_ok())
        };
        let name = text.rsplit_once(' ').filter(|(_, last)| is_index(last)).map_or(text, |(name, _)| name);
        Some(name.trim_end()).filter(|name| !name.is_empty())
    }
}
