//! The jitdump format, as specified in the kernel's `tools/perf/Documentation/jitdump-specification.txt`.

use super::CodeMap;

const MAGIC: u64 = 0x4a69_5444;
const RECORD_HEADER_BYTES: usize = 16;
const CODE_LOAD: u64 = 0;
const CODE_MOVE: u64 = 1;
/// Where the name follows the fixed fields of a load.
const NAME_OFFSET: usize = 56;

/// A jitdump file that is read while it grows.
#[derive(Clone, Default)]
pub struct JitDump {
    past_header: bool,
}

/// The little-endian number of `size` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(bytes.get(offset..offset + size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

impl JitDump {
    /// Adds the whole records in `bytes` to `map`. Returns how many bytes they took, and whether any code
    /// was replaced; or none if this is no jitdump file.
    pub fn read(&mut self, bytes: &[u8], map: &mut CodeMap) -> Option<(usize, bool)> {
        let (mut rest, mut replaced) = (bytes, false);
        while let Some(size) = number(rest, if self.past_header { 4 } else { 8 }, 4) {
            let (kind, size) = (number(rest, 0, 4)?, size as usize);
            (size >= RECORD_HEADER_BYTES && (self.past_header || kind == MAGIC)).then_some(())?;
            let Some(record) = rest.split_off(..size) else { break };
            let range = |start, size| {
                Some(
                    number(record, start, 8)?
                        ..number(record, start, 8)?.checked_add(number(record, size, 8)?)?,
                )
            };
            match kind {
                CODE_LOAD => {
                    let name = record.get(NAME_OFFSET..)?.split(|&byte| byte == 0).next()?;
                    replaced |= map.insert(range(32, 40)?, &String::from_utf8_lossy(name));
                }
                CODE_MOVE => {
                    map.relocate(number(record, 32, 8)?, range(40, 48)?);
                    replaced = true;
                }
                _ => {}
            }
            self.past_header = true;
        }
        Some((bytes.len() - rest.len(), replaced))
    }
}
