//! Decodes perf's records as `perf_event_open(2)` lays them out, for the live sampler and for perf.data.

use dwell_binary::arch::{Register as R, Registers};
use perf_event_open_sys::bindings as abi;

use crate::procfs::Task;

/// The bytes of a record's kind, flags and size.
pub const HEADER_BYTES: usize = 8;

/// The registers that unwinding uses, each with its bit in `enum perf_event_x86_regs`.
const REGISTERS: [(u32, R); 17] = [
    (0, R::RAX),
    (1, R::RBX),
    (2, R::RCX),
    (3, R::RDX),
    (4, R::RSI),
    (5, R::RDI),
    (6, R::RBP),
    (7, R::RSP),
    (8, R::RIP),
    (16, R::R8),
    (17, R::R9),
    (18, R::R10),
    (19, R::R11),
    (20, R::R12),
    (21, R::R13),
    (22, R::R14),
    (23, R::R15),
];
/// The bits of [`REGISTERS`].
pub(crate) const REGISTER_MASK: u64 = 0xff_01ff;

/// The fields that end every record but a sample, in their order.
const TRAILER: [u32; 6] = [
    abi::PERF_SAMPLE_TID,
    abi::PERF_SAMPLE_TIME,
    abi::PERF_SAMPLE_ID,
    abi::PERF_SAMPLE_STREAM_ID,
    abi::PERF_SAMPLE_CPU,
    abi::PERF_SAMPLE_IDENTIFIER,
];
/// A branch is its source, its target and a word of flags.
const BRANCH_WORDS: u64 = 3;
const BUILD_ID_BYTES: usize = 20;

/// Bytes that are read from the front. Each step gives none if too few are left.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The next `length` bytes.
    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    /// The next four bytes.
    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(4)?.try_into().ok()?))
    }

    /// The next eight bytes.
    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.bytes(8)?.try_into().ok()?))
    }

    /// What is left, eight bytes at a time.
    pub fn words(self) -> impl DoubleEndedIterator<Item = u64> + use<'a> {
        self.0.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
    }

    /// What is left, as text up to the first zero byte.
    pub fn text(self) -> String {
        crate::samplers::c_text(self.0)
    }

    fn take_words(&mut self, count: u64) -> Option<Self> {
        self.bytes(count.checked_mul(8)?).map(Self)
    }

    fn task(&mut self) -> Option<Task> {
        Some(Task { pid: self.u32()?, tid: self.u32()? })
    }
}

/// The fields of `perf_event_attr` that decide what an event's records hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    /// `sample_type`.
    pub sample_type: u64,
    /// `read_format`.
    pub read_format: u64,
    /// `branch_sample_type`.
    pub branch_type: u64,
    /// `sample_regs_user`.
    pub registers: u64,
    /// `sample_id_all`.
    pub has_trailer: bool,
}

/// One record.
pub struct Record<'a> {
    /// The flags in its header, which the kernel calls `misc`.
    pub flags: u32,
    /// When it happened, if the layout says.
    pub time: Option<u64>,
    /// The thread that it is about.
    pub task: Task,
    /// What happened.
    pub body: Body<'a>,
}

/// What a record reports.
pub enum Body<'a> {
    /// The thread was sampled.
    Sample(Sample<'a>),
    /// Its process mapped something.
    Mapped(Mapped<'a>),
    /// It has a new name, perhaps because it runs another program.
    Named {
        /// The name.
        name: String,
        /// It comes from `exec`.
        executed: bool,
    },
    /// It was started by this thread.
    Started(Task),
    /// It has ended.
    Ended,
    /// The ring had no room for this many records.
    Lost(u64),
    /// This many samples were dropped, for that or another reason.
    LostSamples(u64),
    /// Nothing that concerns stacks.
    Other,
}

/// A new mapping.
pub struct Mapped<'a> {
    /// Its addresses.
    pub range: std::ops::Range<u64>,
    /// The offset of the first in the file.
    pub offset: u64,
    /// The file's inode, or 0.
    pub inode: u64,
    /// The file's build-id, or empty.
    pub build_id: &'a [u8],
    /// The file's path, or a name such as `//anon`.
    pub path: String,
}

/// The fields of a sample. Those that the layout lacks are empty.
#[derive(Default)]
pub struct Sample<'a> {
    /// The instruction.
    pub address: Option<u64>,
    /// The events since the last sample.
    pub period: Option<u64>,
    /// The id and the count so far of each event that was read with it.
    pub counts: Vec<(u64, u64)>,
    /// The addresses that the kernel found, innermost first, with a `PERF_CONTEXT_` word before each part.
    pub chain: Fields<'a>,
    /// The calls on the stack, innermost first, where the processor keeps them as branch records.
    pub calls: Vec<u64>,
    /// The registers in user space, if they are those of a 64-bit program. They are taken to be x86-64's.
    pub registers: Option<Registers>,
    /// The memory from the stack pointer up.
    pub stack: &'a [u8],
}

impl Layout {
    fn has(&self, field: u32) -> bool {
        self.sample_type & u64::from(field) != 0
    }

    fn count(&self, fields: &[u32]) -> usize {
        fields.iter().filter(|&&field| self.has(field)).count()
    }

    /// A word that is there only if the layout has `field`.
    fn word(&self, field: u32, fields: &mut Fields) -> Option<Option<u64>> {
        if self.has(field) { fields.u64().map(Some) } else { Some(None) }
    }

    /// The id of the event that a record belongs to. Events that share a file have it at the same place.
    pub fn id(&self, record: &[u8]) -> Option<u64> {
        let mut fields = Fields(record);
        let (kind, _flags_and_size) = (fields.u32()?, fields.u32()?);
        let (before, after) = match self.has(abi::PERF_SAMPLE_IDENTIFIER) {
            true => (0, 0),
            false if self.has(abi::PERF_SAMPLE_ID) => (
                self.count(&[
                    abi::PERF_SAMPLE_IP,
                    abi::PERF_SAMPLE_TID,
                    abi::PERF_SAMPLE_TIME,
                    abi::PERF_SAMPLE_ADDR,
                ]),
                self.count(&[abi::PERF_SAMPLE_STREAM_ID, abi::PERF_SAMPLE_CPU]),
            ),
            false => return None,
        };
        match kind {
            abi::PERF_RECORD_SAMPLE => fields.words().nth(before),
            _ => fields.words().nth_back(after).filter(|_| self.has_trailer),
        }
    }

    /// Decodes a whole record, unless it is too short for its fields.
    pub fn parse<'a>(&self, record: &'a [u8]) -> Option<Record<'a>> {
        let mut fields = Fields(record);
        let (kind, flags) = (fields.u32()?, fields.u32()? & 0xffff);
        if kind == abi::PERF_RECORD_SAMPLE {
            return self.sample(fields, flags);
        }
        let after_time = self.count(&TRAILER[2..]);
        let time = fields
            .words()
            .nth_back(after_time)
            .filter(|_| self.has_trailer && self.has(abi::PERF_SAMPLE_TIME));
        let nobody = Task::main(0);
        let (task, body) = match kind {
            abi::PERF_RECORD_LOST => (nobody, Body::Lost(fields.words().nth(1)?)),
            abi::PERF_RECORD_LOST_SAMPLES => (nobody, Body::LostSamples(fields.u64()?)),
            abi::PERF_RECORD_FORK | abi::PERF_RECORD_EXIT => {
                let [pid, parent_pid, tid, parent_tid] =
                    [fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?];
                let parent = Task { pid: parent_pid, tid: parent_tid };
                (
                    Task { pid, tid },
                    if kind == abi::PERF_RECORD_FORK { Body::Started(parent) } else { Body::Ended },
                )
            }
            abi::PERF_RECORD_COMM => {
                let executed = flags & abi::PERF_RECORD_MISC_COMM_EXEC != 0;
                (fields.task()?, Body::Named { name: fields.text(), executed })
            }
            abi::PERF_RECORD_MMAP | abi::PERF_RECORD_MMAP2 => {
                (fields.task()?, Body::Mapped(mapped(fields, kind, flags)?))
            }
            _ => (nobody, Body::Other),
        };
        Some(Record { flags, time, task, body })
    }

    fn sample<'a>(&self, mut fields: Fields<'a>, flags: u32) -> Option<Record<'a>> {
        let fields = &mut fields;
        self.word(abi::PERF_SAMPLE_IDENTIFIER, fields)?;
        let address = self.word(abi::PERF_SAMPLE_IP, fields)?;
        let task = if self.has(abi::PERF_SAMPLE_TID) { fields.task()? } else { Task::main(0) };
        let time = self.word(abi::PERF_SAMPLE_TIME, fields)?;
        let unused =
            [abi::PERF_SAMPLE_ADDR, abi::PERF_SAMPLE_ID, abi::PERF_SAMPLE_STREAM_ID, abi::PERF_SAMPLE_CPU];
        fields.take_words(self.count(&unused) as u64)?;
        let mut sample =
            Sample { address, period: self.word(abi::PERF_SAMPLE_PERIOD, fields)?, ..Sample::default() };
        if self.has(abi::PERF_SAMPLE_READ) {
            sample.counts = self.counts(fields)?;
        }
        if let Some(depth) = self.word(abi::PERF_SAMPLE_CALLCHAIN, fields)? {
            sample.chain = fields.take_words(depth)?;
        }
        if self.has(abi::PERF_SAMPLE_RAW) {
            fields.u32().and_then(|length| fields.bytes(length.into()))?;
        }
        if let Some(count) = self.word(abi::PERF_SAMPLE_BRANCH_STACK, fields)? {
            sample.calls = self.calls(fields, count)?;
        }
        if let Some(format @ 1..) = self.word(abi::PERF_SAMPLE_REGS_USER, fields)? {
            let values = fields.take_words(self.registers.count_ones().into())?;
            sample.registers =
                (format == u64::from(abi::PERF_SAMPLE_REGS_ABI_64)).then(|| self.named(values));
        }
        // The kernel reserves the full size, and says after it how much it could copy.
        if let Some(reserved @ 1..) = self.word(abi::PERF_SAMPLE_STACK_USER, fields)? {
            sample.stack = fields.bytes(reserved)?.get(..fields.u64()? as usize)?;
        }
        Some(Record { flags, time, task, body: Body::Sample(sample) })
    }

    fn counts(&self, fields: &mut Fields) -> Option<Vec<(u64, u64)>> {
        let has = |part: u32| u64::from(self.read_format & u64::from(part) != 0);
        let times = has(abi::PERF_FORMAT_TOTAL_TIME_ENABLED) + has(abi::PERF_FORMAT_TOTAL_TIME_RUNNING);
        let is_group = has(abi::PERF_FORMAT_GROUP) == 1;
        // A group has its times once before all counts, and a single event after its count.
        let members = if is_group { fields.take_words(1 + times)?.u64()? } else { 1 };
        let mut counts = Vec::new();
        for _ in 0..members {
            let count = fields.u64()?;
            fields.take_words(if is_group { 0 } else { times })?;
            counts.extend(fields.take_words(has(abi::PERF_FORMAT_ID))?.u64().map(|id| (id, count)));
            fields.take_words(has(abi::PERF_FORMAT_LOST))?;
        }
        Some(counts)
    }

    fn calls(&self, fields: &mut Fields, count: u64) -> Option<Vec<u64>> {
        let has = |part: u32| u64::from(self.branch_type & u64::from(part) != 0);
        fields.take_words(has(abi::PERF_SAMPLE_BRANCH_HW_INDEX))?;
        let branches = fields.take_words(count.checked_mul(BRANCH_WORDS)?)?;
        fields.take_words(count * has(abi::PERF_SAMPLE_BRANCH_COUNTERS))?;
        let calls = count * has(abi::PERF_SAMPLE_BRANCH_CALL_STACK);
        Some(branches.words().step_by(BRANCH_WORDS as usize).take(calls as usize).collect())
    }

    /// The values are those of the mask's bits, from the lowest.
    fn named(&self, values: Fields) -> Registers {
        let present = REGISTERS.into_iter().filter(|(bit, _)| self.registers >> bit & 1 == 1);
        let position = |bit: u32| (self.registers & ((1 << bit) - 1)).count_ones() as usize;
        present.filter_map(|(bit, register)| Some((register, values.words().nth(position(bit))?))).collect()
    }
}

fn mapped(mut fields: Fields, kind: u32, flags: u32) -> Option<Mapped> {
    let (start, length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let (mut inode, mut build_id) = (0, &[][..]);
    if kind == abi::PERF_RECORD_MMAP2 {
        let (mut file, _protection_and_flags) = (fields.take_words(3)?, fields.u64()?);
        if flags & abi::PERF_RECORD_MISC_MMAP_BUILD_ID == 0 {
            inode = file.words().nth(1)?;
        } else {
            let length = usize::from(file.bytes(4)?[0]).min(BUILD_ID_BYTES);
            build_id = &file.0[..length];
        }
    }
    Some(Mapped { range: start..start.saturating_add(length), offset, inode, build_id, path: fields.text() })
}
