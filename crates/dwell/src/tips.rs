//! What to tell someone who types a command or a flag that dwell does not have.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Adds to an error what the user probably wants, where the parser has no better idea.
pub fn add(mut error: clap::Error) -> clap::Error {
    if let Some(tip) = for_command(&error).or_else(|| for_process(&error)) {
        error.remove(ContextKind::SuggestedSubcommand);
        let tip = dwell_render::names::printable(&tip).to_string();
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

fn for_command(error: &clap::Error) -> Option<String> {
    let word = error.get(ContextKind::InvalidSubcommand)?.to_string();
    Some(match word.as_str() {
        "stat" | "time" => "`dwell bench COMMAND` times a command and counts its events".to_owned(),
        "top" | "attach" => "`dwell record -p PID` records a process that is running".to_owned(),
        "script" | "convert" => "`dwell export` writes a profile in another format".to_owned(),
        _ if error.get(ContextKind::SuggestedSubcommand).is_some() && !word.contains('/') => return None,
        _ => format!("`dwell record -- {word}` profiles a program, and `dwell report {word}` reads a file"),
    })
}

fn for_process(error: &clap::Error) -> Option<String> {
    match (error.kind(), error.get(ContextKind::InvalidArg)?.to_string().as_str()) {
        (ErrorKind::UnknownArgument, "-p" | "--pid") => Some(
            "only `dwell record -p PID` joins a running process; views choose one with --process".to_owned(),
        ),
        (ErrorKind::ValueValidation, "--pid <PID>") => {
            Some("for a process with a known name, write `-p $(pidof -s NAME)`".to_owned())
        }
        _ => None,
    }
}
