//! From what the user typed to the words that are run.

use crate::Error;

/// Characters that mean something to a shell outside quotes.
const OPERATORS: &str = "|&;<>()$`*?[\n";
/// First words that only a shell can run.
const BUILTINS: &str = "! . : alias case cd command eval exec exit export for if read set source trap type \
                        ulimit umask unset until wait while {";
/// Parameter lists multiply; beyond this a table helps nobody.
pub const MOST_JOBS: usize = 1000;

/// Whether commands go through a shell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Shell {
    /// `sh`, for those that use its syntax.
    #[default]
    WhereNeeded,
    /// Never: commands are only split into words.
    Never,
    /// Always this one, which may have arguments.
    Always(String),
}

/// A command line, ready to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation {
    /// As the user gave it.
    pub text: String,
    /// It runs in a shell, whose start is part of its time.
    pub in_shell: bool,
    pub(crate) words: Vec<String>,
}

impl Invocation {
    /// Splits a command line, or hands it to a shell.
    pub fn new(text: &str, shell: &Shell) -> Result<Self, Error> {
        let split = |text: &str| match shlex::split(text) {
            None => Err(Error::Request(format!("`{text}` has an unclosed quote or ends in a backslash"))),
            Some(words) if words.is_empty() => Err(Error::Request("a command is empty".into())),
            Some(words) => Ok(words),
        };
        let shell = match shell {
            Shell::Always(shell) => Some(shell.as_str()),
            Shell::WhereNeeded if needs_shell(text) => Some("/bin/sh"),
            _ => None,
        };
        let mut words = split(shell.unwrap_or(text))?;
        words.extend(shell.into_iter().flat_map(|_| ["-c".to_owned(), text.to_owned()]));
        Ok(Self { text: text.to_owned(), in_shell: shell.is_some(), words })
    }
}

fn needs_shell(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if first.split_once('=').is_some_and(|(name, _)| is_variable(name))
        || BUILTINS.split(' ').any(|builtin| builtin == first)
    {
        return true;
    }
    let (mut quote, mut previous) = (None, ' ');
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (Some(_), '$' | '`') => return true,
            (None, '\'' | '"') => quote = Some(character),
            (None, '~') if previous.is_whitespace() => return true,
            (None, _) if OPERATORS.contains(character) => return true,
            _ => {}
        }
        previous = character;
    }
    false
}

/// One contender.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// What reports and baselines call it.
    pub name: String,
    /// What is timed.
    pub command: Invocation,
    /// What runs, untimed, before each run of the command.
    pub prepare: Option<Invocation>,
    /// What must have run before it, with no other setup since.
    pub setup: Option<Invocation>,
    /// What runs when its setup is no longer needed.
    pub cleanup: Option<Invocation>,
    /// The name and value of each parameter.
    pub parameters: Vec<(String, String)>,
}

/// Command lines in which `{name}` stands for a parameter.
#[derive(Clone, Debug, Default)]
pub struct Templates {
    /// What is timed.
    pub commands: Vec<String>,
    /// Names for the commands: none, or one each.
    pub names: Vec<String>,
    /// Preparations: none, one for all commands, or one each.
    pub prepare: Vec<String>,
    /// The setup of all commands.
    pub setup: Option<String>,
    /// The cleanup of all commands.
    pub cleanup: Option<String>,
    /// Each parameter's name and values.
    pub parameters: Vec<(String, Vec<String>)>,
    /// How all of them are run.
    pub shell: Shell,
}

impl Templates {
    /// One job for each command and each combination of values.
    pub fn expand(&self) -> Result<Vec<Job>, Error> {
        self.check().map_err(Error::Request)?;
        let mut combinations = vec![Vec::new()];
        for (name, values) in &self.parameters {
            let extended = values.iter().flat_map(|value| {
                combinations
                    .iter()
                    .map(move |earlier| [&earlier[..], &[(name.clone(), value.clone())]].concat())
            });
            combinations = extended.collect();
        }
        let indices = 0..self.commands.len();
        combinations.iter().flat_map(|values| indices.clone().map(|index| self.job(index, values))).collect()
    }

    fn check(&self) -> Result<(), String> {
        let commands = self.commands.len();
        if ![0, commands].contains(&self.names.len()) {
            return Err(format!("give --command-name once for each command ({commands}), or not at all"));
        }
        if ![0, 1, commands].contains(&self.prepare.len()) {
            return Err(format!("give --prepare once, or once for each command ({commands})"));
        }
        for (index, (name, _)) in self.parameters.iter().enumerate() {
            if self.parameters[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(format!("the parameter `{name}` has two lists"));
            }
        }
        match self.parameters.iter().fold(commands, |jobs, (_, values)| jobs.saturating_mul(values.len())) {
            1..=MOST_JOBS => Ok(()),
            jobs => Err(format!("that makes {jobs} commands; dwell compares 1 to {MOST_JOBS}")),
        }
    }

    fn job(&self, index: usize, parameters: &[(String, String)]) -> Result<Job, Error> {
        let invocation = |template: &String| Invocation::new(&fill(template, parameters), &self.shell);
        let title = self.names.get(index).unwrap_or(&self.commands[index]);
        // Jobs that differ only in their preparation still need names of their own.
        let unseen = parameters.iter().filter(|(name, _)| !title.contains(&format!("{{{name}}}")));
        let suffix: String = unseen.map(|(name, value)| format!(" ({name} = {value})")).collect();
        Ok(Job {
            name: fill(title, parameters) + &suffix,
            command: invocation(&self.commands[index])?,
            prepare: self.prepare.get(index).or(self.prepare.first()).map(invocation).transpose()?,
            setup: self.setup.as_ref().map(invocation).transpose()?,
            cleanup: self.cleanup.as_ref().map(invocation).transpose()?,
            parameters: parameters.to_vec(),
        })
    }
}

/// Replaces in one pass, so that braces in a value stay as they are.
fn fill(template: &str, parameters: &[(String, String)]) -> String {
    let mut pieces = template.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |filled, piece| {
        let replaced = piece.split_once('}').and_then(|(wanted, rest)| {
            parameters.iter().find(|(name, _)| name == wanted).map(|(_, value)| format!("{value}{rest}"))
        });
        filled + &replaced.unwrap_or_else(|| format!("{{{piece}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_shell_syntax_gets_a_shell() {
        for plain in ["ls -l", "grep 'a|b$' \"x;y\"", r"echo \* HEAD~1", "./app --level=3", "xargs -I{} a"] {
            assert!(!needs_shell(plain), "{plain}");
        }
        for script in ["a | b", "a > f", "echo \"$HOME\"", "ls *.c", "X=1 app", "cd d", "ls ~/d", "exit 1"] {
            assert!(needs_shell(script), "{script}");
        }
    }

    #[test]
    fn values_are_not_filled_in_again() {
        let parameters = [("a".into(), "{b}".into()), ("b".into(), "2".into())];
        assert_eq!(fill("{a} {{b}} {c} {", &parameters), "{b} {2} {c} {");
    }
}
