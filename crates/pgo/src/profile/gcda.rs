//! gcc's files of counts, from version 9 on: checking them, and adding them up as libgcov does.
//!
//! A file is a header, then records of a tag, a length and a body, then a zero. A function's record is
//! followed by one for each kind of counter.

use std::collections::BTreeMap;

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
const FIRST_COUNTER_TAG: u32 = 0x01a1_0000;
const COUNTER_TAG_STEP: u32 = 1 << 17;
const COUNTER_KINDS: u32 = 16;
const SUMMARY_TAG: u32 = 0xa100_0000;
/// From this version on, lengths are in bytes and the header has a checksum.
const BYTE_LENGTHS_FROM: u8 = 12;
/// From this version on, the commonest values are a list of any length.
const VALUE_LISTS_FROM: u8 = 11;
const MOST_VALUES: usize = 32;
/// No function has nearly so many counters; a length beyond this is damage.
const LONGEST_RECORD: usize = 1 << 26;

const EDGES: u32 = 0;
const COMMON_VALUES: u32 = 3;
const CALL_TARGETS: u32 = 4;
const BIT_UNION: u32 = 6;
const FIRST_RUN: u32 = 7;
const CONDITIONS: u32 = 8;

/// A tag and a body.
type Record = (u32, Vec<u32>);

#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    version: u8,
    header: Vec<u32>,
    records: Vec<Record>,
}

fn counter_kind(tag: u32) -> Option<u32> {
    Some(tag.checked_sub(FIRST_COUNTER_TAG)? / COUNTER_TAG_STEP).filter(|&kind| kind < COUNTER_KINDS)
}

fn counters(body: &[u32]) -> Vec<i64> {
    body.as_chunks().0.iter().map(|&[low, high]| i64::from(high) << 32 | i64::from(low)).collect()
}

impl Counts {
    /// `None` if the file is cut short or damaged.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        // gcc 12.2 is `B22*`.
        let [tens, units, ..] = words.get(1).filter(|_| words[0] == MAGIC)?.to_be_bytes();
        let version = tens.checked_sub(b'A')?.checked_mul(10)?.checked_add(units.checked_sub(b'0')?)?;
        let (header, mut rest) = words.split_at_checked(if version >= BYTE_LENGTHS_FROM { 4 } else { 3 })?;
        let mut counts = Self { version, header: header.to_vec(), records: Vec::new() };
        while let tag @ 1.. = *rest.split_off_first()? {
            let length = rest.split_off_first()?.cast_signed();
            let words = Some(length.unsigned_abs() as usize / counts.length_of_word())
                .filter(|&it| it < LONGEST_RECORD)?;
            // A negative length stands for that many zeros.
            counts
                .records
                .push((tag, if length < 0 { vec![0; words] } else { rest.split_off(..words)?.to_vec() }));
        }
        Some(counts)
    }

    fn length_of_word(&self) -> usize {
        if self.version >= BYTE_LENGTHS_FROM { size_of::<u32>() } else { 1 }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut words = self.header.clone();
        for (tag, body) in &self.records {
            words.extend([*tag, (body.len() * self.length_of_word()) as u32].iter().chain(body));
        }
        words.into_iter().chain([0]).flat_map(u32::to_le_bytes).collect()
    }

    /// How many functions ran.
    pub fn functions(&self) -> usize {
        let edges = self.records.iter().filter(|(tag, _)| counter_kind(*tag) == Some(EDGES));
        edges.filter(|(_, body)| body.iter().any(|&word| word != 0)).count()
    }

    /// The sum of both. `None` if they are of different code.
    pub fn plus(&self, other: &Self) -> Option<Self> {
        let add = |((tag, ours), (other_tag, theirs)): (&Record, &Record)| {
            let body = match counter_kind(*tag) {
                _ if tag != other_tag => return None,
                Some(kind) => {
                    let sums = self.add_counters(kind, &counters(ours), &counters(theirs))?;
                    sums.into_iter().flat_map(|sum| [sum as u32, (sum >> 32) as u32]).collect()
                }
                None if *tag == SUMMARY_TAG => {
                    ours.iter().zip(theirs).map(|(a, b)| a.saturating_add(*b)).collect()
                }
                None => (ours == theirs).then(|| ours.clone())?,
            };
            Some((*tag, body))
        };
        let (ours, theirs) = (self.in_step_with(other), other.in_step_with(self));
        let records = ours.iter().zip(&theirs).map(add).collect::<Option<Vec<_>>>()?;
        (ours.len() == theirs.len()).then(|| Self {
            version: self.version,
            header: self.header.clone(),
            records,
        })
    }

    /// An inline function has an empty record in a program whose linker took another file's copy of it.
    /// Such a gap is filled with the other side's records, at zero.
    fn in_step_with(&self, other: &Self) -> Vec<Record> {
        let is_counter = |_: &Record, next: &Record| counter_kind(next.0).is_some();
        let mut theirs = other.records.chunk_by(is_counter);
        let mut records = Vec::new();
        for function in self.records.chunk_by(is_counter) {
            match (function, theirs.next()) {
                ([(_, gap)], Some([name, counts @ ..])) if gap.is_empty() => {
                    records.push(name.clone());
                    records.extend(counts.iter().map(|(tag, body)| (*tag, vec![0; body.len()])));
                }
                _ => records.extend_from_slice(function),
            }
        }
        records
    }

    fn add_counters(&self, kind: u32, ours: &[i64], theirs: &[i64]) -> Option<Vec<i64>> {
        let add: fn(i64, i64) -> i64 = match kind {
            COMMON_VALUES | CALL_TARGETS if self.version >= VALUE_LISTS_FROM => {
                return add_lists(ours, theirs);
            }
            COMMON_VALUES | CALL_TARGETS => {
                return Some(if ours.iter().any(|&it| it != 0) { ours } else { theirs }.to_vec());
            }
            FIRST_RUN => |a, b| if a == 0 || b == 0 { a | b } else { a.min(b) },
            BIT_UNION | CONDITIONS.. => |a, b| a | b,
            _ => i64::saturating_add,
        };
        (ours.len() == theirs.len()).then(|| ours.iter().zip(theirs).map(|(&a, &b)| add(a, b)).collect())
    }
}

/// Each site has a total, a length, and so many pairs of a value and its count. A negative total says that
/// values were dropped.
fn add_lists<'a>(mut ours: &'a [i64], mut theirs: &'a [i64]) -> Option<Vec<i64>> {
    let mut sums = Vec::new();
    while !ours.is_empty() {
        let (mut total, mut dropped, mut counts) = (0_i64, false, BTreeMap::<i64, i64>::new());
        for side in [&mut ours, &mut theirs] {
            let (all, length) = (*side.split_off_first()?, usize::try_from(*side.split_off_first()?).ok()?);
            (total, dropped) = (total.saturating_add(all.saturating_abs()), dropped || all < 0);
            for &[value, count] in side.split_off(..length.checked_mul(2)?)?.as_chunks().0 {
                counts.entry(value).and_modify(|sum| *sum = sum.saturating_add(count)).or_insert(count);
            }
        }
        let mut pairs: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 0).collect();
        pairs.sort_by_key(|&(_, count)| -count);
        dropped |= pairs.len() > MOST_VALUES;
        pairs.truncate(MOST_VALUES);
        sums.extend([if dropped { -total } else { total }, pairs.len() as i64]);
        sums.extend(pairs.into_iter().flat_map(|(value, count)| [value, count]));
    }
    Some(sums)
}
