//! The tables that describe the program: modules, functions, places in them, and stacks of places.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{FileId, FunctionId, LocationId, ModuleId, StackId};

/// An executable, a shared library, or a stand-in such as `[kernel]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Module {
    /// The path under which the program loaded it.
    pub path: String,
    /// The GNU build-id, or empty.
    pub build_id: Vec<u8>,
}

impl Module {
    /// The path of the module that holds kernel frames.
    pub const KERNEL: &str = "[kernel]";

    /// What perf calls the kernel.
    pub const PERF_KERNEL: &str = "[kernel.kallsyms]";

    /// The modules that hold the methods of managed languages, and other generated code.
    pub const JAVA: &str = "[java]";
    /// See [`Self::JAVA`].
    pub const JAVASCRIPT: &str = "[javascript]";
    /// See [`Self::JAVA`].
    pub const PYTHON: &str = "[python]";
    /// See [`Self::JAVA`].
    pub const JIT: &str = "[jit]";

    /// Whether this stands for a managed language.
    pub fn is_managed(&self) -> bool {
        [Self::JAVA, Self::JAVASCRIPT, Self::PYTHON].contains(&&*self.path)
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        last_component(&self.path)
    }

    /// Whether this stands for the kernel.
    pub fn is_kernel(&self) -> bool {
        [Self::KERNEL, Self::PERF_KERNEL].contains(&&*self.path)
    }
}

/// The first 16 bytes of the SHA-256 of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceHash([u8; 16]);

impl SourceHash {
    /// Hashes the bytes of a file.
    pub fn of(content: &[u8]) -> Self {
        let digest = Sha256::digest(content);
        Self(std::array::from_fn(|index| digest[index]))
    }
}

/// A source file. A profile never holds its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct File {
    /// The path that the compiler noted.
    pub path: String,
    /// The content during the recording, if it could be read.
    pub hash: Option<SourceHash>,
    /// The file had been modified after the binary was built, so its lines may have moved.
    pub newer_than_binary: bool,
}

impl File {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        last_component(&self.path)
    }
}

/// The part of a path after its last `/`. Paths in a profile are text, and need not be valid here.
pub fn last_component(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A function of the source. Its inlined and out-of-line copies within one module share one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// The demangled name, `module+0xSTART` without symbols, or a [marker](crate::marker).
    pub name: String,
    /// Where its code lies. Markers have none.
    pub module: Option<ModuleId>,
    /// The file that defines it.
    pub file: Option<FileId>,
    /// The line that defines it, or 0.
    pub line: u32,
}

/// One function's position in its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The function.
    pub function: FunctionId,
    /// The file of `line`, which a macro or an `#include` can make differ from the function's.
    pub file: Option<FileId>,
    /// The line that runs or calls, or 0.
    pub line: u32,
}

/// An address in a module, with the functions that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The module. Markers have none.
    pub module: Option<ModuleId>,
    /// The address as the module's ELF file gives it, or 0 if unknown. In a caller, and in a thread
    /// that is inside a system call, it is the last byte of the calling instruction.
    pub address: u64,
    /// The out-of-line function first, then each function inlined into the one before. Never empty.
    pub frames: Vec<Frame>,
}

impl Location {
    /// The most deeply inlined frame.
    pub fn innermost(&self) -> Frame {
        self.frames[self.frames.len() - 1]
    }
}

/// A node in the prefix tree of all stacks. A parent always has a smaller id than its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode {
    /// The stack of the caller, or none at a root.
    pub parent: Option<StackId>,
    /// The innermost place on this stack.
    pub location: LocationId,
}

/// The machine code of a hot function, kept so that it can be listed after the binary has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    /// The module that it comes from.
    pub module: ModuleId,
    /// The address of the first byte.
    pub start: u64,
    /// The instructions.
    pub bytes: Vec<u8>,
    /// Where the instructions come from, in order of offset.
    pub spans: Vec<SourceSpan>,
    /// The names of what it calls or jumps to.
    pub targets: Vec<Target>,
}

impl Code {
    /// The addresses that it covers.
    pub fn addresses(&self) -> std::ops::Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }
}

/// Consecutive instructions of a [`Code`] that come from one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSpan {
    /// How many bytes it covers, from the end of the span before.
    pub length: u32,
    /// As in [`Location::frames`].
    pub frames: Vec<Frame>,
}

/// A named address that a [`Code`] refers to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The address, in the same module.
    pub address: u64,
    /// The demangled name.
    pub name: String,
}
