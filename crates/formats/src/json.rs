//! Tells the JSON formats apart, by their top-level keys: these can lie anywhere in the file.

use dwell_profile::Profile;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Error, Input, Result, Symbols, cpuprofile, firefox, speedscope};

#[derive(Deserialize)]
struct Keys {
    profiles: Option<IgnoredAny>,
    nodes: Option<IgnoredAny>,
    head: Option<IgnoredAny>,
    threads: Option<IgnoredAny>,
    profile: Option<IgnoredAny>,
}

/// Whether a file that begins with these bytes is a JSON object.
pub fn recognise(head: &[u8]) -> bool {
    let inside = head.trim_ascii_start().strip_prefix(b"{");
    inside.is_some_and(|inside| matches!(inside.trim_ascii_start().first(), None | Some(b'"' | b'}')))
}

/// Reads a profile in any of the JSON formats.
pub fn read(input: &mut Input, symbols: &mut dyn Symbols) -> Result<Profile> {
    let text = input.read_all()?;
    let keys: Keys = parse(&text)?;
    let (format, outcome) = match keys {
        Keys { profiles: Some(_), .. } => ("speedscope", speedscope::read(&text)),
        Keys { nodes: Some(_), .. } => ("cpuprofile", cpuprofile::read(&text)),
        Keys { head: Some(_), .. } => ("cpuprofile", cpuprofile::read_nested(&text)),
        Keys { threads: Some(_), .. } => ("Firefox Profiler", firefox::read(&text, symbols)),
        Keys { profile: Some(_), .. } => ("Firefox Profiler", firefox::read_wrapped(&text)),
        _ => return Err(Error::new("it is not a speedscope, Firefox Profiler or .cpuprofile file")),
    };
    outcome.map_err(|error| error.in_format(format))
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        let message = error.to_string();
        let cause = message.strip_suffix(&format!(" at line {line} column {column}")).unwrap_or(&message);
        let cause = if error.is_eof() { "the file is cut short" } else { cause };
        Error::at_line(line as u64, format!("column {column}: {cause}"))
    })
}

/// The entry that an index in the file refers to.
pub(crate) fn entry<'a, T>(table: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    table.get(index).ok_or_else(|| Error::new(format!("there is no {what} {index}, only {}", table.len())))
}

/// A number of the file times `scale`, as a whole number.
pub(crate) fn scaled(value: f64, scale: f64) -> Result<u64> {
    let product = (value * scale).round();
    match (0.0..u64::MAX as f64).contains(&product) {
        true => Ok(product as u64),
        false => Err(Error::new(format!("the value {value:?} is negative or too large"))),
    }
}

/// The path in a script's address, where it is a local file.
pub(crate) fn script_path(url: &str) -> &str {
    url.strip_prefix("file://").unwrap_or(url)
}
