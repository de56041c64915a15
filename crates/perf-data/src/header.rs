//! What a file says besides its samples: in sections around them, or in a pipe as records among them.

use std::io::{Read, Seek, SeekFrom};

use dwell_formats::{Error, Place, Result};
use dwell_record::perf_records::{Fields, HEADER_BYTES};
use rustc_hash::FxHashMap;

use crate::MAGIC;
use crate::events::Events;

/// The header of a pipe is the magic number and this size.
pub const PIPE_BYTES: usize = 16;
const FILE_BYTES: u64 = 104;
const SECTION_BYTES: u64 = 16;
/// Of the sections that are read, that of build-ids is the largest, at about 100 bytes a binary.
const MAX_SECTION_BYTES: u64 = 64 << 20;

/// The features that are read, by their bits.
mod feature {
    pub const BUILD_IDS: u64 = 2;
    pub const HOST: u64 = 3;
    pub const RELEASE: u64 = 4;
    pub const ARCH: u64 = 6;
    pub const COMMAND: u64 = 11;
    pub const EVENTS: u64 = 12;
    pub const DIRECTORY: u64 = 24;
    pub const USED: [u64; 6] = [BUILD_IDS, HOST, RELEASE, ARCH, COMMAND, EVENTS];
}

/// The records that stand for sections in a pipe.
mod kind {
    pub const ATTRIBUTES: u32 = 64;
    pub const BUILD_ID: u32 = 67;
    pub const EVENT_UPDATE: u32 = 78;
    pub const FEATURE: u32 = 80;
}

/// The update of an event that gives its name.
const UPDATE_NAME: u64 = 2;
/// A build-id's field has 20 bytes, and with this flag its length after them.
const HAS_BUILD_ID_LENGTH: u32 = 1 << 15;
const BUILD_ID_BYTES: usize = 20;
const BUILD_ID_FIELD_BYTES: u64 = 24;

pub fn is_pipe(head: &[u8]) -> bool {
    Fields(head).words().nth(1) == Some(PIPE_BYTES as u64)
}

/// A part of a file.
#[derive(Clone, Copy)]
pub struct Section {
    pub offset: u64,
    pub size: u64,
}

impl Section {
    fn take(fields: &mut Fields) -> Option<Self> {
        Some(Self { offset: fields.u64()?, size: fields.u64()? })
    }

    fn damaged(self, what: &str) -> Error {
        Error::at_byte(self.offset, format!("{what} is damaged"))
    }
}

struct Sections<'a, R> {
    file: &'a mut R,
    length: u64,
}

impl<R: Read + Seek> Sections<'_, R> {
    fn check(&self, Section { offset, size }: Section, what: &str) -> Result<()> {
        if offset.checked_add(size).is_some_and(|end| end <= self.length) {
            return Ok(());
        }
        let cause = format!(
            "the file ends before {what} does ({size} bytes from byte {offset}); it is cut short or damaged"
        );
        Err(Error::at_byte(self.length, cause))
    }

    fn load(&mut self, section: Section, what: &str) -> Result<Vec<u8>> {
        self.check(section, what)?;
        if section.size > MAX_SECTION_BYTES {
            return Err(Error::at_byte(
                section.offset,
                format!("{what} is over the limit of {} MiB", MAX_SECTION_BYTES >> 20),
            ));
        }
        let mut bytes = vec![0; section.size as usize];
        self.file.seek(SeekFrom::Start(section.offset))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// The facts of a recording. A text that the file does not give is empty.
#[derive(Default)]
pub struct Header {
    pub events: Events,
    /// By the binary's path.
    pub build_ids: FxHashMap<String, Vec<u8>>,
    pub host: String,
    /// The kernel's release, and the machine's architecture.
    pub release: String,
    pub arch: String,
    /// perf's own command line.
    pub command: Vec<String>,
    /// The samples are in other files of the same folder.
    pub is_split: bool,
}

impl Header {
    /// Reads the sections of a file, and says where its records are.
    pub fn read(file: &mut (impl Read + Seek)) -> Result<(Self, Section)> {
        let mut file = Sections { length: file.seek(SeekFrom::End(0))?, file };
        let top = Section { offset: 0, size: FILE_BYTES };
        let bytes = file.load(top, "the header")?;
        let parse = |mut fields: Fields| {
            let (_size, entry_bytes) = (fields.u64()?, fields.u64().filter(|&bytes| bytes > SECTION_BYTES)?);
            let [attributes, data, _obsolete] = [(); 3].map(|()| Section::take(&mut fields));
            Some((entry_bytes, attributes?, data?, fields.u64()?))
        };
        let (entry_bytes, attributes, data, features) =
            parse(Fields(&bytes[MAGIC.len()..])).ok_or_else(|| top.damaged("the header"))?;
        if data.size == 0 {
            return Err(Error::at_byte(
                data.offset,
                "the header gives the data no size, as when `perf record` is killed or still runs",
            ));
        }
        file.check(data, "the data")?;
        let mut header = Self { is_split: features >> feature::DIRECTORY & 1 == 1, ..Self::default() };
        for entry in file.load(attributes, "the list of events")?.chunks_exact(entry_bytes as usize) {
            let (event, ids) = entry.split_at(entry.len() - SECTION_BYTES as usize);
            let ids = Section::take(&mut Fields(ids)).ok_or_else(|| attributes.damaged("an event"))?;
            let ids = file.load(ids, "the list of an event's ids")?;
            header
                .events
                .add(event, Fields(&ids))
                .map_err(|error| error.at(Place::Byte(attributes.offset)))?;
        }
        let table = Section {
            offset: data.offset + data.size,
            size: SECTION_BYTES * u64::from(features.count_ones()),
        };
        let table = file.load(table, "the list of features")?;
        let mut table = Fields(&table);
        let sections = std::iter::from_fn(|| Section::take(&mut table));
        for (bit, section) in (0..u64::BITS.into()).filter(|bit| features >> bit & 1 == 1).zip(sections) {
            let what = format!("feature {bit}");
            file.check(section, &what)?;
            if feature::USED.contains(&bit) {
                header
                    .add_feature(bit, Fields(&file.load(section, &what)?))
                    .ok_or_else(|| section.damaged(&what))?;
            }
        }
        Ok((header, data))
    }

    /// Takes in one of the records that perf adds to the kernel's. An error has no place.
    pub fn add_record(&mut self, kind: u32, record: &[u8]) -> Result<()> {
        let mut fields = Fields(&record[HEADER_BYTES..]);
        let understood = match kind {
            kind::ATTRIBUTES => match Events::attributes_size(fields).and_then(|size| fields.bytes(size)) {
                Some(event) => Some(self.events.add(event, fields)?),
                None => None,
            },
            kind::BUILD_ID => self.add_build_id(&mut Fields(record)),
            kind::FEATURE => fields.u64().and_then(|bit| self.add_feature(bit, fields)),
            kind::EVENT_UPDATE => fields.u64().zip(fields.u64()).map(|(update, id)| {
                if let Some(index) = self.events.by_id(id).filter(|_| update == UPDATE_NAME) {
                    self.events.rename(index, fields.text());
                }
            }),
            _ => Some(()),
        };
        understood.ok_or_else(|| Error::new(format!("a record of type {kind} is damaged")))
    }

    fn add_feature(&mut self, bit: u64, mut fields: Fields) -> Option<()> {
        let fields = &mut fields;
        match bit {
            _ if fields.0.is_empty() => {}
            feature::BUILD_IDS => {
                while !fields.0.is_empty() {
                    self.add_build_id(fields)?;
                }
            }
            feature::HOST => self.host = text(fields)?,
            feature::RELEASE => self.release = text(fields)?,
            feature::ARCH => self.arch = text(fields)?,
            feature::COMMAND => {
                self.command = (0..fields.u32()?).map(|_| text(fields)).collect::<Option<_>>()?
            }
            feature::EVENTS => {
                let (count, size) = (fields.u32()?, fields.u32()?);
                for position in 0..count as usize {
                    let (_attributes, ids, name) = (fields.bytes(size.into())?, fields.u32()?, text(fields)?);
                    let first_id = Fields(fields.bytes(8 * u64::from(ids))?).u64();
                    self.events
                        .rename(first_id.and_then(|id| self.events.by_id(id)).unwrap_or(position), name);
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add_build_id(&mut self, fields: &mut Fields) -> Option<()> {
        let (_kind, flags_and_size) = (fields.u32()?, fields.u32()?);
        let mut entry =
            Fields(fields.bytes(u64::from(flags_and_size >> 16).checked_sub(HEADER_BYTES as u64)?)?);
        let (_pid, id) = (entry.u32()?, entry.bytes(BUILD_ID_FIELD_BYTES)?);
        let length = match flags_and_size & HAS_BUILD_ID_LENGTH {
            // Older versions pad a shorter id with zeros.
            0 => id[..BUILD_ID_BYTES]
                .chunks(4)
                .rposition(|part| part != [0; 4])
                .map_or(0, |last| 4 * (last + 1)),
            _ => usize::from(id[BUILD_ID_BYTES]).min(BUILD_ID_BYTES),
        };
        self.build_ids.insert(entry.text(), id[..length].to_vec());
        Some(())
    }

    /// Whether the recording is from a machine with the name of this one.
    pub fn is_from_this_host(&self) -> bool {
        is_own("hostname", &self.host)
    }

    /// Whether the recording is from a kernel of the release that runs here.
    pub fn is_from_this_release(&self) -> bool {
        is_own("osrelease", &self.release)
    }
}

fn is_own(setting: &str, recorded: &str) -> bool {
    std::fs::read_to_string(format!("/proc/sys/kernel/{setting}")).is_ok_and(|own| own.trim_end() == recorded)
}

fn text(fields: &mut Fields) -> Option<String> {
    let length = fields.u32()?;
    Some(Fields(fields.bytes(length.into())?).text())
}
