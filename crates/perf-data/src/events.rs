//! The events that were recorded, from their `perf_event_attr`.

use std::mem::offset_of;

use dwell_formats::{Error, Result};
use dwell_record::perf_records::{Fields, Layout};
use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use rustc_hash::FxHashMap;

/// Every tracepoint of a kernel makes about 3,000.
const MAX_EVENTS: usize = 1 << 14;
/// An event has an id for each CPU, or for each thread and CPU.
const MAX_IDS: usize = 1 << 23;

/// Where the fields lie that the bindings hide in a union and in bits.
const PERIOD_OFFSET: usize = offset_of!(perf_event_attr, config) + 8;
const FLAGS_OFFSET: usize = offset_of!(perf_event_attr, read_format) + 8;
const INHERIT_FLAG: u64 = 1 << 1;
const FREQUENCY_FLAG: u64 = 1 << 10;
const TRAILER_FLAG: u64 = 1 << 18;

/// The names of the generic events by their `config`, for a file that gives none.
const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 7] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
];

pub struct Event {
    pub name: String,
    pub layout: Layout,
    /// The events between two samples, if that is fixed.
    pub period: Option<u64>,
    pub is_inherited: bool,
}

#[derive(Default)]
pub struct Events {
    pub list: Vec<Event>,
    ids: FxHashMap<u64, usize>,
    ids_read: usize,
}

impl Events {
    /// The size that a `perf_event_attr` gives itself. The first version leaves it 0.
    pub fn attributes_size(mut attributes: Fields) -> Option<u64> {
        let (_kind, size) = (attributes.u32()?, attributes.u32()?);
        Some(size.max(abi::PERF_ATTR_SIZE_VER0).into())
    }

    /// Adds an event. The fields that an older version lacks are 0.
    pub fn add(&mut self, attributes: &[u8], ids: Fields) -> Result<()> {
        self.ids_read += ids.0.len() / 8;
        if self.list.len() == MAX_EVENTS || self.ids_read > MAX_IDS {
            return Err(Error::new(format!(
                "there are more than {MAX_EVENTS} events or {MAX_IDS} ids of events"
            )));
        }
        let word = |offset| Fields(attributes.get(offset..).unwrap_or_default()).u64().unwrap_or(0);
        let (kind, config, flags) =
            (word(0) as u32, word(offset_of!(perf_event_attr, config)), word(FLAGS_OFFSET));
        let generic = match kind {
            abi::PERF_TYPE_HARDWARE => HARDWARE.get(config as usize),
            abi::PERF_TYPE_SOFTWARE => SOFTWARE.get(config as usize),
            _ => None,
        };
        self.ids.extend(ids.words().map(|id| (id, self.list.len())));
        self.list.push(Event {
            name: generic.map_or_else(|| format!("event-{kind}-{config:#x}"), |&name| name.to_owned()),
            layout: Layout {
                sample_type: word(offset_of!(perf_event_attr, sample_type)),
                read_format: word(offset_of!(perf_event_attr, read_format)),
                branch_type: word(offset_of!(perf_event_attr, branch_sample_type)),
                registers: word(offset_of!(perf_event_attr, sample_regs_user)),
                has_trailer: flags & TRAILER_FLAG != 0,
            },
            period: Some(word(PERIOD_OFFSET)).filter(|&period| period > 0 && flags & FREQUENCY_FLAG == 0),
            is_inherited: flags & INHERIT_FLAG != 0,
        });
        Ok(())
    }

    pub fn by_id(&self, id: u64) -> Option<usize> {
        self.ids.get(&id).copied()
    }

    pub fn rename(&mut self, index: usize, name: String) {
        if let Some(event) = self.list.get_mut(index).filter(|_| !name.is_empty()) {
            event.name = name;
        }
    }

    /// The index of a record's event, or none if its id is unknown. The records that perf makes up have id 0.
    pub fn of(&self, record: &[u8]) -> Option<usize> {
        let [first, others @ ..] = &self.list[..] else { return None };
        match first.layout.id(record) {
            Some(id @ 1..) if !others.is_empty() => self.by_id(id),
            _ => Some(0),
        }
    }
}
