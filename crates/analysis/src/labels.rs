//! The labels that tell runs and hosts apart in a merged profile.

use dwell_profile::{Process, ProcessId, Profile, Table};

use crate::{Data, Error, names};

/// Stands for the value of a label that a process does not have.
pub const UNLABELLED: &str = "[no label]";

/// The value that a process has for `key`.
pub(crate) fn value<'p>(process: &'p Process, key: &str) -> Option<&'p str> {
    process.labels.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
}

/// Fails unless some process has a label with this key. `wanted` says what needs it.
pub(crate) fn require_key(profile: &Profile, key: &str, wanted: &'static str) -> Result<(), Error> {
    Data::Labels.require(profile, wanted)?;
    let keys = profile.processes.iter().flat_map(|process| &process.labels).map(|(key, _)| key.as_str());
    if keys.clone().any(|known| known == key) { Ok(()) } else { Err(names::no_match("label", key, keys)) }
}

/// Which processes have, for each key of `wanted`, one of the values given for it.
pub(crate) fn select(
    profile: &Profile,
    wanted: &[(String, String)],
) -> Result<Table<ProcessId, bool>, Error> {
    for (key, asked) in wanted {
        require_key(profile, key, "--label")?;
        let values = profile.processes.iter().filter_map(|process| value(process, key));
        if !values.clone().any(|known| known == asked) {
            return Err(names::no_match("value of that label", asked, values));
        }
    }
    Ok(profile.processes.map(|process| {
        let is_wanted = |key| wanted.iter().any(|it| it.0 == key && value(process, key) == Some(&it.1));
        wanted.iter().all(|(key, _)| is_wanted(key.as_str()))
    }))
}
