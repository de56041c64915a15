//! The output of Valgrind's massif: sizes of the heap over time, some with a tree of who holds it.
//!
//! The tree is inverted: its root is the allocator, and a node's children are its callers.

use dwell_profile::{Function, LocationId, MemorySnapshot, Metric, Profile, StackId, Unit};
use rustc_hash::FxHashMap;

use crate::{Draft, Error, Input, Line, Lines, Result, Symbols};

/// massif's `--depth` goes up to 200.
const DEEPEST_TREE: usize = 1000;
const NANOSECONDS_A_MILLISECOND: u64 = 1_000_000;

const BELOW_THRESHOLD: &str = "[below threshold]";
const NO_TREE: &str = "[no tree]";
const OVERHEAD: &str = "[allocator overhead]";
const STACKS: &str = "[stacks]";

/// Whether a file that begins with these bytes is massif's. Cachegrind's has `desc:` and `cmd:` too.
pub fn recognise(head: &[u8]) -> bool {
    let is_description =
        |line: &Line| [&b"desc:"[..], b"cmd:", b"#"].iter().any(|key| line.bytes.starts_with(key));
    Line::all_in(head)
        .find(|line| !is_description(line))
        .is_some_and(|line| line.bytes.starts_with(b"time_unit:"))
}

/// Reads massif's output. The samples are those of the peak.
pub fn read(input: &mut Input, _: &mut dyn Symbols) -> Result<Profile> {
    let metrics = ["peak-bytes", "peak-footprint-bytes"].map(|name| Metric::exact(name, Unit::Bytes));
    let mut reader =
        Reader { lines: input.lines(), draft: Draft::new(metrics)?, locations: FxHashMap::default() };
    let time_scale = reader.header()?;
    let mut peak: Option<Snapshot> = None;
    while let Some(snapshot) = reader.snapshot()? {
        let (time, live) = (snapshot.time.saturating_mul(time_scale), snapshot.live.clone());
        reader.draft.profile.run.duration = time;
        reader.draft.profile.memory.push(MemorySnapshot { time, resident: 0, mapped: 0, live });
        if peak.as_ref().is_none_or(|peak| snapshot.rank() > peak.rank()) {
            peak = Some(snapshot);
        }
    }
    let mut draft = reader.draft;
    if time_scale == 1 {
        draft.profile.run.duration = 0;
    }
    peak.ok_or_else(|| Error::new("there is no snapshot"))?.add_samples(&mut draft)?;
    Ok(draft.finish())
}

struct Snapshot {
    time: u64,
    heap: u64,
    overhead: u64,
    stacks: u64,
    marked_peak: bool,
    has_tree: bool,
    live: Vec<(StackId, u64)>,
}

impl Snapshot {
    fn rank(&self) -> (bool, u64) {
        (self.marked_peak, self.heap.saturating_add(self.overhead).saturating_add(self.stacks))
    }

    fn add_samples(self, draft: &mut Draft) -> Result<()> {
        if !self.has_tree {
            draft.note(
                "The largest snapshot has no tree, since massif takes the peak's only when memory is freed.",
            );
        }
        let held = self.live.into_iter().map(|(stack, bytes)| (stack, [bytes, bytes]));
        let others = [(OVERHEAD, self.overhead), (STACKS, self.stacks)];
        let others = others.map(|(name, bytes)| (marker(name, draft), [0, bytes]));
        for (stack, values) in held.chain(others).filter(|(_, values)| values[1] > 0) {
            let sample = draft.plain_sample(stack, 1);
            draft.sum(sample, &values)?;
        }
        Ok(())
    }
}

fn marker(name: &str, draft: &mut Draft) -> StackId {
    let location = draft.named(name.as_bytes());
    draft.stack(None, location)
}

/// A node of the tree whose children are still being read.
struct Open {
    /// The root has none.
    location: Option<LocationId>,
    children_left: u64,
    /// The bytes that its children so far do not account for.
    bytes_left: u64,
}

struct Reader<'a> {
    lines: Lines<'a>,
    draft: Draft,
    locations: FxHashMap<String, LocationId>,
}

impl Reader<'_> {
    /// The next line that is no comment, with its number.
    fn line(&mut self) -> Result<Option<(String, u64)>> {
        while let Some(line) = self.lines.next_filled()? {
            if !line.bytes.starts_with(b"#") {
                return Ok(Some((line.text().into_owned(), line.number)));
            }
        }
        Ok(None)
    }

    fn required_line(&mut self) -> Result<(String, u64)> {
        self.line()?.ok_or_else(|| Error::at_line(self.lines.number(), "the file is cut short"))
    }

    /// Returns what times are multiplied by.
    fn header(&mut self) -> Result<u64> {
        loop {
            let (line, number) = self.required_line()?;
            let axis = match line.split_once(':').map(|(key, value)| (key, value.trim())) {
                Some(("cmd", command)) => {
                    self.draft.profile.run.command = command.split_whitespace().map(str::to_owned).collect();
                    continue;
                }
                Some(("time_unit", "ms")) => return Ok(NANOSECONDS_A_MILLISECOND),
                Some(("time_unit", "i")) => "instruction",
                Some(("time_unit", "B")) => "byte allocated or freed",
                Some(("time_unit", _)) => {
                    return Err(Error::at_line(number, "the time unit is not i, ms or B"));
                }
                _ => continue,
            };
            self.draft.note(format!(
                "massif took no times, so memory over time shows one {axis} as 1 ns; use --time-unit=ms."
            ));
            return Ok(1);
        }
    }

    fn number(&mut self, key: &str) -> Result<u64> {
        let (line, number) = self.required_line()?;
        let value = line.strip_prefix(key).and_then(|rest| rest.strip_prefix('=')?.parse().ok());
        value.ok_or_else(|| Error::at_line(number, format!("`{key}=` and a number must stand here")))
    }

    fn snapshot(&mut self) -> Result<Option<Snapshot>> {
        let Some((line, number)) = self.line()? else { return Ok(None) };
        if !line.starts_with("snapshot=") {
            return Err(Error::at_line(number, "`snapshot=` must stand here"));
        }
        let (time, heap) = (self.number("time")?, self.number("mem_heap_B")?);
        let (overhead, stacks) = (self.number("mem_heap_extra_B")?, self.number("mem_stacks_B")?);
        let (line, number) = self.required_line()?;
        let (has_tree, marked_peak) = match line.strip_prefix("heap_tree=") {
            Some("empty") => (false, false),
            Some("detailed") => (true, false),
            Some("peak") => (true, true),
            _ => {
                return Err(Error::at_line(
                    number,
                    "`heap_tree=` and empty, detailed or peak must stand here",
                ));
            }
        };
        let mut live = if has_tree { self.tree()? } else { vec![(marker(NO_TREE, &mut self.draft), heap)] };
        live.retain(|&(_, bytes)| bytes > 0);
        Ok(Some(Snapshot { time, heap, overhead, stacks, marked_peak, has_tree, live }))
    }

    fn tree(&mut self) -> Result<Vec<(StackId, u64)>> {
        let (mut path, mut live) = (Vec::<Open>::new(), Vec::new());
        loop {
            let (line, number) = self.required_line()?;
            let fault = |cause: &str| Error::at_line(number, cause);
            let (children_left, bytes, text) = split_node(&line)
                .ok_or_else(|| fault("a node such as `n1: 64 0x4005E8: main` must stand here"))?;
            let mut location = None;
            if let Some(parent) = path.last_mut() {
                parent.children_left -= 1;
                let left = parent.bytes_left.checked_sub(bytes);
                parent.bytes_left = left.ok_or_else(|| fault("the callers hold more than their callee"))?;
                location = Some(self.location(text)?);
            }
            if path.len() == DEEPEST_TREE {
                return Err(fault(&format!("the tree is deeper than the limit of {DEEPEST_TREE}")));
            }
            path.push(Open { location, children_left, bytes_left: bytes });
            while let Some(&Open { children_left: 0, bytes_left, .. }) = path.last() {
                if bytes_left > 0 {
                    live.push((
                        self.draft.stack_of(path.iter().rev().filter_map(|open| open.location)),
                        bytes_left,
                    ));
                }
                path.pop();
            }
            if path.is_empty() {
                return Ok(live);
            }
        }
    }

    fn location(&mut self, text: &str) -> Result<LocationId> {
        if let Some(&known) = self.locations.get(text) {
            return Ok(known);
        }
        let location = match text.split_once(": ").filter(|_| text.starts_with("0x")) {
            Some((address, place)) => describe(address, place, &mut self.draft)?,
            None => self.draft.named(BELOW_THRESHOLD.as_bytes()),
        };
        self.locations.insert(text.to_owned(), location);
        Ok(location)
    }
}

/// The number of children, the bytes and the rest of `n2: 8000 0x8048418: g (prog.c:8)`.
fn split_node(line: &str) -> Option<(u64, u64, &str)> {
    let (children, rest) = line.trim_start().strip_prefix('n')?.split_once(": ")?;
    let (bytes, text) = rest.split_once(' ')?;
    Some((children.parse().ok()?, bytes.parse().ok()?, text))
}

/// `place` is `name (file:line)`, `name (in library)` or just a name, which is `???` if unknown.
fn describe(address: &str, place: &str, draft: &mut Draft) -> Result<LocationId> {
    let inside = place.strip_suffix(')');
    let in_source = || {
        let (rest, line) = inside?.rsplit_once(':')?;
        Some((rest.rsplit_once(" (")?, line.parse().ok()?))
    };
    let (name, library, path, line) = match (inside.and_then(|it| it.rsplit_once(" (in ")), in_source()) {
        (Some((name, library)), _) => (name, library, "", 0),
        (None, Some(((name, path), line))) => (name, "", path, line),
        (None, None) => (place, "", "", 0),
    };
    let name = if name == "???" { address } else { name }.to_owned();
    let (module, file) = (draft.module_at(library), draft.file_at(path));
    draft.source_location(Function { name, module, ..Function::default() }, file, line)
}
