//! What dwell's own events put in a record, and what the tracker makes of it.

use perf_event_open_sys::bindings as abi;

use crate::perf_records::{self, Body, Layout, Mapped, REGISTER_MASK};
use crate::procfs;
use crate::samplers::{Event, Sample, Source, What};

pub const LAYOUT: Layout = Layout {
    sample_type: (abi::PERF_SAMPLE_IDENTIFIER
        | abi::PERF_SAMPLE_TID
        | abi::PERF_SAMPLE_TIME
        | abi::PERF_SAMPLE_PERIOD
        | abi::PERF_SAMPLE_CALLCHAIN
        | abi::PERF_SAMPLE_REGS_USER
        | abi::PERF_SAMPLE_STACK_USER) as u64,
    read_format: 0,
    branch_type: 0,
    registers: REGISTER_MASK,
    has_trailer: true,
};

pub enum Record {
    /// An event, and the id of the perf event that reported it.
    Event(u64, Event),
    Lost(u64),
}

pub fn parse(bytes: &[u8], source: Source) -> Option<Record> {
    let record = LAYOUT.parse(bytes)?;
    let what = match record.body {
        Body::Sample(raw) => What::Sampled(Box::new(sample(&raw, source)?)),
        Body::Started(parent) => What::Started { parent: parent.pid, source },
        Body::Ended => What::Ended { cpu: None },
        Body::Named { name, executed: true } => What::Loaded { name, source, cpu: None },
        Body::Named { name, executed: false } => What::Renamed(name),
        Body::Mapped(Mapped { range, offset, inode, path, .. }) => {
            What::Mapped(vec![procfs::mapping(range, offset, inode, &path)])
        }
        Body::Lost(count) => return Some(Record::Lost(count)),
        Body::LostSamples(_) | Body::Other => return None,
    };
    Some(Record::Event(LAYOUT.id(bytes)?, Event { time: record.time?, task: record.task, what }))
}

fn sample(raw: &perf_records::Sample, source: Source) -> Option<Sample> {
    let in_kernel = |&address: &u64| address < abi::PERF_CONTEXT_MAX && address.cast_signed() < 0;
    let (kernel, stack) = (raw.chain.words().filter(in_kernel).collect(), raw.stack.to_vec());
    Some(Sample { source, registers: raw.registers, stack, kernel, weight: raw.period?, counter: None })
}
