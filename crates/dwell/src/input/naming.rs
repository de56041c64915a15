//! Names the bare addresses of other tools' files from the binaries on this machine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use dwell_binary::{Binary, DebugSearch, Symbolizer};
use dwell_formats::{Address, BareAddress, Symbols};
use dwell_profile::{Builder, Location, Module, Note};

/// A note names at most this many binaries.
const NAMED_BINARIES: usize = 3;

/// The flag `--binary`.
pub struct Binaries(pub Vec<PathBuf>);

impl Binaries {
    const FLAG: &str = "binary";
}

impl clap::Args for Binaries {
    fn augment_args(command: clap::Command) -> clap::Command {
        // A command may give the flag a meaning of its own.
        if command.get_arguments().any(|argument| argument.get_id() == Self::FLAG) {
            return command;
        }
        let flag = clap::Arg::new(Self::FLAG).long(Self::FLAG).value_name("PATH").help_heading(None);
        let flag = flag.action(clap::ArgAction::Append).value_parser(clap::value_parser!(PathBuf));
        command.arg(
            flag.help("The program or a library, for a file that holds bare addresses, such as gmon.out"),
        )
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Binaries {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let paths = matches.try_get_many(Self::FLAG).ok().flatten();
        Ok(Self(paths.into_iter().flatten().cloned().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

/// The binaries of one profile.
pub struct Naming {
    given: Vec<Arc<Binary>>,
    modules: HashMap<Module, Option<(Arc<Binary>, Symbolizer)>>,
    /// The names of the modules whose addresses stay bare, and of those among them that were rebuilt.
    missing: Vec<String>,
    rebuilt: Vec<String>,
}

impl Naming {
    /// Opens the binaries that the user named.
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        let open = |path: &PathBuf| {
            let binary = Binary::open(&std::path::absolute(path)?, DebugSearch::for_import());
            binary.map(Arc::new).with_context(|| format!("--binary {}", path.display()))
        };
        let given = paths.iter().map(open).collect::<Result<_>>()?;
        Ok(Self { given, modules: HashMap::new(), missing: Vec::new(), rebuilt: Vec::new() })
    }

    /// Says which addresses stayed bare, and why.
    pub fn into_notes(self) -> impl Iterator<Item = Note> {
        let causes = [
            (self.missing, "not found; name it with --binary"),
            (self.rebuilt, "another build is here; name the recorded one with --binary"),
        ];
        causes.into_iter().filter(|(names, _)| !names.is_empty()).map(|(mut names, cause)| {
            if names.len() > NAMED_BINARIES {
                let more = names.drain(NAMED_BINARIES..).count();
                names.push(format!("{more} more"));
            }
            Note {
                about: None,
                text: format!("No names for the addresses in {}: {cause}.", names.join(", ")),
            }
        })
    }

    /// A build-id decides if there is one. Otherwise what the user named comes before the recorded path.
    pub fn find(&mut self, module: &Module, is_program: bool) -> Option<Arc<Binary>> {
        let has_id = !module.build_id.is_empty();
        let same_build = |binary: &Arc<Binary>| !has_id || binary.module().build_id == module.build_id;
        let given = || self.given.iter().cloned();
        let by_id = given().filter(|binary| has_id && same_build(binary));
        let by_name = given().filter(|binary| binary.name() == module.name());
        let program = given().filter(|binary| is_program && !binary.name().contains(".so"));
        let recorded = || Binary::open(Path::new(&module.path), DebugSearch::for_import()).ok().map(Arc::new);
        let mut candidates =
            by_id.chain(by_name).chain(program).chain(std::iter::once_with(recorded).flatten()).peekable();
        let any = candidates.peek().is_some();
        let found = candidates.find(same_build);
        // A name such as `[vdso]` has no file that the user could give.
        if found.is_none() && !module.path.starts_with('[') && (is_program || !module.path.is_empty()) {
            let name = if module.path.is_empty() { "the program" } else { module.name() };
            if any { &mut self.rebuilt } else { &mut self.missing }.push(name.to_owned());
        }
        found
    }
}

impl Symbols for Naming {
    fn locate(&mut self, bare: BareAddress, builder: &mut Builder) -> Option<Location> {
        if !self.modules.contains_key(bare.module) {
            let found = self.find(bare.module, bare.is_program);
            let opened = found.map(|binary| (binary.clone(), Symbolizer::new(binary, builder)));
            self.modules.insert(bare.module.clone(), opened);
        }
        let (binary, symbolizer) = self.modules.get_mut(bare.module)?.as_mut()?;
        let address = match bare.address {
            Address::Linked(address) => address,
            Address::FromBase(offset) => binary.base()?.checked_add(offset)?,
            Address::FileOffset(offset) => binary.code_address(offset)?,
        };
        Some(symbolizer.location(address, builder))
    }
}
