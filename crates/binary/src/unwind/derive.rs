//! Works out the way from an address to its caller.

use object::Object;

use super::rule::{Exit, Rule};
use crate::Binary;
use crate::arch::flow;
use crate::generated::{Generated, Layout};

/// Functions of a C library that start a program or thread. musl has no unwind data that says so.
const STARTERS: [&str; 8] = [
    "_start",
    "_start_c",
    "__libc_start_main",
    "libc_start_main_stage2",
    "start",
    "start_c11",
    "__clone",
    "__clone3",
];
/// The code at a program's entry point is no longer than this.
const ENTRY_BYTES: u64 = 64;
/// V8's ahead-of-time code lies in the binary, and keeps frames as its generated code does.
const V8_BUILTIN: &[u8] = b"Builtins_";

pub(super) fn native(
    binary: &Binary,
    address: u64,
    returned_to: bool,
    context: &mut gimli::UnwindContext<usize>,
) -> Exit {
    let go = || binary.go()?.find(address)?.exit(address);
    match go().or_else(|| binary.cfi.entry(binary, address)?.exit(address, context)) {
        Some(Exit::Table(rule)) if rule.interrupted => Exit::Table(rule),
        _ if returned_to && flow::is_signal_return(&binary.elf, address + 1) => {
            Exit::Table(Rule::signal_frame())
        }
        Some(exit) => exit,
        None => infer(binary, address, returned_to),
    }
}

fn infer(binary: &Binary, address: u64, returned_to: bool) -> Exit {
    match binary.symbols().find(binary, address).and_then(|symbol| symbol.name) {
        Some(name) if STARTERS.iter().any(|starter| starter.as_bytes() == name) => return Exit::Root,
        Some(name) if name.starts_with(V8_BUILTIN) => return Exit::FramePointer,
        None if address.wrapping_sub(binary.elf.object.entry()) < ENTRY_BYTES => return Exit::Root,
        _ => {}
    }
    match flow::rule_from_epilogue(&binary.elf, address + u64::from(returned_to), returned_to) {
        Some((rule, false)) => Exit::Inferred(rule),
        // A stripped musl has no names either. Its starters are the code that calls out and never returns.
        doubtful if binary.path.contains("musl") => Exit::RootUnless(doubtful.map(|(rule, _)| rule)),
        doubtful => doubtful.map_or(Exit::Unknown, |(rule, _)| Exit::Inferred(rule)),
    }
}

pub(super) fn generated(generated: &Generated, pc: u64, returned_to: bool) -> Exit {
    let read =
        |(start, bytes): &(u64, Vec<u8>)| flow::rule_from_epilogue(&(*start, &bytes[..]), pc, returned_to);
    match (generated.code.as_ref().and_then(read), generated.layout) {
        (Some((rule, false)), _) => Exit::Inferred(rule),
        (_, Layout::Sized(bytes)) => Exit::Inferred(Rule::sized(bytes.into())),
        (_, Layout::FramePointer) => Exit::FramePointer,
        (_, Layout::Interpreter) => Exit::Interpreter,
    }
}
