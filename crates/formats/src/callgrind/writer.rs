//! Writes a file of one part, which is all that `callgrind_annotate` reads.

use std::io::{self, Write};

use dwell_profile::{FileId, FunctionId, Id, Metric, Profile, marker};
use rustc_hash::FxHashSet;

use super::gather::{Entry, Gathered, Position, Site, Values, add};
use super::{INCLUSIVE, SIGNATURE, UNCOUNTED, UNKNOWN};
use crate::WriteOptions;
use crate::frame::executed;

/// How the `creator:` line of dwell's own files begins.
pub(super) const CREATOR: &str = "dwell";

/// Writes the chosen metric as the first event, then the others that have stacks or lack them as it does.
pub fn write(profile: &Profile, options: WriteOptions, output: &mut dyn Write) -> io::Result<()> {
    let gathered = Gathered::new(profile, options.metric);
    let sites = || gathered.functions.iter().flat_map(|entry| &entry.sites);
    let mut totals = vec![0; gathered.metrics.len()];
    sites().for_each(|(_, site)| add(&mut totals, site.own.iter().copied()));
    let has_addresses = sites().any(|(position, _)| position.address != 0);
    let executions = gathered.metrics.iter().position(|&id| Some(id) == executed::executions(profile));
    let defined = FxHashSet::default();
    let mut writer = Writer { profile, gathered: &gathered, has_addresses, executions, defined, output };
    writer.header()?;
    writer.values("summary:", &totals)?;
    for (id, entry) in gathered.functions.entries().filter(|(_, entry)| !entry.sites.is_empty()) {
        writer.function(id, entry)?;
    }
    writer.values("\ntotals:", &totals)
}

/// The kinds of names, each of which has its own numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Module,
    File,
    Function,
}

struct Writer<'a> {
    profile: &'a Profile,
    gathered: &'a Gathered,
    has_addresses: bool,
    /// Which of the values says how often an instruction ran.
    executions: Option<usize>,
    defined: FxHashSet<(Kind, usize)>,
    output: &'a mut dyn Write,
}

/// The format has no escapes, so characters that would end a line become spaces.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ").trim().to_owned()
}

/// An event's name is a letter, then letters and digits: `d1-misses` becomes `d1Misses`.
fn event_name(name: &str) -> String {
    let mut words = name.split(|next: char| !next.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let first = words.next().unwrap_or_default();
    let start = if first.starts_with(char::is_alphabetic) { first.to_owned() } else { format!("E{first}") };
    words.fold(start, |name, word| name + &word[..1].to_ascii_uppercase() + &word[1..])
}

impl Writer<'_> {
    fn header(&mut self) -> io::Result<()> {
        let Self { profile, gathered, output, .. } = self;
        writeln!(output, "{SIGNATURE}\nversion: 1\ncreator: {CREATOR}-{}", env!("CARGO_PKG_VERSION"))?;
        if !profile.run.command.is_empty() {
            writeln!(output, "cmd: {}", one_line(&profile.run.command.join(" ")))?;
        }
        if gathered.from_stacks {
            writeln!(output, "{UNCOUNTED}")?;
        }
        writeln!(output, "positions: {}line", if self.has_addresses { "instr " } else { "" })?;
        let mut events = Vec::new();
        for Metric { name, unit, .. } in gathered.metrics.iter().map(|&id| &profile.metrics[id]) {
            let mut event = event_name(name);
            while events.contains(&event) {
                event += &events.len().to_string();
            }
            writeln!(output, "event: {event} : {} ({})", one_line(name), one_line(unit.name()))?;
            events.push(event);
        }
        writeln!(output, "events: {}", events.join(" "))
    }

    fn values(&mut self, start: &str, values: &Values) -> io::Result<()> {
        self.output.write_all(start.as_bytes())?;
        values.iter().try_for_each(|value| write!(self.output, " {value}"))?;
        writeln!(self.output)
    }

    /// Writes `key=(number)`, with the name the first time.
    fn name(&mut self, key: &str, kind: Kind, entry: Option<(usize, &str)>) -> io::Result<()> {
        let (number, name) = entry.map_or((1, ""), |(index, name)| (index + 2, name));
        if !self.defined.insert((kind, number)) {
            return writeln!(self.output, "{key}=({number})");
        }
        let name = one_line(name);
        writeln!(
            self.output,
            "{key}=({number}) {}",
            if name.is_empty() || name == marker::UNKNOWN { UNKNOWN } else { &name }
        )
    }

    fn file(&mut self, key: &str, file: Option<FileId>) -> io::Result<()> {
        self.name(key, Kind::File, file.map(|id| (id.index(), &*self.profile.files[id].path)))
    }

    /// The file that a function is listed under.
    fn home(&self, id: FunctionId) -> Option<FileId> {
        self.profile.functions[id].file.or_else(|| self.gathered.functions[id].sites.keys().next()?.file)
    }

    /// Names a function's module, file and self with these keys.
    fn introduce(&mut self, [module, file, name]: [&str; 3], id: FunctionId) -> io::Result<()> {
        let (profile, function) = (self.profile, &self.profile.functions[id]);
        self.name(module, Kind::Module, function.module.map(|id| (id.index(), &*profile.modules[id].path)))?;
        self.file(file, self.home(id))?;
        self.name(name, Kind::Function, Some((id.index(), &function.name)))
    }

    fn position(&self, Position { address, line, .. }: Position) -> String {
        if self.has_addresses { format!("{address:#x} {line}") } else { line.to_string() }
    }

    fn function(&mut self, id: FunctionId, entry: &Entry) -> io::Result<()> {
        writeln!(self.output)?;
        self.introduce(["ob", "fl", "fn"], id)?;
        if !entry.total.is_empty() {
            self.values(INCLUSIVE, &entry.total)?;
        }
        let (home, mut file) = (self.home(id), self.home(id));
        for (&position, site) in &entry.sites {
            if std::mem::replace(&mut file, position.file) != position.file {
                self.file(if file == home { "fe" } else { "fi" }, file)?;
            }
            self.site(id, position, site)?;
        }
        Ok(())
    }

    fn site(&mut self, function: FunctionId, position: Position, site: &Site) -> io::Result<()> {
        let here = self.position(position);
        if !site.own.is_empty() {
            self.values(&here, &site.own)?;
        }
        for (&callee, (calls, values)) in &site.calls {
            self.introduce(["cob", "cfi", "cfn"], callee)?;
            let start = self.gathered.functions[callee].sites.keys().next().copied().unwrap_or_default();
            let start = self.position(Position { line: self.profile.functions[callee].line, ..start });
            // Readers take the cost after a count of 0 for self cost.
            writeln!(self.output, "calls={} {start}", calls.max(&1))?;
            self.values(&here, values)?;
        }
        let executed = self.executions.and_then(|index| site.own.get(index));
        for (&(within, target), &taken) in &site.jumps {
            if target.file != position.file {
                self.file("jfi", target.file)?;
            }
            if within != function {
                self.name(
                    "jfn",
                    Kind::Function,
                    Some((within.index(), &self.profile.functions[within].name)),
                )?;
            }
            let counts = match executed.filter(|&&executed| executed > taken && site.jumps.len() == 1) {
                Some(executed) => format!("jcnd={taken}/{executed}"),
                None => format!("jump={taken}"),
            };
            let target = self.position(target);
            writeln!(self.output, "{counts} {target}\n{here}")?;
        }
        Ok(())
    }
}
