//! Finds the one function or line that a view is about.

use std::cmp::Reverse;

use dwell_profile::{FileId, Frame, FunctionId, Profile, Table};

use crate::{Error, Measure, Weight, names};

/// An error lists at most this many matches.
pub const LISTED_MATCHES: usize = 20;

/// A function or a source line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Focus {
    /// A function, inlined copies included.
    Function(FunctionId),
    /// A line of a file. One path has several ids if its content changed during the recording.
    Line(Vec<FileId>, u32),
}

impl Focus {
    /// Reads `FILE:LINE` or a function's name. Without either, it takes the hottest function.
    pub fn find(measure: &Measure, wanted: Option<&str>) -> Result<Self, Error> {
        let Some(wanted) = wanted else { return hottest(measure).map(Self::Function) };
        let as_line = wanted.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
        match as_line {
            // Frames of scripts and of `name@file:line` spellings end in a number too.
            Some((path, line)) if matching(measure.profile, wanted).is_empty() => {
                find_line(measure, wanted, path, line)
            }
            _ => function(measure, wanted).map(Self::Function),
        }
    }

    /// Whether the frame is in this function or on this line.
    pub fn holds(&self, frame: Frame) -> bool {
        match self {
            Self::Function(function) => frame.function == *function,
            Self::Line(files, line) => {
                frame.line == *line && frame.file.is_some_and(|id| files.contains(&id))
            }
        }
    }
}

/// The function with the most self cost. A marker is taken only if there is nothing else.
pub fn hottest(measure: &Measure) -> Result<FunctionId, Error> {
    measure.require_samples()?;
    let profile = measure.profile;
    let mut own = profile.functions.map(|_| 0);
    for (stack, weight) in measure.own.entries().filter(|(_, weight)| weight.value > 0) {
        own[profile.leaf(stack).innermost().function] += weight.value;
    }
    let is_real = |id: FunctionId| !profile.functions[id].name.starts_with('[');
    let best = own.entries().max_by_key(|&(id, &own)| (own > 0 && is_real(id), own, Reverse(id)));
    Ok(best.expect("a profile with samples has a function").0)
}

/// The one function with any cost that `wanted` selects, by the rules of [`names::select`].
///
/// Functions of one name are told apart as `name@module`, `name@file` or `name@file:line`.
pub fn function(measure: &Measure, wanted: &str) -> Result<FunctionId, Error> {
    let profile = measure.profile;
    let mut found = matching(profile, wanted);
    if found.is_empty() {
        return Err(names::no_match("function", wanted, names::function_names(profile)));
    }
    let costs = measure.functions();
    found.retain(|&id| costs[id].inclusive.value > 0 || measure.calls_of(id).is_some());
    let spell = |id: FunctionId| {
        let name = &profile.functions[id].name;
        let namesakes = found.iter().filter(|&&other| other != id && profile.functions[other].name == *name);
        let is_unique =
            |place: &String| !namesakes.clone().any(|&other| places(profile, other).contains(place));
        match places(profile, id).into_iter().find(is_unique) {
            Some(place) if namesakes.clone().next().is_some() => format!("{name}@{place}"),
            _ => name.clone(),
        }
    };
    let weighted = found.iter().map(|&id| (id, costs[id].inclusive)).collect();
    only_one(measure, "function", wanted, weighted, spell)
}

/// What may follow `@`, from the shortest spelling to the most precise.
fn places(profile: &Profile, id: FunctionId) -> Vec<String> {
    let function = &profile.functions[id];
    let module = function.module.map(|module| &profile.modules[module]);
    let file = function.file.map(|file| &profile.files[file]);
    let places = [
        module.map(|module| module.name().to_owned()),
        file.map(|file| file.name().to_owned()),
        file.map(|file| format!("{}:{}", file.name(), function.line)),
        module.map(|module| module.path.clone()),
        file.map(|file| file.path.clone()),
        Some(format!("#{}", dwell_profile::Id::index(id))),
    ];
    places.into_iter().flatten().collect()
}

fn matching(profile: &Profile, wanted: &str) -> Vec<FunctionId> {
    let selected = |pattern| {
        let table: Table<FunctionId, bool> = names::functions(profile, pattern);
        table.ids().filter(move |&id| table[id])
    };
    let found: Vec<_> = selected(wanted).collect();
    match wanted.rsplit_once('@') {
        Some((name, place)) if found.is_empty() => {
            selected(name).filter(|&id| places(profile, id).iter().any(|known| known == place)).collect()
        }
        _ => found,
    }
}

fn find_line(measure: &Measure, wanted: &str, path: &str, line: u32) -> Result<Focus, Error> {
    let files = &measure.profile.files;
    let ends_with_path = |full: &str| std::path::Path::new(full).ends_with(path.trim_start_matches("./"));
    let named = files.map(|file| ends_with_path(&file.path));
    if !named.contains(&true) {
        return Err(names::no_match("file", path, files.iter().map(|file| file.name())));
    }
    let costs = measure.residency(|_, frame| {
        frame.file.filter(|&id| named[id] && frame.line > 0).map(|id| (files[id].path.as_str(), frame.line))
    });
    let lines = costs.iter().filter_map(|&(key, cost)| Some((key?, cost.inclusive)));
    let on_line: Vec<_> = lines.clone().filter(|&((_, at), _)| at == line).collect();
    if on_line.is_empty() {
        let mut near: Vec<_> = lines.map(|((_, at), _)| at).collect();
        near.sort_unstable_by_key(|&at| (at.abs_diff(line), at));
        near.dedup();
        let nearest = near.iter().take(names::SUGGESTIONS).map(|at| format!("{path}:{at}")).collect();
        return Err(Error::NoMatch { kind: "sampled line", wanted: wanted.to_owned(), nearest });
    }
    let (path, _) = only_one(measure, "line", wanted, on_line, |(path, line)| format!("{path}:{line}"))?;
    Ok(Focus::Line(files.ids().filter(|&id| files[id].path == path).collect(), line))
}

fn only_one<T: Copy>(
    measure: &Measure,
    kind: &'static str,
    wanted: &str,
    mut found: Vec<(T, Weight)>,
    spell: impl Fn(T) -> String,
) -> Result<T, Error> {
    match found[..] {
        [] => Err(Error::Unsampled(wanted.to_owned())),
        [(only, _)] => Ok(only),
        _ => {
            found.sort_by_key(|(_, weight)| Reverse(weight.value));
            let listed = found.iter().take(LISTED_MATCHES);
            let matches =
                listed.map(|&(it, weight)| (spell(it), weight.fraction_of(measure.total))).collect();
            Err(Error::Ambiguous { kind, wanted: wanted.to_owned(), count: found.len(), matches })
        }
    }
}
