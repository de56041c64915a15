//! Reads the processed format, whose tables are columns.
//!
//! Over its versions the libraries, the strings and at last all tables moved from the threads to the top,
//! and nulls gave way to flags. Each lookup here takes whichever form the file has.

use dwell_profile::{Function, Location, LocationId, Module, StackId};
use serde::Deserialize;
use serde_json::Value;

use super::threads::{Cell, Identity, Meta, Samples, Target, index, required};
use crate::json::{entry, script_path};
use crate::{Address, BareAddress, Draft, Error, Result, Symbols};

/// A longer chain of inlined functions goes on as calls, since each link copies those before it.
const LONGEST_INLINE_CHAIN: usize = 64;

const FRAME_IS_INLINED: usize = 1;
const FRAME_HAS_ADDRESS: usize = 2;
const FRAME_HAS_LINE: usize = 16;
const FUNCTION_HAS_SOURCE: usize = 8;
const FUNCTION_HAS_LINE: usize = 16;

#[derive(Deserialize)]
pub(super) struct File {
    meta: Meta,
    #[serde(default)]
    libs: Vec<Library>,
    #[serde(default)]
    shared: Part,
    threads: Vec<Part>,
}

/// A thread, or what the threads share.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    name: Option<String>,
    process_name: Option<String>,
    pid: Value,
    tid: Value,
    samples: Samples,
    native_allocations: Option<Samples>,
    js_allocations: Option<Samples>,
    libs: Option<Vec<Library>>,
    stack_table: Option<StackTable>,
    frame_table: FrameTable,
    func_table: FunctionTable,
    resource_table: ResourceTable,
    #[serde(alias = "stringTable")]
    string_array: Option<Vec<String>>,
    sources: SourceTable,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Library {
    path: Option<String>,
    name: Option<String>,
    /// On Linux, the build-id.
    code_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StackTable {
    frame: Vec<Cell>,
    prefix: Vec<Cell>,
    prefix_offset: Vec<Cell>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FrameTable {
    func: Vec<Cell>,
    address: Vec<Cell>,
    lib: Vec<Cell>,
    line: Vec<Cell>,
    inline_depth: Vec<Cell>,
    flags: Vec<Cell>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FunctionTable {
    name: Vec<Cell>,
    resource: Vec<Cell>,
    file_name: Vec<Cell>,
    source: Vec<Cell>,
    line_number: Vec<Cell>,
    flags: Vec<Cell>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceTable {
    lib: Vec<Cell>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SourceTable {
    filename: Vec<Cell>,
}

pub(super) fn add(file: &File, draft: &mut Draft, symbols: &mut dyn Symbols) -> Result<()> {
    let shared =
        Tables { file, part: &file.shared }.stacks(draft, symbols).map_err(|error| error.within("shared"))?;
    for (number, part) in file.threads.iter().enumerate() {
        let added = Tables { file, part }.stacks(draft, symbols).and_then(|own| {
            let stacks =
                own.as_ref().or(shared.as_ref()).ok_or_else(|| Error::new("there is no stackTable"))?;
            add_thread(&file.meta, part, stacks, draft)
        });
        added.map_err(|error| error.within(format!("threads[{number}]")))?;
    }
    Ok(())
}

fn add_thread(meta: &Meta, part: &Part, stacks: &[StackId], draft: &mut Draft) -> Result<()> {
    let (name, process_name) = (part.name.as_deref(), part.process_name.as_deref());
    let thread = Identity { pid: &part.pid, tid: &part.tid, name, process_name }.add(draft);
    let target = Target { meta, offset: 0.0, thread, stacks };
    target.add_samples(&part.samples, draft)?;
    for (name, table) in [("alloc-bytes", &part.native_allocations), ("js-alloc-bytes", &part.js_allocations)]
    {
        table.iter().try_for_each(|samples| target.add_allocations(name, samples, draft))?;
    }
    Ok(())
}

/// A cell that counts unless the row has flags and lacks this one.
fn flagged(column: &[Cell], flags: &[Cell], flag: usize, row: usize) -> Option<usize> {
    index(column, row).filter(|_| index(flags, row).is_none_or(|flags| flags & flag != 0))
}

#[derive(Clone, Copy)]
struct Tables<'a> {
    file: &'a File,
    part: &'a Part,
}

impl<'a> Tables<'a> {
    fn stacks(self, draft: &mut Draft, symbols: &mut dyn Symbols) -> Result<Option<Vec<StackId>>> {
        let (Some(table), frames) = (&self.part.stack_table, &self.part.frame_table) else { return Ok(None) };
        let locations = (0..frames.func.len()).map(|row| self.location(row, draft, symbols));
        let locations = locations.collect::<Result<Vec<_>>>()?;
        let mut stacks = Vec::new();
        for row in 0..table.frame.len() {
            let back = index(&table.prefix_offset, row).filter(|&offset| offset > 0);
            let prefix = back.map(|offset| row.wrapping_sub(offset)).or(index(&table.prefix, row));
            let parent = prefix.map(|prefix| entry(&stacks, prefix, "earlier stack").copied()).transpose()?;
            let frame = required(&table.frame, row, "stackTable.frame")?;
            let location = *entry(&locations, frame, "frame")?;
            let inlined = index(&frames.inline_depth, frame).is_some_and(|depth| depth > 0)
                || index(&frames.flags, frame).is_some_and(|flags| flags & FRAME_IS_INLINED != 0);
            let joined = parent.filter(|_| inlined).and_then(|host| inline(host, location, draft));
            stacks.push(joined.unwrap_or_else(|| draft.stack(parent, location)));
        }
        Ok(Some(stacks))
    }

    fn string(self, index: usize) -> Result<&'a str> {
        let strings = self.part.string_array.as_ref().or(self.file.shared.string_array.as_ref());
        Ok(entry(strings.map_or(&[][..], Vec::as_slice), index, "string")?)
    }

    fn module(self, frame: usize, function: usize) -> Option<Module> {
        let Part { frame_table: frames, func_table, resource_table, libs, .. } = self.part;
        let of_function = || index(&resource_table.lib, index(&func_table.resource, function)?);
        let number = flagged(&frames.lib, &frames.flags, FRAME_HAS_ADDRESS, frame).or_else(of_function)?;
        let library = libs.as_ref().unwrap_or(&self.file.libs).get(number)?;
        let path = [&library.path, &library.name].into_iter().flatten().find(|path| !path.is_empty())?;
        Some(Module {
            path: path.clone(),
            build_id: library.code_id.as_deref().and_then(|id| hex::decode(id).ok()).unwrap_or_default(),
        })
    }

    fn location(self, row: usize, draft: &mut Draft, symbols: &mut dyn Symbols) -> Result<LocationId> {
        let (frames, functions) = (&self.part.frame_table, &self.part.func_table);
        let function = required(&frames.func, row, "frameTable.func")?;
        let name = self.string(required(&functions.name, function, "funcTable.name")?)?;
        let module = self.module(row, function);
        // samply leaves naming to the viewer. Without a build-id, a local binary could be any other.
        if let Some(module) =
            module.as_ref().filter(|module| name.starts_with("0x") && !module.build_id.is_empty())
            && let Some(address) = flagged(&frames.address, &frames.flags, FRAME_HAS_ADDRESS, row)
            && let address = Address::FromBase(address as u64)
            && let Some(location) = symbols.locate(BareAddress { module, is_program: false, address }, draft)
        {
            return Ok(draft.location(location));
        }
        let source = flagged(&functions.source, &functions.flags, FUNCTION_HAS_SOURCE, function);
        let path = source.and_then(|source| index(&self.file.shared.sources.filename, source));
        let path = path.or(index(&functions.file_name, function)).map_or(Ok(""), |path| self.string(path))?;
        let file = draft.file_at(script_path(path));
        let defined = flagged(&functions.line_number, &functions.flags, FUNCTION_HAS_LINE, function);
        let module = module.map(|module| draft.module(module));
        let function = Function { name: name.to_owned(), module, file, line: defined.unwrap_or(0) as u32 };
        draft.source_location(
            function,
            file,
            flagged(&frames.line, &frames.flags, FRAME_HAS_LINE, row).unwrap_or(0) as u32,
        )
    }
}

/// The stack `host` with the function of `location` inlined at its end.
fn inline(host: StackId, location: LocationId, draft: &mut Draft) -> Option<StackId> {
    let outer = Some(draft.profile.leaf(host)).filter(|outer| outer.frames.len() < LONGEST_INLINE_CHAIN)?;
    let inner = draft.profile.locations[location].innermost();
    let joined = Location { frames: [&outer.frames[..], &[inner]].concat(), ..*outer };
    let (parent, joined) = (draft.profile.stacks[host].parent, draft.location(joined));
    Some(draft.stack(parent, joined))
}
