//! The names of kernel functions, from `/proc/kallsyms`.
//!
//! The kernel takes tens of milliseconds to print the whole list. Its own text comes first and in order
//! of address, so the list is read only as far as the addresses seen so far require.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines};

use dwell_profile::{Builder, Location, Module, marker};

/// Describes addresses in the running kernel.
pub struct KernelSymbols {
    unread: Option<Lines<BufReader<File>>>,
    /// The start of each function with its name, or of a stretch of other things without one.
    symbols: Vec<(u64, Option<Box<str>>)>,
}

impl Default for KernelSymbols {
    fn default() -> Self {
        let unread = File::open("/proc/kallsyms").ok().map(|file| BufReader::new(file).lines());
        Self { unread, symbols: Vec::new() }
    }
}

impl KernelSymbols {
    /// Whether this user may see the kernel's addresses.
    pub fn are_visible() -> bool {
        let mut kernel = Self::default();
        kernel.read_past(0);
        !kernel.symbols.is_empty()
    }
    /// Describes an address. The location has its offset in the function, which hides the kernel's layout.
    pub fn location(&mut self, address: u64, builder: &mut Builder) -> Location {
        self.read_past(address);
        let found = self.symbols[..self.symbols.partition_point(|&(start, _)| start <= address)].last();
        let named = found.and_then(|(start, name)| Some((address - start, name.as_deref()?)));
        let (offset, name) = named.unwrap_or((0, marker::UNKNOWN));
        let module = Some(builder.module(Module { path: Module::KERNEL.to_owned(), build_id: Vec::new() }));
        let frames = vec![builder.named_frame(&super::demangle(name.as_bytes()), module)];
        Location { module, address: offset, frames }
    }

    fn read_past(&mut self, address: u64) {
        while let Some(lines) = &mut self.unread {
            if self.symbols.last().is_some_and(|&(last, _)| last > address) && self.symbols[0].0 <= address {
                return;
            }
            let Some(Ok(line)) = lines.next() else { break };
            match parse(&line) {
                // Modules follow in no order, so from the first one on the whole rest is needed.
                Some(symbol) if line.ends_with(']') => {
                    self.symbols.push(symbol);
                    self.symbols.extend(lines.map_while(Result::ok).filter_map(|line| parse(&line)));
                    break;
                }
                symbol => self.symbols.extend(symbol),
            }
        }
        if self.unread.take().is_some() {
            self.symbols.sort_by_key(|&(start, _)| start);
        }
    }
}

/// Without the right to see them, all addresses read as 0. Per-CPU variables have small ones.
fn parse(line: &str) -> Option<(u64, Option<Box<str>>)> {
    let mut fields = line.split_ascii_whitespace();
    let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|address| address.cast_signed() < 0)?;
    let (kind, name) = (fields.next()?, fields.next()?);
    let is_function = matches!(kind, "t" | "T" | "w" | "W") && name != "_etext";
    (!name.starts_with("__pfx_")).then(|| (address, is_function.then(|| name.into())))
}
