//! The text profiles: a heading, then `NUMBERS @ ADDRESSES` for each stack.
//!
//! ```text
//! heap profile: 2: 96 [ 5: 240] @ heapprofile     objects and bytes in use, then allocated
//! --- contentionz 1 ---                           cycles and count, after `name = value` lines
//! --- heapz 1 ---                                 Java's: bytes and objects
//! goroutine profile: total 7                      Go's, which names the frames in comments
//! ```

use dwell_profile::{Metric, Unit};
use rustc_hash::FxHashMap;

use super::{Listing, Row, Source, Spot, hex};
use crate::limits::DEPTH;
use crate::pprof::ValueType;
use crate::{Error, Input, Line, Result};

/// The mean distance between the allocations that Java's agent samples.
const JAVA_SAMPLE_BYTES: u64 = 512 << 10;

enum Kind {
    /// `every` is the mean number of bytes between samples, or 0 if all allocations were counted.
    Heap {
        totals: [u64; 4],
        every: u64,
    },
    JavaHeap,
    Contention,
    Count {
        name: String,
        total: u64,
    },
}

impl Kind {
    fn of(heading: &str) -> Option<Self> {
        if let Some((totals, style)) = heading.strip_prefix("heap profile:").and_then(|it| it.split_once('@'))
        {
            let (style, rate) = style.trim().split_once('/').unwrap_or((style.trim(), "0"));
            // The oldest style gives twice the mean.
            let every = rate.parse::<u64>().ok()? / if style == "heap" { 2 } else { 1 };
            return Some(Self::Heap { totals: numbers(totals, 4)?, every });
        }
        if let Some((name, total)) = heading.split_once(" profile: total ") {
            return Some(Self::Count { name: name.to_owned(), total: total.parse().ok()? });
        }
        let starts = |names: &[&str]| names.iter().any(|name| heading.starts_with(name));
        let contention =
            starts(&["--- contentionz ", "--- contention:", "--- mutex:"]).then_some(Self::Contention);
        contention.or(starts(&["--- heapz "]).then_some(Self::JavaHeap))
    }

    /// How many numbers a stack has.
    fn width(&self) -> usize {
        match self {
            Self::Heap { .. } => 4,
            Self::JavaHeap | Self::Contention => 2,
            Self::Count { .. } => 1,
        }
    }
}

pub fn recognise(head: &[u8]) -> bool {
    Line::all_in(head).next().is_some_and(|line| Kind::of(line.text().trim_start()).is_some())
}

pub fn read(input: &mut Input) -> Result<Listing> {
    let mut lines = input.lines();
    let kind = lines.next_filled()?.and_then(|line| Kind::of(line.text().trim_start()));
    let kind = kind.ok_or_else(|| Error::at_line(1, "the heading is of no known kind"))?;
    let (mut listing, mut attributes) = (Listing::default(), FxHashMap::default());
    let (mut named, mut in_maps) = (Vec::new(), false);
    while let Some(line) = lines.next_filled()? {
        let text = line.text();
        let text = text.trim_start();
        if let Some(comment) = text.strip_prefix('#') {
            named.extend(go_frame(comment).filter(|_| named.len() < DEPTH));
            continue;
        }
        use_names(&mut named, &mut listing);
        in_maps |= ["MAPPED_LIBRARIES:", "---", "0x"].iter().any(|start| text.starts_with(start));
        if in_maps {
            listing.maps.add_line(text);
        } else if let Some((name, value)) = text.split_once('=').filter(|_| listing.rows.is_empty()) {
            attributes.insert(name.trim().to_owned(), value.trim().to_owned());
        } else {
            add_row(text, kind.width(), line, &mut listing)?;
        }
    }
    use_names(&mut named, &mut listing);
    let listed = listing.rows.iter().fold(0u64, |sum, row| sum.saturating_add(row.values[0]));
    if let Kind::Heap { totals: [total, ..], .. } | Kind::Count { total, .. } = kind
        && listed < total
        && !in_maps
    {
        let cause = format!("the file ends after {listed} of the {total} in its heading, so it is cut short");
        return Err(Error::at_line(lines.number(), cause));
    }
    match kind {
        Kind::Heap { every, .. } => weigh_heap(&mut listing, every),
        Kind::JavaHeap => {
            listing.rows.iter_mut().for_each(|row| row.values.swap(0, 1));
            weigh_heap(&mut listing, JAVA_SAMPLE_BYTES);
        }
        Kind::Contention => weigh_contention(&mut listing, &attributes),
        Kind::Count { name, .. } => listing.metrics.push((Metric::exact(&name, Unit::Count), 0)),
    }
    Ok(listing)
}

fn add_row(text: &str, width: usize, line: Line, listing: &mut Listing) -> Result<()> {
    let parse = || {
        let (values, addresses) = text.split_once('@')?;
        Some((
            numbers(values, width)?,
            addresses.split_ascii_whitespace().map(hex).collect::<Option<Vec<_>>>()?,
        ))
    };
    let (values, addresses) =
        parse().ok_or_else(|| line.error(format!("expected {width} numbers, `@` and addresses")))?;
    if addresses.len() > DEPTH {
        return Err(Error::too_deep().at(line.place()));
    }
    let stack = listing.stack(addresses.into_iter().rev().map(Spot::Return));
    listing.rows.push(Row { stack, observations: values[0], values, place: line.place() });
    Ok(())
}

/// Exactly `count` numbers, between spaces, colons and brackets.
fn numbers(text: &str, count: usize) -> Option<[u64; 4]> {
    let mut words = text.split([' ', '\t', ':', '[', ']']).filter(|word| !word.is_empty());
    let mut numbers = [0; 4];
    for number in &mut numbers[..count] {
        *number = words.next()?.parse().ok()?;
    }
    words.next().is_none().then_some(numbers)
}

/// Takes apart `0x4a1b2c  main.work+0x2c  /src/main.go:14`.
fn go_frame(comment: &str) -> Option<Spot> {
    let (address, rest) = comment.trim_start().split_once([' ', '\t'])?;
    let (name, rest) = rest.split_once("+0x").filter(|_| address.starts_with("0x"))?;
    let (file, line) = rest.split_once([' ', '\t'])?.1.trim_start().rsplit_once(':')?;
    Some(Spot::Named(Source {
        name: name.trim_start().to_owned(),
        file: file.to_owned(),
        line: line.parse().ok()?,
    }))
}

/// The frames that comments have named replace the addresses of the last stack.
fn use_names(named: &mut Vec<Spot>, listing: &mut Listing) {
    if let Some((stack, row)) = listing.stack(named.drain(..).rev()).zip(listing.rows.last_mut()) {
        row.stack = Some(stack);
    }
}

/// An allocation of `size` bytes is sampled with the chance `1 - exp(-size / every)`, and stands for the inverse.
fn weigh_heap(listing: &mut Listing, every: u64) {
    let has_freed = listing.rows.iter().any(|row| row.values[2] > row.values[0]);
    let holds_any = listing.rows.iter().any(|row| row.values[1] > 0);
    for row in &mut listing.rows {
        row.observations = row.values[0].max(row.values[2]);
        for [objects, bytes] in
            row.values.as_chunks_mut().0.iter_mut().filter(|it| every > 1 && !it.contains(&0))
        {
            let size = *bytes as f64 / *objects as f64;
            let scale = 1.0 / (1.0 - (-size / every as f64).exp());
            (*objects, *bytes) = ((*objects as f64 * scale) as u64, (*bytes as f64 * scale) as u64);
        }
    }
    let names: &[_] = match has_freed {
        true => &["inuse_objects", "inuse_space", "alloc_objects", "alloc_space"],
        false => &["objects", "space"],
    };
    // Bytes come before objects, and what is in use first unless that is nothing.
    let order = if holds_any { [1, 0, 3, 2] } else { [3, 2, 1, 0] };
    let metric = |index: usize| {
        let unit = if index.is_multiple_of(2) { Unit::Count } else { Unit::Bytes };
        Some((Metric { exact: every <= 1, ..Metric::sampled(names.get(index)?, unit) }, index))
    };
    (listing.metrics, listing.is_heap) = (order.into_iter().filter_map(metric).collect(), true);
}

/// Only one contention in `sampling period` is listed. Delays are in cycles, except for Java.
fn weigh_contention(listing: &mut Listing, attributes: &FxHashMap<String, String>) {
    let number =
        |name| attributes.get(name).and_then(|value: &String| value.parse::<u64>().ok()).filter(|&it| it > 0);
    let (period, gigahertz) =
        (number("sampling period").unwrap_or(1), number("cycles/second").map(|it| it as f64 / 1e9));
    for Row { values: [delay, count, ..], observations, .. } in &mut listing.rows {
        *delay = (*delay as f64 * period as f64 / gigahertz.unwrap_or(1.0)) as u64;
        (*observations, *count) = (*count, count.saturating_mul(period));
    }
    let unit = gigahertz.map(|_| "nanoseconds").or(attributes.get("resolution").map(String::as_str));
    let delay = ValueType { name: "delay".to_owned(), unit: unit.unwrap_or("cycles").to_owned() }.metric();
    listing.metrics = vec![(delay, 0), (Metric::sampled("contentions", Unit::Count), 1)];
    listing.duration = number("ms since reset").unwrap_or(0).saturating_mul(1_000_000);
}
