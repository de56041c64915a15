//! Checks the examples in `--help` against the flags that exist.

use clap::{CommandFactory, Parser};

use crate::Cli;

/// The words of each call of dwell under the heading `Example:` or `Examples:`.
fn examples(command: &clap::Command) -> Vec<Vec<String>> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default().replace("\\\n", " ");
    let lines = help.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
    let calls = lines.flat_map(|line| line.split(" && ")).map(|call| {
        let call = call.replacen("cargo dwell", "dwell cargo", 1);
        let words = shlex::split(&call).unwrap_or_else(|| panic!("`{call}` has an unclosed quote"));
        words.into_iter().take_while(|word| ![">", "|"].contains(&word.as_str())).collect::<Vec<_>>()
    });
    calls.filter(|words| words.first().is_some_and(|program| program == "dwell")).collect()
}

#[test]
fn no_two_flags_clash() {
    Cli::command().debug_assert();
}

#[test]
fn every_command_has_an_example_of_itself() {
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        assert!(examples(command).iter().any(|words| words[1] == name), "dwell {name} has no example");
    }
}

#[test]
fn every_example_parses() {
    let root = Cli::command();
    for words in root.get_subcommands().chain([&root]).flat_map(examples) {
        if let Err(error) = Cli::try_parse_from(&words) {
            panic!("{}\n{error}", words.join(" "));
        }
    }
}
