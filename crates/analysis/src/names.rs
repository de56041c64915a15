//! Matches what a user types against the names in a profile.

use dwell_profile::{FunctionId, Profile, Table};
use regex_lite::Regex;

use crate::Error;

pub(crate) const SUGGESTIONS: usize = 3;
/// Names are compared and suggested by at most this many characters, since some run to kilobytes.
const COMPARED_CHARS: usize = 100;

/// A C++ name without its parameter list and qualifiers. Other names are unchanged.
pub fn without_parameters(name: &str) -> &str {
    let qualifiers =
        |text: &str| text.split(' ').all(|word| matches!(word, "" | "const" | "volatile" | "&" | "&&"));
    let Some(close) = name.rfind(')').filter(|&close| qualifiers(&name[close + 1..])) else { return name };
    let mut depth = 0;
    for (at, byte) in name[..=close].bytes().enumerate().rev() {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        if depth == 0 {
            let stem = &name[..at];
            return if stem.is_empty() || stem.ends_with("operator") || stem.ends_with(' ') {
                name
            } else {
                stem
            };
        }
    }
    name
}

/// Which of `names` the pattern selects, by the first of these rules that selects any:
/// the whole name, the name after a `::` or `.`, a literal part of it, a regular expression.
pub fn select<'a>(pattern: &str, names: impl Iterator<Item = &'a str> + Clone) -> Vec<bool> {
    // A marker such as `[stitched]` that this profile lacks must not turn into a class of letters.
    let is_marker = pattern
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .is_some_and(|name| name.chars().all(|it| it.is_ascii_lowercase() || it == ' '));
    let regex = std::cell::LazyCell::new(|| Regex::new(pattern).ok().filter(|_| !is_marker));
    let rules: [&dyn Fn(&str) -> bool; 4] = [
        &|name| name == pattern || without_parameters(name) == pattern,
        &|name| {
            without_parameters(name).strip_suffix(pattern).is_some_and(|scope| scope.ends_with([':', '.']))
        },
        &|name| name.contains(pattern),
        &|name| regex.as_ref().is_some_and(|regex| regex.is_match(name)),
    ];
    let mut selected = Vec::new();
    for rule in rules {
        selected = names.clone().map(rule).collect();
        if selected.contains(&true) {
            break;
        }
    }
    selected
}

/// Which functions the pattern selects: all of a library or of a module such as `[kernel]`, if it is the name of one,
/// and otherwise by the rules of [`select`]. A program's own name is too often a part of its functions' names.
pub fn functions(profile: &Profile, pattern: &str) -> Table<FunctionId, bool> {
    let is_library = pattern.starts_with('[') || pattern.contains(".so");
    if is_library && profile.modules.iter().any(|module| module.name() == pattern) {
        return profile.functions.ids().map(|id| profile.module_name(id) == pattern).collect();
    }
    select(pattern, function_names(profile)).into_iter().collect()
}

/// Whether the function has no symbol, and is called `module+0xSTART` instead.
pub(crate) fn is_unnamed(profile: &Profile, id: FunctionId) -> bool {
    let offset = profile.functions[id].name.strip_prefix(profile.module_name(id));
    offset.is_some_and(|offset| offset.starts_with("+0x"))
}

/// The name of each function.
pub fn function_names(profile: &Profile) -> impl Iterator<Item = &str> + Clone {
    profile.functions.iter().map(|function| function.name.as_str())
}

/// The error for a name that matches none of `names`, with the most similar of them.
pub fn no_match<'a>(kind: &'static str, wanted: &str, names: impl Iterator<Item = &'a str>) -> Error {
    let clip = |name: &str| name.chars().take(COMPARED_CHARS).collect::<String>();
    let clipped = clip(wanted);
    let score = |name: &'a str| {
        let name = without_parameters(name);
        let likeness = |part: &str| strsim::jaro_winkler(&clipped, &clip(part));
        (likeness(name).max(likeness(name.rsplit("::").next().unwrap_or(name))), name)
    };
    let mut scored: Vec<_> = names.map(score).collect();
    scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    let nearest = scored.iter().take(SUGGESTIONS).map(|(_, name)| clip(name)).collect();
    Error::NoMatch { kind, wanted: wanted.to_owned(), nearest }
}
