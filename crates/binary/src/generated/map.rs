//! The names that a runtime announces for its code, as in `/tmp/perf-PID.map`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use dwell_profile::{Module, last_component};

use super::{Generated, Layout, Method, Methods, ReadMemory, read_code};
use crate::arch::flow;

/// How V8 begins the name of JavaScript code, and then marks the tier that compiled it.
const V8_KINDS: [&str; 6] = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];
const V8_TIERS: [char; 4] = ['~', '^', '+', '*'];
const V8_OTHER_KINDS: [&str; 4] = ["Builtin:", "BytecodeHandler:", "RegExp:", "Stub:"];

/// Named ranges of addresses. A newer one replaces all that it overlaps.
#[derive(Clone, Default)]
pub struct CodeMap(BTreeMap<u64, (u64, Arc<str>)>);

impl CodeMap {
    /// Adds a range, and says whether it replaces another.
    pub fn insert(&mut self, range: Range<u64>, name: &str) -> bool {
        let count = self.0.len();
        while let Some((&start, _)) =
            self.0.range(..range.end).next_back().filter(|(_, (end, _))| *end > range.start)
        {
            self.0.remove(&start);
        }
        self.0.insert(range.start, (range.end, name.into()));
        self.0.len() <= count
    }

    /// Gives the code at `from` its new address.
    pub(super) fn relocate(&mut self, from: u64, to: Range<u64>) {
        if let Some((_, name)) = self.0.remove(&from) {
            self.insert(to, &name);
        }
    }

    /// Adds lines of `START SIZE NAME`, and says whether any replaces another. Other lines are passed over.
    pub fn add_lines(&mut self, text: &str) -> bool {
        fn parse(line: &str) -> Option<(Range<u64>, &str)> {
            let hex = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
            let (start, rest) = line.trim_start_matches('\u{feff}').trim().split_once([' ', '\t'])?;
            let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
            Some((
                hex(start)?..hex(start)?.checked_add(hex(size).filter(|&size| size > 0)?)?,
                name.trim_start(),
            ))
        }
        text.split(['\n', '\r'])
            .filter_map(parse)
            .fold(false, |replaced, (range, name)| self.insert(range, name) | replaced)
    }

    /// Describes an address. The code is read if its start shows no frame pointer.
    pub fn describe(&self, address: u64, read: ReadMemory) -> Option<Generated> {
        let (&start, (end, name)) =
            self.0.range(..=address).next_back().filter(|(_, (end, _))| address < *end)?;
        let (runtime, method) = interpret(name);
        let code = (runtime != Module::JAVASCRIPT).then(|| read_code(read, start..*end));
        let code =
            code.filter(|(start, bytes)| !flow::sets_frame_pointer(&(*start, &bytes[..]), *start..address));
        Some(Generated {
            methods: Arc::new(Methods { runtime, chain: vec![method] }),
            layout: Layout::FramePointer,
            code,
        })
    }
}

/// Takes apart `py::name:file` and `JS:*name file:line:column`, so that all tiers of a function are one.
fn interpret(entry: &str) -> (&'static str, Method) {
    let method = |name: &str, file: &str, line| Method { name: name.to_owned(), file: file.to_owned(), line };
    if let Some((name, file)) = entry.strip_prefix("py::").and_then(|rest| rest.split_once(':')) {
        return (Module::PYTHON, method(name, file, 0));
    }
    let Some(rest) = V8_KINDS.iter().find_map(|kind| entry.strip_prefix(kind)) else {
        let is_v8 = V8_OTHER_KINDS.iter().any(|kind| entry.starts_with(kind));
        return (if is_v8 { Module::JAVASCRIPT } else { Module::JIT }, method(entry, "", 0));
    };
    let rest = rest.strip_prefix(V8_TIERS).unwrap_or(rest);
    // Both a name such as `get size` and a path can hold spaces.
    let split = [" /", " file://"].iter().find_map(|start| rest.find(start)).or(rest.rfind(' '));
    let (name, place) = split.map_or((rest, ""), |at| (&rest[..at], &rest[at + 1..]));
    fn numbered(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(head, number)| Some((head, number.parse().ok()?)))
    }
    let (file, line) =
        numbered(place).map_or((place, 0), |(head, last)| numbered(head).unwrap_or((head, last)));
    let file = file.trim_start_matches("file://");
    let anonymous = format!("(anonymous {}:{line})", last_component(file));
    (Module::JAVASCRIPT, method(if name.is_empty() { &anonymous } else { name }, file, line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn method_at(map: &CodeMap, address: u64) -> Option<(String, String, u32)> {
        let Method { name, file, line } = map.describe(address, &|_, _| 0)?.methods.chain[0].clone();
        Some((name, file, line))
    }

    #[test]
    fn entries_are_taken_apart_however_the_file_was_saved() {
        let mut map = CodeMap::default();
        map.add_lines("\u{feff}10 8 JS:*get size /my app/a.js:3:14\r\n\r\nnonsense\n0x20  0x8\tpy::Tree.größe:/b.py\n30 8 JS:~ node:fs:7:1");
        assert_eq!(method_at(&map, 0x17), Some(("get size".into(), "/my app/a.js".into(), 3)));
        assert_eq!(method_at(&map, 0x20), Some(("Tree.größe".into(), "/b.py".into(), 0)));
        assert_eq!(method_at(&map, 0x30), Some(("(anonymous node:fs:7)".into(), "node:fs".into(), 7)));
        assert_eq!(method_at(&map, 0x18), None);
    }
}
