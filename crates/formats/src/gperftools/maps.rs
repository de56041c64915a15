//! The end of a file, which says what its addresses mean. Lines of no known form are passed over.
//!
//! ```text
//! 55d0c4a01000-55d0c4a02000 r-xp 00001000 fe:00 1234  /usr/bin/app      as in /proc/PID/maps
//! 00400000-00fcb000: $build/app (@1000)                                 brief, after `build=/path`
//! 0x0000006 com.example.Main.run (Main.java:6)                          a Java method
//! ```

use std::collections::BTreeMap;

use dwell_profile::Module;
use rustc_hash::FxHashMap;

use super::{Source, hex};
use crate::{Address, BareAddress};

/// A variable stands for a folder.
const MAX_VARIABLE_BYTES: usize = 4096;

struct Mapping {
    end: u64,
    offset: u64,
    module: Module,
}

#[derive(Default)]
pub struct Maps {
    /// The executable ones, by their start.
    mappings: BTreeMap<u64, Mapping>,
    /// The path of the first that is no library.
    program: Option<String>,
    variables: FxHashMap<String, String>,
    /// The frames that are numbers for Java methods, not addresses.
    pub names: FxHashMap<u64, Source>,
    nameless: Module,
}

impl Maps {
    pub fn add_line(&mut self, line: &str) {
        let mut rest = line.trim();
        let first = next_word(&mut rest);
        if let Some((start, end)) = first.split_once('-').and_then(|(start, end)| Some((hex(start)?, end))) {
            self.add_mapping(start, end, rest);
        } else if let Some(id) = hex(first).filter(|_| first.starts_with("0x") && !rest.is_empty()) {
            self.names.insert(id, method(rest));
        } else if let Some((name, value)) = line.split_once('=').filter(|_| line.len() <= MAX_VARIABLE_BYTES)
        {
            self.variables.insert(name.trim().to_owned(), value.trim().to_owned());
        }
    }

    fn add_mapping(&mut self, start: u64, end: &str, mut rest: &str) -> Option<()> {
        let (offset, path) = if end.ends_with(':') {
            let (path, offset) = rest.split_once(" (@").unwrap_or((rest, "0"));
            (hex(offset.split(')').next()?)?, path.trim_end())
        } else {
            let [permissions, offset, _device, _inode] = std::array::from_fn(|_| next_word(&mut rest));
            (hex(offset).filter(|_| permissions.contains('x'))?, rest.trim_end_matches(" (deleted)"))
        };
        let (head, tail) = path.split_at(path.find('/').unwrap_or(path.len()));
        let value = head.strip_prefix('$').and_then(|name| self.variables.get(name));
        let module =
            Module { path: [value.map_or(head, String::as_str), tail].concat(), build_id: Vec::new() };
        if !path.is_empty() && !path.starts_with('[') && !module.name().contains(".so") {
            self.program.get_or_insert_with(|| module.path.clone());
        }
        self.mappings.insert(start, Mapping { end: hex(end.trim_end_matches(':'))?, offset, module });
        Some(())
    }

    /// In a file without mappings, addresses are the program's own.
    pub fn bare(&self, address: u64) -> BareAddress<'_> {
        let below = self.mappings.range(..=address).next_back();
        match below.filter(|(_, mapping)| address < mapping.end && !mapping.module.path.is_empty()) {
            Some((start, Mapping { offset, module, .. })) => BareAddress {
                module,
                is_program: self.program.as_ref() == Some(&module.path),
                address: Address::FileOffset(offset.wrapping_add(address - start)),
            },
            None => BareAddress {
                module: &self.nameless,
                is_program: self.mappings.is_empty(),
                address: Address::Linked(address),
            },
        }
    }
}

fn next_word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
    *rest = after.trim_start();
    word
}

/// Takes apart `name (file:line)`, `name (library)` and `name`.
fn method(text: &str) -> Source {
    let (name, place) = text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")).unwrap_or((text, ""));
    let (file, line) = place.rsplit_once(':').unwrap_or_default();
    Source { name: name.to_owned(), file: file.to_owned(), line: line.parse().unwrap_or(0) }
}
