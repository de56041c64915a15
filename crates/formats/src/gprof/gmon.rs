//! Reads `gmon.out`, as glibc's `sys/gmon_out.h` lays it out.
//!
//! The file does not say how wide its addresses are, so the width is the one with which it makes sense.

use dwell_profile::{Arc, LocationId, Metric, Module, Profile, Unit};
use rustc_hash::FxHashMap;

use super::propagate::propagate;
use crate::frame::bytes::Bytes;
use crate::{Address, BareAddress, Draft, Error, Input, Place, Result, Symbols};

const MAGIC: &[u8] = b"gmon";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 20;
const HISTOGRAM: u8 = 0;
const ARC: u8 = 1;
const BLOCK_COUNTS: u8 = 2;
/// The name of the histogram's unit, and a letter for it.
const DIMENSION_BYTES: u64 = 16;
const NANOSECONDS_A_SECOND: u64 = 1_000_000_000;

/// Whether a file that begins with these bytes is a `gmon.out`.
pub fn recognise(head: &[u8]) -> bool {
    let version = head.strip_prefix(MAGIC).unwrap_or_default();
    [VERSION.to_le_bytes(), VERSION.to_be_bytes()].iter().any(|bytes| version.starts_with(bytes))
}

/// Reads a `gmon.out`, whose addresses are those of the program that the user names.
pub fn read(input: &mut Input, symbols: &mut dyn Symbols) -> Result<Profile> {
    let data = input.read_all()?;
    let records = Records::parse(&data, size_of::<u64>()).or_else(|wide| {
        Records::parse(&data, size_of::<u32>())
            .map_err(|narrow| if narrow.0 > wide.0 { narrow.1 } else { wide.1 })
    })?;
    let mut draft = Draft::new([
        Metric::sampled(Metric::CPU, Unit::Nanoseconds),
        Metric::sampled("samples", Unit::Count),
        Metric::exact(Metric::CALLS, Unit::Count),
    ])?;
    let (module, mut known) = (Module::default(), FxHashMap::<u64, LocationId>::default());
    let mut locate = |address, draft: &mut Draft| {
        let bare = BareAddress { module: &module, is_program: true, address: Address::Linked(address) };
        *known.entry(address).or_insert_with(|| draft.bare(bare, symbols))
    };
    for Bin { address, hits, rate } in records.bins {
        let location = locate(address, &mut draft);
        let stack = draft.stack(None, location);
        let sample = draft.plain_sample(stack, hits);
        draft.sum(sample, &[hits * NANOSECONDS_A_SECOND / u64::from(rate), hits])?;
        draft.profile.run.frequency = rate;
    }
    for Calls { from, to, count } in records.arcs {
        let (caller, entry) = (locate(from, &mut draft), locate(to, &mut draft));
        let (callee, stack) = (draft.profile.locations[entry].frames[0].function, draft.stack(None, entry));
        let sample = draft.plain_sample(stack, 1);
        draft.push(sample, &[0, 0, count])?;
        draft.profile.arcs.push(Arc {
            caller,
            callee,
            thread: None,
            calls: count,
            values: vec![0, 0, count],
        });
    }
    draft.note(super::ESTIMATE_NOTE);
    let mut profile = draft.finish();
    propagate(&mut profile);
    Ok(profile)
}

struct Bin {
    address: u64,
    hits: u64,
    /// Samples a second.
    rate: u32,
}

struct Calls {
    from: u64,
    to: u64,
    count: u64,
}

#[derive(Default)]
struct Records {
    bins: Vec<Bin>,
    arcs: Vec<Calls>,
}

struct Fields<'a> {
    bytes: Bytes<'a>,
    big_endian: bool,
    address_bytes: usize,
}

impl Fields<'_> {
    fn number(&mut self, width: usize) -> Result<u64> {
        if self.big_endian { self.bytes.big_endian(width) } else { self.bytes.little_endian(width) }
    }

    fn address(&mut self) -> Result<u64> {
        self.number(self.address_bytes)
    }

    fn word(&mut self) -> Result<u32> {
        Ok(self.number(size_of::<u32>())? as u32)
    }
}

impl Records {
    /// A fault comes with the number of plausible headers and arcs before it.
    fn parse(data: &[u8], address_bytes: usize) -> Result<Self, (usize, Error)> {
        let big_endian = data.get(MAGIC.len()) == Some(&0);
        let mut fields = Fields { bytes: Bytes::new(data, 0), big_endian, address_bytes };
        let (mut records, mut plausible) = (Self::default(), 0);
        fields.bytes.take(HEADER_BYTES as u64).map_err(|error| (0, error))?;
        while !fields.bytes.is_empty() {
            records.add(&mut fields, &mut plausible).map_err(|error| (plausible, error))?;
        }
        Ok(records)
    }

    fn add(&mut self, fields: &mut Fields, plausible: &mut usize) -> Result<()> {
        let place = fields.bytes.place();
        match fields.bytes.byte()? {
            HISTOGRAM => self.add_histogram(fields, place, plausible)?,
            ARC => {
                self.arcs.push(Calls {
                    from: fields.address()?,
                    to: fields.address()?,
                    count: fields.word()?.into(),
                });
                *plausible += 1;
            }
            BLOCK_COUNTS => {
                let length = u64::from(fields.word()?) * 2 * fields.address_bytes as u64;
                fields.bytes.take(length)?;
            }
            tag => return Err(Error::new(format!("a record has the unknown tag {tag}")).at(place)),
        }
        Ok(())
    }

    fn add_histogram(&mut self, fields: &mut Fields, place: Place, plausible: &mut usize) -> Result<()> {
        let (low, high, count, rate) = (fields.address()?, fields.address()?, fields.word()?, fields.word()?);
        if high < low || rate == 0 || !fields.bytes.take(DIMENSION_BYTES)?[0].is_ascii_alphabetic() {
            return Err(Error::new("a histogram has no valid range, rate or unit").at(place));
        }
        *plausible += 1;
        for bin in 0..count {
            let hits = fields.number(size_of::<u16>())?;
            if hits > 0 {
                let offset = u128::from(high - low) * u128::from(bin) / u128::from(count);
                self.bins.push(Bin { address: low + offset as u64, hits, rate });
            }
        }
        Ok(())
    }
}
