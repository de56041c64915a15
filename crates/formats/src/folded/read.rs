//! Reads folded stacks, with one value a line or the two of a differential file.

use dwell_profile::{Profile, StackId};

use crate::frame::lines::LONE_RETURN;
use crate::frame::weights::{Decimal, Weights};
use crate::limits::{DEPTH, HEAD_BYTES};
use crate::{Draft, Error, Input, Line, Result, Symbols};

/// Whether a file that begins with these bytes holds folded stacks.
pub fn recognise(head: &[u8]) -> bool {
    let is_stack = |line: &Line| line.bytes.contains(&b';');
    let mut lines = whole_lines(head);
    !head.contains(&0)
        && match lines.next() {
            Some(first) if split_value(first.bytes).is_some() => true,
            Some(_) => lines.filter(is_stack).any(|line| split_value(line.bytes).is_some()),
            None => head.len() == HEAD_BYTES && head.contains(&b';'),
        }
}

/// Reads folded stacks.
pub fn read(input: &mut Input, _: &mut dyn Symbols) -> Result<Profile> {
    let names: &[_] = if is_differential(input.head()) { &["after", "before"] } else { &["weight"] };
    let mut columns: Vec<_> = names.iter().map(|_| Weights::default()).collect();
    let (mut draft, mut last) = (Draft::default(), LastStack::default());
    let mut lines = input.lines();
    while let Some(line) = lines.next_filled()? {
        if is_comment(&line) {
            continue;
        }
        if memchr::memchr(b'\r', line.bytes).is_some() {
            return Err(line.error(LONE_RETURN));
        }
        let (mut frames, mut values) = (line.bytes, [Decimal::default(); 2]);
        for value in &mut values[..names.len()] {
            (frames, *value) = split_value(frames)
                .ok_or_else(|| line.error("a space and a count of 0 or more must follow the stack"))?;
        }
        let stack =
            last.follow(frames.trim_ascii_start(), &mut draft).map_err(|error| error.at(line.place()))?;
        let sample = draft.plain_sample(stack, 1);
        columns.iter_mut().zip(values).for_each(|(column, value)| column.add(sample, value));
    }
    let mut counted = true;
    for (name, column) in names.iter().zip(columns) {
        counted &= column.store(name, &mut draft)?;
    }
    if !counted {
        draft.note("The values are not numbers of samples, so the intervals take each line for one sample.");
    }
    Ok(draft.finish())
}

fn is_comment(line: &Line) -> bool {
    line.bytes.starts_with(b"# ") || (line.bytes.starts_with(b"#") && split_value(line.bytes).is_none())
}

fn whole_lines(head: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let end = if head.len() < HEAD_BYTES { head.len() } else { memchr::memrchr(b'\n', head).unwrap_or(0) };
    Line::all_in(&head[..end]).filter(|line| !is_comment(line))
}

/// A name may end in a number, but the names of all leaves do not.
fn is_differential(head: &[u8]) -> bool {
    let has_two = |line: Line| split_value(line.bytes).and_then(|(rest, _)| split_value(rest)).is_some();
    whole_lines(head).next().is_some() && whole_lines(head).all(has_two)
}

fn split_value(line: &[u8]) -> Option<(&[u8], Decimal)> {
    let space = memchr::memrchr2(b' ', b'\t', line)?;
    Some((line[..space].trim_ascii_end(), Decimal::parse(&line[space + 1..])?))
}

/// The stack of the line before. In a sorted file it holds most of the next one.
#[derive(Default)]
struct LastStack {
    text: Vec<u8>,
    /// Where each frame's name ends, and the stack up to it.
    frames: Vec<(usize, StackId)>,
}

impl LastStack {
    fn follow(&mut self, text: &[u8], draft: &mut Draft) -> Result<StackId> {
        let shared = self.text.iter().zip(text).take_while(|(old, new)| old == new).count();
        self.frames.truncate(self.frames.partition_point(|&(end, _)| end < shared));
        text.clone_into(&mut self.text);
        let mut start = self.frames.last().map_or(0, |&(end, _)| end + 1);
        while start < text.len() {
            let end = memchr::memchr(b';', &text[start..]).map_or(text.len(), |length| start + length);
            if self.frames.len() == DEPTH {
                return Err(Error::too_deep());
            }
            if end > start {
                let location = draft.named(&text[start..end]);
                self.frames.push((end, draft.stack(self.frames.last().map(|&(_, stack)| stack), location)));
            }
            start = end + 1;
        }
        Ok(self.frames.last().map_or_else(|| draft.stack_of([]), |&(_, stack)| stack))
    }
}
