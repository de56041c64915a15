//! Code that a runtime generates: what it is called, and how its frames are laid out.

mod hotspot;
mod jitdump;
mod map;

use std::sync::Arc;

use dwell_profile::{Builder, File, Frame, Function, Location, Module};
pub use hotspot::HotSpot;
pub use jitdump::JitDump;
pub use map::CodeMap;

/// Reads another process's memory up to the first gap, and says how much that was.
pub type ReadMemory<'a> = &'a dyn Fn(u64, &mut [u8]) -> usize;

/// A function of a managed language.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Method {
    /// Its name.
    pub name: String,
    /// The file that defines it, or empty.
    pub file: String,
    /// The line that defines it, or 0.
    pub line: u32,
}

/// The functions at one address of generated code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Methods {
    /// The module to show, such as `[java]`.
    pub runtime: &'static str,
    /// The outermost, then each that is inlined into the one before. Never empty.
    pub chain: Vec<Method>,
}

impl Methods {
    /// Describes the place in a profile.
    pub fn location(&self, builder: &mut Builder) -> Location {
        let module = Some(builder.module(Module { path: self.runtime.to_owned(), build_id: Vec::new() }));
        let frame = |Method { name, file, line }: &Method| {
            let file =
                (!file.is_empty()).then(|| builder.file(File { path: file.clone(), ..File::default() }));
            Frame {
                function: builder.function(Function { name: name.clone(), module, file, line: *line }),
                file,
                line: 0,
            }
        };
        Location { module, address: 0, frames: self.chain.iter().map(frame).collect() }
    }
    fn named(runtime: &'static str, name: String) -> Arc<Self> {
        Arc::new(Self { runtime, chain: vec![Method { name, ..Method::default() }] })
    }
}

/// How generated code keeps its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// With a frame pointer.
    FramePointer,
    /// In this many bytes, which end with the caller's frame pointer and the return address.
    Sized(u32),
    /// As HotSpot's interpreter does, where the frame and not the address tells the method.
    Interpreter,
}

/// What is known about one address of generated code.
pub struct Generated {
    /// The functions there.
    pub methods: Arc<Methods>,
    /// The layout of the frame, unless `code` shows otherwise.
    pub layout: Layout,
    /// The address and bytes of the code around it, where the layout is in doubt.
    pub code: Option<(u64, Vec<u8>)>,
}

/// The most that is read of one function.
const MAX_CODE_BYTES: u64 = 64 << 10;

fn read_code(read: ReadMemory, range: std::ops::Range<u64>) -> (u64, Vec<u8>) {
    let mut bytes = vec![0; range.end.saturating_sub(range.start).min(MAX_CODE_BYTES) as usize];
    let length = read(range.start, &mut bytes);
    bytes.truncate(length);
    (range.start, bytes)
}
