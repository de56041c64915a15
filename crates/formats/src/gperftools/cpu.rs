//! The binary CPU profile: a header, records of a count and a stack, and a trailer, all in machine words.

use std::io::{ErrorKind, Read};

use dwell_profile::{Metric, Unit};

use super::{Listing, Row, Spot};
use crate::{Error, Input, Place, Result};

const HEADER_WORDS: usize = 5;
/// The second word counts those of the header that follow it.
const HEADER_REST: u64 = 3;
/// gperftools keeps at most 254 frames, and Java's agent a few thousand.
const MAX_DEPTH: u64 = 1 << 16;

/// How a file's words are written, and what its header says.
#[derive(Clone, Copy)]
pub struct Words {
    bytes: usize,
    big_endian: bool,
    /// In microseconds.
    period: u64,
}

impl Words {
    /// The third word is 0 for native code and 1 for Java.
    pub fn of(head: &[u8]) -> Option<Self> {
        [(8, false), (8, true), (4, false), (4, true)].into_iter().find_map(|(bytes, big_endian)| {
            let words = Self { bytes, big_endian, period: 0 };
            let header: Vec<_> =
                head.chunks_exact(bytes).take(HEADER_WORDS).map(|it| words.decode(it)).collect();
            let [0, HEADER_REST, 0 | 1, period @ (1..), 0] = header[..] else { return None };
            Some(Self { period, ..words })
        })
    }

    fn decode(self, word: &[u8]) -> u64 {
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self.big_endian { word.iter().fold(0, push) } else { word.iter().rfold(0, push) }
    }
}

struct Stream<'a, 'b> {
    input: &'a mut Input<'b>,
    words: Words,
    offset: u64,
}

impl Stream<'_, '_> {
    fn word(&mut self) -> Result<u64> {
        let word = &mut [0; 8][..self.words.bytes];
        self.input.read_exact(word).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Error::at_byte(
                self.offset,
                "the file ends before its trailer: it is cut short, or the program did not exit normally",
            ),
            _ => Error::at_byte(self.offset, error),
        })?;
        self.offset += word.len() as u64;
        Ok(self.words.decode(word))
    }
}

pub fn read(input: &mut Input, words: Words) -> Result<Listing> {
    let metrics = [Metric::sampled(Metric::CPU, Unit::Nanoseconds), Metric::sampled("samples", Unit::Count)];
    let mut listing = Listing { metrics: metrics.into_iter().zip(0..).collect(), ..Listing::default() };
    let mut stream = Stream { input, words, offset: 0 };
    (0..HEADER_WORDS).try_for_each(|_| stream.word().map(drop))?;
    let mut rows = rustc_hash::FxHashMap::default();
    loop {
        let (start, count, depth) = (stream.offset, stream.word()?, stream.word()?);
        if !(1..=MAX_DEPTH).contains(&depth) {
            return Err(Error::at_byte(start, format!("a stack has {depth} frames, so the file is damaged")));
        }
        let mut addresses = (0..depth).map(|_| stream.word()).collect::<Result<Vec<_>>>()?;
        if count == 0 && addresses == [0] {
            break;
        }
        // Some unwinders find again the address that the signal gave.
        if addresses.get(1) == addresses.first() {
            addresses.remove(0);
        }
        let callers = addresses[1..].iter().rev().map(|&address| Spot::Return(address));
        let stack = listing.stack(callers.chain([Spot::Running(addresses[0])]));
        let index = *rows.entry(stack).or_insert_with(|| {
            listing.rows.push(Row { stack, observations: 0, values: [0; 4], place: Place::Byte(start) });
            listing.rows.len() - 1
        });
        let row = &mut listing.rows[index];
        row.observations = row.observations.saturating_add(count);
        let time = row.observations.checked_mul(words.period).and_then(|time| time.checked_mul(1000));
        let time = time.ok_or_else(|| Error::at_byte(start, "a stack's time does not fit in 64 bits"))?;
        row.values = [time, row.observations, 0, 0];
    }
    let mut lines = input.lines();
    while let Some(line) = lines.next_filled()? {
        listing.maps.add_line(&line.text());
    }
    Ok(listing)
}
