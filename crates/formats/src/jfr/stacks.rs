//! Turns a chunk's stack traces and threads into the profile's, each once.

use dwell_profile::{Frame, Function, FunctionId, Location, LocationId, Module, StackId, ThreadId, marker};
use rustc_hash::FxHashMap;

use super::chunk::Chunk;
use super::schema::Value;
use crate::{Draft, Result};

/// async-profiler writes other code as methods with these descriptors, in a class named after the library.
const NATIVE_DESCRIPTOR: &str = "()L;";
const KERNEL_DESCRIPTOR: &str = "(Lk;)L;";

/// Everything is remembered by its key in a pool.
pub(super) struct Stacks<'c, 'a> {
    chunk: &'c Chunk<'a>,
    stacks: FxHashMap<u64, StackId>,
    methods: FxHashMap<u64, FunctionId>,
    locations: FxHashMap<(FunctionId, u32), LocationId>,
    threads: FxHashMap<u64, ThreadId>,
}

/// Looks a value up in `cache` if it is a reference, and otherwise makes it.
fn cached<T: Copy>(
    cache: &mut FxHashMap<u64, T>,
    value: Value,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Value::Pooled(_, key) = value else { return make() };
    match cache.get(&key) {
        Some(&known) => Ok(known),
        None => make().inspect(|&made| _ = cache.insert(key, made)),
    }
}

impl<'c, 'a> Stacks<'c, 'a> {
    pub fn new(chunk: &'c Chunk<'a>) -> Self {
        let (stacks, methods, locations, threads) = Default::default();
        Self { chunk, stacks, methods, locations, threads }
    }

    pub fn thread(&mut self, thread: Value<'a>, draft: &mut Draft) -> Result<ThreadId> {
        let chunk = self.chunk;
        cached(&mut self.threads, thread, || {
            let [id, java_name, os_name, is_virtual] =
                chunk.fields(thread, ["osThreadId", "javaName", "osName", "virtual"])?;
            if is_virtual.number() != 0 {
                return Ok(draft.thread(0, 0, "virtual threads"));
            }
            let name =
                Some(chunk.text(java_name)?).filter(|name| !name.is_empty()).unwrap_or(chunk.text(os_name)?);
            Ok(draft.thread(0, id.number() as u32, &name))
        })
    }

    pub fn stack(&mut self, trace: Value<'a>, draft: &mut Draft) -> Result<StackId> {
        let Self { chunk, stacks, methods, locations, .. } = self;
        cached(stacks, trace, || {
            let [truncated, frames] = chunk.fields(trace, ["truncated", "frames"])?;
            let mut path = Vec::new();
            if let Value::Array(kind, length, mut bytes) = frames {
                for _ in 0..length {
                    let [method, line] = chunk.schema.fields(kind, &mut bytes, ["method", "lineNumber"])?;
                    let function = cached(methods, method, || function(chunk, method, draft))?;
                    let line = u32::try_from(line.number() as i32).unwrap_or(0);
                    path.push(*locations.entry((function, line)).or_insert_with(|| {
                        let module = draft.profile.functions[function].module;
                        draft.location(Location {
                            module,
                            address: 0,
                            frames: vec![Frame { function, file: None, line }],
                        })
                    }));
                }
            }
            path.extend((truncated.number() != 0).then(|| draft.named(marker::TRUNCATED.as_bytes())));
            Ok(draft.stack_of(path.into_iter().rev()))
        })
    }
}

/// Named as `jfr print` does: `class.method`, or `library.function`.
fn function<'a>(chunk: &Chunk<'a>, method: Value<'a>, draft: &mut Draft) -> Result<FunctionId> {
    let [class, name, descriptor] = chunk.fields(method, ["type", "name", "descriptor"])?;
    let [class] = chunk.fields(class, ["name"])?;
    let (class, name) = (chunk.text(class)?, chunk.text(name)?);
    let (module, owner) = match &*chunk.text(descriptor)? {
        NATIVE_DESCRIPTOR => (&*class, class.to_string()),
        KERNEL_DESCRIPTOR => (Module::KERNEL, String::new()),
        _ => (Module::JAVA, class.replace('/', ".")),
    };
    let name = match (&*owner, &*name) {
        (_, "") => marker::UNKNOWN.to_owned(),
        ("", name) => name.to_owned(),
        (owner, name) => format!("{owner}.{name}"),
    };
    let module = draft.module_at(module);
    draft.checked_function(Function { name, module, ..Function::default() })
}
