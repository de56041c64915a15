//! What to tell someone who types a command that dwell does not have.

use clap::error::{ContextKind, ContextValue};

/// Adds to an error about an unknown command what the user probably wants. A misspelling has its tip already.
pub fn add(mut error: clap::Error) -> clap::Error {
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand) else { return error };
    let tip = match word.as_str() {
        "stat" | "time" => "`dwell bench COMMAND` times a command and counts its events".to_owned(),
        "top" | "attach" => "`dwell record -p PID` records a process that is running".to_owned(),
        "script" | "convert" => "`dwell export` writes a profile in another format".to_owned(),
        _ if error.get(ContextKind::SuggestedSubcommand).is_some() && !word.contains('/') => return error,
        _ => format!("`dwell record -- {word}` profiles a program, and `dwell report {word}` reads a file"),
    };
    error.remove(ContextKind::SuggestedSubcommand);
    let tip = dwell_render::names::printable(&tip).to_string();
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}
