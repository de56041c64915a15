//! Finds the same function in two profiles, although a rebuild moved it or renamed its copies.

use std::collections::BTreeMap;

use dwell_profile::{Function, FunctionId, Id, Profile, Table};
use rustc_hash::FxHashMap;

use crate::measure::Residency;
use crate::report::Subject;
use crate::{Measure, names};

/// What compilers append to the name of a specialized or split copy of a function.
const COPY_SUFFIXES: [&str; 9] = [
    " [clone ",
    ".constprop.",
    ".isra.",
    ".part.",
    ".cold",
    ".llvm.",
    ".lto_priv.",
    ".__uniq.",
    ".specialized.",
];
/// The hexadecimal digits after `::h` in a Rust symbol of the legacy scheme.
const RUST_HASH_DIGITS: usize = 16;

/// One numbering for the functions of two profiles.
pub(super) struct Matching {
    /// The number of each function of the old and of the new profile.
    pub numbers: [Table<FunctionId, usize>; 2],
    /// What each number stands for, as the new profile has it where it does.
    pub subjects: Vec<Subject>,
}

impl Matching {
    /// Matches by name. Module and file count only for a name that one profile has in several of them,
    /// so a function is still found after it moves or its program is renamed.
    pub fn new(profiles: [&Profile; 2]) -> Self {
        let identities = [0, 1].map(|side| identities(profiles[side], profiles[1 - side]));
        let mut spread = FxHashMap::<&str, (bool, bool)>::default();
        for side in &identities {
            let mut first = FxHashMap::default();
            for identity in side.iter() {
                let first = *first.entry(&identity.name).or_insert(identity);
                let (modules, files) = spread.entry(&identity.name).or_default();
                *modules |= first.module != identity.module;
                *files |= first.module == identity.module && first.file != identity.file;
            }
        }
        let (mut known, mut subjects) = (FxHashMap::default(), Vec::new());
        let mut number = |side: usize| -> Table<FunctionId, usize> {
            let numbers =
                identities[side].iter().enumerate().map(|(index, Identity { name, module, file })| {
                    let (modules, files) = spread[name.as_str()];
                    let key = (name, module.filter(|_| modules), file.filter(|_| files));
                    *known.entry(key).or_insert_with(|| {
                        let subject = Subject::function(profiles[side], FunctionId::new(index));
                        subjects.push(Subject { name: name.clone(), ..subject });
                        subjects.len() - 1
                    })
                });
            numbers.collect()
        };
        let after = number(1);
        Self { numbers: [number(0), after], subjects }
    }

    /// The cost before and after, for each number.
    pub fn costs(&self, measures: [&Measure; 2]) -> Vec<[Residency; 2]> {
        let mut costs = vec![[Residency::default(); 2]; self.subjects.len()];
        for (side, (measure, numbers)) in measures.iter().zip(&self.numbers).enumerate() {
            for (number, cost) in measure.residency(|_, frame| numbers[frame.function]) {
                costs[number][side] = cost;
            }
        }
        costs
    }
}

struct Identity<'p> {
    name: String,
    /// The module's name, unless the other profile has none of that name.
    module: Option<&'p str>,
    file: Option<&'p str>,
}

fn identities<'p>(profile: &'p Profile, other: &Profile) -> Table<FunctionId, Identity<'p>> {
    let shared = profile.modules.map(|module| other.modules.iter().any(|twin| twin.name() == module.name()));
    let rebuilt = profile.modules.map(|module| {
        let twins = || other.modules.iter().filter(|twin| twin.name() == module.name());
        twins().next().is_some() && twins().all(|twin| twin.build_id != module.build_id)
    });
    let identity = |(id, function): (FunctionId, &Function)| {
        let module = function.module.filter(|&id| shared[id]).map(|id| profile.modules[id].name());
        let name = match module.filter(|_| names::is_unnamed(profile, id)) {
            // An address means something else in each build, so such functions can only be compared as one.
            Some(module) if function.module.is_some_and(|id| rebuilt[id]) => unnamed_in(module),
            _ => stable_name(&function.name).to_owned(),
        };
        Identity { name, module, file: function.file.map(|id| profile.files[id].name()) }
    };
    profile.functions.entries().map(identity).collect()
}

/// The self cost of each function that has any, under the name that it will have in later builds too.
pub fn own_costs(measure: &Measure) -> BTreeMap<String, u64> {
    let (profile, mut costs) = (measure.profile, BTreeMap::new());
    for (id, cost) in measure.functions().entries().filter(|(_, cost)| cost.own.value > 0) {
        let name = match names::is_unnamed(profile, id) {
            true => unnamed_in(profile.module_name(id)),
            false => stable_name(&profile.functions[id].name).to_owned(),
        };
        *costs.entry(name).or_default() += cost.own.value;
    }
    costs
}

fn unnamed_in(module: &str) -> String {
    format!("[unnamed in {module}]")
}

/// A name without the parts that change from one build to the next.
fn stable_name(name: &str) -> &str {
    let ends_word = |rest: &str| !rest.starts_with(|next: char| next.is_alphabetic() || next == '_');
    let is_marked = name.contains('.') || name.contains('[');
    let starts = COPY_SUFFIXES
        .iter()
        .take_while(|_| is_marked)
        .filter_map(|suffix| name.find(suffix).filter(|&at| at > 0 && ends_word(&name[at + suffix.len()..])));
    let name = &name[..starts.min().unwrap_or(name.len())];
    let is_hash =
        |text: &str| text.len() == RUST_HASH_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)).map_or(name, |(stem, _)| stem)
}
