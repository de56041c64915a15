//! The lines that name the current function, and those that give its costs, calls and jumps.

use dwell_profile::{
    Arc, FileId, Frame, Function, FunctionId, Jump, Location, LocationId, ModuleId, Profile, Sample,
    ThreadId, Total, last_component, marker,
};
use rustc_hash::FxHashMap;

use super::header::{Columns, Header, PARTS, Part};
use super::words::{self, Names, number, split, unexpected, words};
use super::writer::CREATOR;
use super::{INCLUSIVE, SIGNATURE, UNCOUNTED, UNKNOWN};
use crate::{Draft, Error, Result};

type Position = [u64; PARTS];

/// The position of a name in [`Body::spellings`].
type Name = usize;

/// Where costs fall.
#[derive(Clone, Copy, Default)]
struct Scope {
    module: Option<ModuleId>,
    /// The file that the function is in.
    home: Option<FileId>,
    /// The file that lines are in, which differs in inlined code.
    file: Option<FileId>,
    function: Option<FunctionId>,
}

/// What the lines before a call or a jump say of its target. What they leave out is as in the [`Scope`].
#[derive(Default)]
struct Target {
    module: Option<Option<ModuleId>>,
    file: Option<Option<FileId>>,
    name: Option<Name>,
}

/// A call or a jump, whose source is on the next line.
enum Pending {
    Call { callee: FunctionId, calls: u64 },
    Jump { to: LocationId, taken: u64 },
}

/// A file, as far as it has been read.
#[derive(Default)]
pub(super) struct Body {
    draft: Draft,
    header: Header,
    /// The current part's columns and thread, once its header is over.
    part: Option<(Columns, ThreadId)>,
    modules: Names<Option<ModuleId>>,
    files: Names<Option<FileId>>,
    names: Names<Name>,
    spellings: Vec<String>,
    spelled: FxHashMap<String, Name>,
    functions: FxHashMap<(Option<ModuleId>, Option<FileId>, Name), FunctionId>,
    arcs: FxHashMap<(LocationId, FunctionId, ThreadId), usize>,
    scope: Scope,
    called: Target,
    jumped: Target,
    pending: Option<Pending>,
    last: Position,
    /// The last cost line, by metric.
    values: Vec<u64>,
    /// The first event's costs since the last line of totals, or none if no cost line came since.
    unchecked: Option<u64>,
    is_inconsistent: bool,
    is_uncounted: bool,
}

impl Body {
    /// Takes in a line that is not blank.
    pub fn read(&mut self, line: &[u8]) -> Result<()> {
        if matches!(line[0], b'0'..=b'9' | b'+' | b'-' | b'*') {
            return self.costs(line);
        }
        if line[0] == b'#' {
            self.header.is_callgrind |= line == SIGNATURE.as_bytes();
            return line.strip_prefix(INCLUSIVE.as_bytes()).map_or(Ok(()), |values| self.total(values));
        }
        if self.pending.is_some() {
            return Err(unexpected("the position of the call or jump above", line));
        }
        let (key, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        match rest {
            [b'=', value @ ..] => self.specify(key, value),
            [b':', value @ ..] if key == b"totals" || (key == b"summary" && self.header.is_cachegrind()) => {
                let stated = words(value).next().map_or(Ok(0), number)?;
                self.is_inconsistent |= self.unchecked.take().is_some_and(|sum| sum != stated);
                Ok(())
            }
            [b':', value @ ..] => {
                self.is_uncounted |= line == UNCOUNTED.as_bytes();
                self.part = None;
                self.header.read(key, value.trim_ascii())
            }
            _ => Err(unexpected("costs, a name or a header line", line)),
        }
    }

    fn specify(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match key {
            b"ob" => self.scope.module = self.module(value),
            b"fl" => {
                self.scope.home = self.file(value)?;
                self.scope.file = self.scope.home;
            }
            b"fi" | b"fe" => self.scope.file = self.file(value)?,
            b"fn" => {
                let name = self.name(value)?;
                self.scope.file = self.scope.home;
                self.scope.function = Some(self.function(self.scope.module, self.scope.home, name));
            }
            b"cob" => self.called.module = Some(self.module(value)),
            b"cfi" | b"cfl" => self.called.file = Some(self.file(value)?),
            b"cfn" => self.called.name = Some(self.name(value)?),
            b"jfi" => self.jumped.file = Some(self.file(value)?),
            b"jfn" => self.jumped.name = Some(self.name(value)?),
            b"calls" => self.pending = Some(self.call(value)?),
            b"jump" | b"jcnd" => self.pending = Some(self.jump(value, key == b"jcnd")?),
            // With --mangle-names=no, these give the callers and the depth that set a function's copies apart.
            // A caller's name may be defined here, and is used here before Valgrind defines it.
            b"frfn" => _ = self.name(value),
            b"rec" => {}
            _ => return Err(unexpected("a known key before `=`", key)),
        }
        Ok(())
    }

    /// Early versions of callgrind number the unknown module without ever defining it.
    fn module(&mut self, text: &[u8]) -> Option<ModuleId> {
        let unknown = if self.header.creator.starts_with(CREATOR) { "" } else { marker::UNKNOWN };
        let define = |path: &str| self.draft.module_at(if path == UNKNOWN { unknown } else { path });
        self.modules.resolve(text, define).unwrap_or_else(|_| self.draft.module_at(unknown))
    }

    fn file(&mut self, text: &[u8]) -> Result<Option<FileId>> {
        self.files.resolve(text, |path| self.draft.file_at(if path == UNKNOWN { "" } else { path }))
    }

    fn name(&mut self, text: &[u8]) -> Result<Name> {
        self.names.resolve(text, |name| {
            *self.spelled.entry(name.to_owned()).or_insert_with_key(|name| {
                self.spellings.push(name.clone());
                self.spellings.len() - 1
            })
        })
    }

    fn function(&mut self, module: Option<ModuleId>, file: Option<FileId>, name: Name) -> FunctionId {
        // Cachegrind lists a function again under each file that is inlined into it.
        let file = file.filter(|_| !self.header.is_cachegrind());
        *self.functions.entry((module, file, name)).or_insert_with(|| {
            let name = match self.spellings[name].as_str() {
                UNKNOWN | "" => marker::UNKNOWN,
                name => name,
            };
            self.draft.function(Function { name: name.to_owned(), module, file, line: 0 })
        })
    }

    fn current(&self) -> Result<FunctionId> {
        self.scope.function.ok_or_else(|| Error::new("costs come before any `fn=` line"))
    }

    /// Reads a position. It is relative to that of the last cost line, even after a call's or a jump's.
    fn position<'a>(&self, words: &mut impl Iterator<Item = &'a [u8]>) -> Result<Position> {
        let mut position = self.last;
        for part in &mut position[..self.header.positions.len()] {
            *part =
                words::position(words.next().ok_or_else(|| Error::new("the position is cut short"))?, *part)?;
        }
        Ok(position)
    }

    fn part_of(&self, position: Position, wanted: Part) -> u64 {
        self.header.positions.iter().position(|&part| part == wanted).map_or(0, |index| position[index])
    }

    fn line_of(&self, position: Position) -> u32 {
        u32::try_from(self.part_of(position, Part::Line)).unwrap_or(0)
    }

    fn location(&mut self, function: FunctionId, file: Option<FileId>, position: Position) -> LocationId {
        let frames = vec![Frame { function, file, line: self.line_of(position) }];
        let module = self.draft.profile.functions[function].module;
        let address = self.part_of(position, Part::Address);
        self.draft.location(Location { module, address, frames })
    }

    fn call(&mut self, text: &[u8]) -> Result<Pending> {
        let mut words = words(text);
        let calls = number(words.next().unwrap_or_default())?;
        let name = self.called.name.ok_or_else(|| Error::new("a call comes before any `cfn=` line"))?;
        let module = self.called.module.take().unwrap_or(self.scope.module);
        let file = self.called.file.take().unwrap_or(self.scope.file);
        let callee = self.function(module, file, name);
        // Some writers leave the target out, and nothing but the line of the definition depends on it.
        if let Ok(line) = self.position(&mut words).map(|position| self.line_of(position)) {
            let known = &mut self.draft.profile.functions[callee].line;
            *known = if *known == 0 { line } else { *known };
        }
        Ok(Pending::Call { callee, calls: if self.is_uncounted { 0 } else { calls } })
    }

    /// Valgrind writes a branch's counts as `taken/executed`, and its manual as `executed taken`.
    fn jump(&mut self, text: &[u8], is_conditional: bool) -> Result<Pending> {
        let mut words = words(text);
        let first = words.next().unwrap_or_default();
        let taken = number(match split(first, b'/') {
            Some((taken, _)) => taken,
            None if is_conditional => words.next().unwrap_or_default(),
            None => first,
        })?;
        let Target { file, name, .. } = std::mem::take(&mut self.jumped);
        let file = file.unwrap_or(self.scope.file);
        let function = match name {
            Some(name) => self.function(self.scope.module, file, name),
            None => self.current()?,
        };
        let position = self.position(&mut words)?;
        Ok(Pending::Jump { to: self.location(function, file, position), taken })
    }

    /// Fills [`Self::values`], and returns whose they are.
    fn read_values<'a>(&mut self, mut words: impl Iterator<Item = &'a [u8]>) -> Result<ThreadId> {
        let (columns, thread) = match &self.part {
            Some(part) => part,
            None => {
                let Header { pid, thread, command, .. } = &self.header;
                let name = command.first().map_or("", |path| last_component(path));
                self.draft.process(*pid, name);
                let thread = self.draft.thread(*pid, *thread, if *thread > 0 { name } else { "" });
                self.part.insert((self.header.columns(&mut self.draft)?, thread))
            }
        };
        self.values.clear();
        self.values.resize(self.draft.profile.metrics.len(), 0);
        for (column, word) in columns.iter().zip(&mut words) {
            let value = if word == b"." { 0 } else { number(word)? };
            for &(metric, factor) in column {
                self.values[metric] = self.values[metric].saturating_add(value.saturating_mul(factor));
            }
        }
        words.next().map_or(Ok(*thread), |_| Err(Error::new("the line has more costs than there are events")))
    }

    fn costs(&mut self, line: &[u8]) -> Result<()> {
        let mut words = words(line);
        self.last = self.position(&mut words)?;
        let thread = self.read_values(words)?;
        let location = self.location(self.current()?, self.scope.file, self.last);
        let (draft, values) = (&mut self.draft, &self.values);
        match self.pending.take() {
            Some(Pending::Call { callee, calls }) => {
                let arcs = &mut draft.profile.arcs;
                let index = *self.arcs.entry((location, callee, thread)).or_insert_with(|| {
                    arcs.push(Arc {
                        caller: location,
                        callee,
                        thread: Some(thread),
                        calls: 0,
                        values: vec![],
                    });
                    arcs.len() - 1
                });
                let arc = &mut arcs[index];
                arc.calls = arc.calls.saturating_add(calls);
                arc.values.resize(values.len(), 0);
                arc.values.iter_mut().zip(values).for_each(|(sum, &value)| *sum = sum.saturating_add(value));
                return Ok(());
            }
            Some(Pending::Jump { to, taken }) => {
                draft.profile.jumps.push(Jump { from: location, to, thread: Some(thread), taken });
            }
            None => {}
        }
        let first = self.part.as_ref().map_or(0, |(columns, _)| values[columns[0][0].0]);
        self.unchecked = Some(self.unchecked.unwrap_or(0).saturating_add(first));
        if values.iter().all(|&value| value == 0) {
            return Ok(());
        }
        let stack = draft.stack(None, location);
        let sample = Sample { observations: 0, ..draft.thread_sample(stack, thread) };
        draft.sum(sample, values)
    }

    fn total(&mut self, text: &[u8]) -> Result<()> {
        let thread = Some(self.read_values(words(text))?);
        let total = Total { function: self.current()?, thread, values: self.values.clone() };
        self.draft.profile.totals.push(total);
        Ok(())
    }

    /// The profile, or why the file cannot end here.
    pub fn finish(mut self) -> Result<Profile> {
        let Header { creator, .. } = &self.header;
        let tool = if self.header.is_cachegrind() { "cachegrind" } else { "callgrind" };
        let ends_in_totals =
            self.header.is_cachegrind() || [tool, CREATOR].iter().any(|name| creator.starts_with(name));
        if self.pending.is_some() || (ends_in_totals && self.unchecked.is_some()) {
            return Err(Error::new("the file is cut short before its totals"));
        }
        self.header.columns(&mut self.draft).map_err(|_| Error::new("the file has no `events:` line"))?;
        if self.is_inconsistent {
            self.draft.note("The costs in this file do not add up to the totals that it states.");
        }
        let mut profile = self.draft.finish();
        // A later part may have brought more events.
        let lists = profile.arcs.iter_mut().map(|arc| &mut arc.values);
        let lists = lists.chain(profile.totals.iter_mut().map(|total| &mut total.values));
        lists.for_each(|values| values.resize(profile.metrics.len(), 0));
        (profile.run.command, profile.run.sampler) = (self.header.command, tool.to_owned());
        Ok(profile)
    }
}
