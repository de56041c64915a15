//! Decodes the records that dwell's events produce, as `perf_event_open(2)` lays them out.

use dwell_binary::arch::Register as R;
use perf_event_open_sys::bindings as abi;

use crate::procfs::{self, Task};
use crate::samplers::{Event, Sample, Source, What, c_text};

/// The fields of a sample. Every other record ends with the thread, the time and the identifier.
pub const SAMPLE_TYPE: u64 = (abi::PERF_SAMPLE_IDENTIFIER
    | abi::PERF_SAMPLE_TID
    | abi::PERF_SAMPLE_TIME
    | abi::PERF_SAMPLE_PERIOD
    | abi::PERF_SAMPLE_CALLCHAIN
    | abi::PERF_SAMPLE_REGS_USER
    | abi::PERF_SAMPLE_STACK_USER) as u64;

/// Bits 0 to 8 and 16 to 23 of `enum perf_event_x86_regs`, and what they select.
pub const REGISTER_MASK: u64 = 0xff_01ff;
const REGISTERS: [R; 17] = [
    R::RAX,
    R::RBX,
    R::RCX,
    R::RDX,
    R::RSI,
    R::RDI,
    R::RBP,
    R::RSP,
    R::RIP,
    R::R8,
    R::R9,
    R::R10,
    R::R11,
    R::R12,
    R::R13,
    R::R14,
    R::R15,
];

const TRAILER_BYTES: usize = 24;

pub enum Record {
    /// An event, and the id of the perf event that reported it.
    Event(u64, Event),
    Lost(u64),
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(8)?.try_into().ok()?))
    }

    fn task(&mut self) -> Option<Task> {
        Some(Task { pid: self.u32()?, tid: self.u32()? })
    }
}

pub fn parse(bytes: &[u8], source: Source) -> Option<Record> {
    let mut fields = Fields(bytes);
    let (kind, flags) = (fields.u32()?, fields.u32()? & 0xffff);
    if kind == abi::PERF_RECORD_SAMPLE {
        let (id, task, time) = (fields.u64()?, fields.task()?, fields.u64()?);
        return Some(Record::Event(
            id,
            Event { time, task, what: What::Sampled(Box::new(sample(fields, source)?)) },
        ));
    }
    let mut trailer = Fields(bytes.get(bytes.len().checked_sub(TRAILER_BYTES)?..)?);
    let (_, time, id) = (trailer.task()?, trailer.u64()?, trailer.u64()?);
    let (task, what) = match kind {
        abi::PERF_RECORD_LOST => return fields.u64().and(fields.u64()).map(Record::Lost),
        abi::PERF_RECORD_FORK | abi::PERF_RECORD_EXIT => {
            let (pid, parent, tid) = (fields.u32()?, fields.u32()?, fields.u32()?);
            (
                Task { pid, tid },
                if kind == abi::PERF_RECORD_FORK {
                    What::Started { parent, source }
                } else {
                    What::Ended { cpu: None }
                },
            )
        }
        abi::PERF_RECORD_COMM => {
            let (task, name) = (fields.task()?, c_text(fields.0));
            let executed = flags & abi::PERF_RECORD_MISC_COMM_EXEC != 0;
            (task, if executed { What::Loaded { name, source, cpu: None } } else { What::Renamed(name) })
        }
        abi::PERF_RECORD_MMAP2 => {
            let (task, start, length, offset) = (fields.task()?, fields.u64()?, fields.u64()?, fields.u64()?);
            let (_device, inode, _generation_and_flags) = (fields.u64()?, fields.u64()?, fields.bytes(16)?);
            (
                task,
                What::Mapped(vec![procfs::mapping(start..start + length, offset, inode, &c_text(fields.0))]),
            )
        }

        _ => return None,
    };
    Some(Record::Event(id, Event { time, task, what }))
}

fn sample(mut fields: Fields, source: Source) -> Option<Sample> {
    let (weight, depth) = (fields.u64()?, fields.u64()?);
    let chain = (0..depth).map_while(|_| fields.u64());
    let kernel =
        chain.filter(|&address| address < abi::PERF_CONTEXT_MAX && address.cast_signed() < 0).collect();
    let format = fields.u64()?;
    let values = REGISTERS
        .into_iter()
        .take_while(|_| format != 0)
        .map_while(|register| Some((register, fields.u64()?)));
    let registers = Some(values.collect()).filter(|_| format == u64::from(abi::PERF_SAMPLE_REGS_ABI_64));
    // The kernel reserves the full size, and says after it how much it could copy.
    let reserved = fields.u64()? as usize;
    let stack = fields.bytes(reserved)?;
    let copied = if reserved == 0 { 0 } else { fields.u64()? as usize };
    Some(Sample { source, registers, stack: stack.get(..copied)?.to_vec(), kernel, weight, counter: None })
}
