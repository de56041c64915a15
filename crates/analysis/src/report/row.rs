//! One function, line or other thing with its cost, as every view lists it.

use dwell_profile::{FileId, FunctionId, Profile};

use crate::{Measure, Share, Weight};

/// What a row is about. Fields that do not apply are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    /// The name to show.
    pub name: String,
    /// The short name of the module.
    pub module: String,
    /// The source file.
    pub file: Option<String>,
    /// The source line.
    pub line: Option<u32>,
    /// For a line, the function that it is in.
    pub function: Option<String>,
    /// For a thread or process, its id.
    pub id: Option<u32>,
}

impl Subject {
    /// A function, with the place of its definition.
    pub fn function(profile: &Profile, id: FunctionId) -> Self {
        let function = &profile.functions[id];
        Self {
            name: function.name.clone(),
            module: profile.module_name(id).to_owned(),
            file: function.file.map(|file| profile.files[file].path.clone()),
            line: Some(function.line).filter(|&line| line > 0),
            ..Self::default()
        }
    }

    /// A line of a function.
    pub fn line(profile: &Profile, function: FunctionId, file: FileId, line: u32) -> Self {
        let (path, within) = (&profile.files[file].path, Self::function(profile, function));
        Self {
            name: format!("{path}:{line}"),
            file: Some(path.clone()),
            line: Some(line),
            function: Some(within.name),
            ..within
        }
    }

    pub(super) fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(super) fn task(name: &str, id: u32) -> Self {
        Self { id: Some(id), ..Self::named(format!("{name} ({id})")) }
    }
}

/// One line of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// What it is about.
    pub subject: Subject,
    /// The samples on which it is innermost.
    pub own: Weight,
    /// The samples on which it appears, each counted once.
    pub inclusive: Weight,
    /// The share of `inclusive` in the total: the residency.
    pub share: Share,
    /// How often it was called, where the profile counts calls.
    pub calls: Option<u64>,
}

impl Row {
    /// The row of one function.
    pub fn of_function(measure: &Measure, id: FunctionId) -> Self {
        let row = measure.functions()[id].row(measure, Subject::function(measure.profile, id));
        Self { calls: measure.calls_of(id), ..row }
    }
}
