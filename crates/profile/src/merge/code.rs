//! The tables that merged profiles share: modules, files, functions, locations, stacks and machine code.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Builder, Code, File, FileId, Frame, Function, FunctionId, Location, LocationId, Module, ModuleId, Note,
    Profile, SourceSpan, StackId, Table,
};

/// The merged id of each of one profile's entries.
#[derive(Default)]
pub struct CodeIds {
    modules: Table<ModuleId, ModuleId>,
    files: Table<FileId, FileId>,
    pub(super) functions: Table<FunctionId, FunctionId>,
    /// Those of the locations.
    pub locations: Table<LocationId, LocationId>,
    pub(super) stacks: Table<StackId, StackId>,
}

impl CodeIds {
    fn frames(&self, frames: &[Frame]) -> Vec<Frame> {
        let translate = |frame: &Frame| Frame {
            function: self.functions[frame.function],
            file: frame.file.map(|file| self.files[file]),
            line: frame.line,
        };
        frames.iter().map(translate).collect()
    }
}

/// Copies the tables of code of any number of profiles into one, giving equal things one id.
#[derive(Default)]
pub struct SharedCode {
    by_build_id: FxHashMap<Vec<u8>, ModuleId>,
    /// Without a build-id, only different machine code tells two modules at one path apart.
    by_path: FxHashMap<String, Vec<ModuleId>>,
    /// A source is one file whether or not a host could read it, or its functions would be split.
    files: FxHashMap<String, FileId>,
    /// The files of which two builds saw different texts.
    disputed: FxHashSet<FileId>,
    /// One marker is a location for each of its causes.
    explained: FxHashMap<(Location, String), LocationId>,
    /// The index in [`Profile::code`] of each function's start.
    listings: FxHashMap<(ModuleId, u64), usize>,
}

impl SharedCode {
    /// Adds a profile's tables, and the notes on its markers. `builder` must be the same each time.
    pub fn add(&mut self, profile: &Profile, builder: &mut Builder) -> CodeIds {
        let merged = &mut builder.profile;
        let mut ids = CodeIds {
            modules: profile.modules.ids().map(|id| self.module(id, profile, merged)).collect(),
            files: profile.files.map(|file| self.file(file, merged)),
            ..CodeIds::default()
        };
        ids.functions = profile.functions.map(|function| {
            let module = function.module.map(|module| ids.modules[module]);
            let name = match function.module.zip(module) {
                Some((old, new)) => {
                    renamed(&function.name, &profile.modules[old], &builder.profile.modules[new])
                }
                None => function.name.clone(),
            };
            let file = function.file.map(|file| ids.files[file]);
            builder.function(Function { name, module, file, line: function.line })
        });
        ids.locations = self.locations(profile, &ids, builder);
        for node in profile.stacks.iter() {
            let parent = node.parent.map(|parent| ids.stacks[parent]);
            ids.stacks.push(builder.stack(parent, ids.locations[node.location]));
        }
        profile.code.iter().for_each(|code| self.listing(code, &ids, &mut builder.profile));
        ids
    }

    /// Says which modules are there in several builds.
    pub(super) fn remarks(&self, merged: &Profile) -> Vec<String> {
        let used: FxHashSet<_> = merged.functions.iter().filter_map(|function| function.module).collect();
        let mut builds = BTreeMap::<_, usize>::new();
        used.into_iter().for_each(|id| *builds.entry(&merged.modules[id].path).or_default() += 1);
        let remark =
            |(path, count)| format!("{path} is here in {count} builds, whose functions are listed apart.");
        builds.into_iter().filter(|&(_, count)| count > 1).map(remark).collect()
    }

    fn module(&mut self, id: ModuleId, profile: &Profile, merged: &mut Profile) -> ModuleId {
        let module = &profile.modules[id];
        if !module.build_id.is_empty() {
            let entry = self.by_build_id.entry(module.build_id.clone());
            return *entry.or_insert_with(|| merged.modules.push(module.clone()));
        }
        let agrees = |&candidate: &ModuleId| {
            profile.code.iter().filter(|code| code.module == id).all(|code| {
                let known = self.listings.get(&(candidate, code.start));
                known.is_none_or(|&index| merged.code[index].bytes == code.bytes)
            })
        };
        let candidates = self.by_path.entry(module.path.clone()).or_default();
        candidates.iter().copied().find(agrees).unwrap_or_else(|| {
            let new = merged.modules.push(module.clone());
            candidates.push(new);
            new
        })
    }

    /// Keeps the hash that is best known to be the compiled text's.
    fn file(&mut self, file: &File, merged: &mut Profile) -> FileId {
        let Some(&id) = self.files.get(&file.path) else {
            let id = merged.files.push(file.clone());
            self.files.insert(file.path.clone(), id);
            return id;
        };
        let trust = |file: &File| (file.hash.is_some(), !file.newer_than_binary);
        let known = &mut merged.files[id];
        if trust(file) > trust(known) && !self.disputed.contains(&id) {
            known.clone_from(file);
        } else if trust(file) == trust(known) && file.hash != known.hash {
            known.hash = None;
            self.disputed.insert(id);
        }
        id
    }

    fn locations(
        &mut self,
        profile: &Profile,
        ids: &CodeIds,
        builder: &mut Builder,
    ) -> Table<LocationId, LocationId> {
        let causes: FxHashMap<_, _> =
            profile.notes.iter().filter_map(|note| Some((note.about?, &note.text))).collect();
        let translate = |(id, location): (_, &Location)| {
            let location = Location {
                module: location.module.map(|module| ids.modules[module]),
                address: location.address,
                frames: ids.frames(&location.frames),
            };
            let Some(&cause) = causes.get(&id) else { return builder.location(location) };
            *self.explained.entry((location, cause.clone())).or_insert_with_key(|(location, cause)| {
                let new = builder.profile.locations.push(location.clone());
                builder.profile.notes.push(Note { about: Some(new), text: cause.clone() });
                new
            })
        };
        profile.locations.entries().map(translate).collect()
    }

    fn listing(&mut self, code: &Code, ids: &CodeIds, merged: &mut Profile) {
        let module = ids.modules[code.module];
        self.listings.entry((module, code.start)).or_insert_with(|| {
            let span =
                |span: &SourceSpan| SourceSpan { length: span.length, frames: ids.frames(&span.frames) };
            merged.code.push(Code { module, spans: code.spans.iter().map(span).collect(), ..code.clone() });
            merged.code.len() - 1
        });
    }
}

/// A function without a symbol is named after its file, which another host may call otherwise.
fn renamed(name: &str, old: &Module, new: &Module) -> String {
    let start = name.strip_prefix(old.name()).filter(|rest| rest.starts_with("+0x"));
    start.map_or_else(|| name.to_owned(), |start| [new.name(), start].concat())
}
