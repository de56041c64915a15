//! Writes a profile while it grows.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use super::columns::{SampleColumns, StackColumns};
use super::record::Record;
use super::{MAGIC, VERSION};
use crate::{Id, Process, ProcessId, Profile, Samples, Table, Thread, ThreadId};

const COMPRESSION_LEVEL: i32 = 3;
/// Long tables are split into records of this many entries, so that a chunk can end between them.
const RECORD_ENTRIES: usize = 1 << 14;
/// A chunk ends after the record that takes it past this size.
const CHUNK_BYTES: usize = 1 << 20;

/// Writes a finished profile.
pub fn write(profile: &Profile, output: impl Write) -> io::Result<()> {
    Writer::new(output)?.finish(profile, &profile.samples)
}

/// Appends to a `.dwell` file. After each [`append`](Self::append) the file can be read as it stands.
pub struct Writer<W> {
    chunks: Chunks<W>,
    written: Written,
}

/// How much of each table is in the file, and the entries that may still change.
#[derive(Default)]
struct Written {
    metrics: usize,
    modules: usize,
    files: usize,
    functions: usize,
    locations: usize,
    stacks: usize,
    states: usize,
    arcs: usize,
    totals: usize,
    jumps: usize,
    memory: usize,
    sizes: usize,
    code: usize,
    notes: usize,
    processes: Table<ProcessId, Process>,
    threads: Table<ThreadId, Thread>,
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let encoder = zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        Ok(Self { chunks: Chunks { output, encoder, records: Vec::new() }, written: Written::default() })
    }

    /// Writes what the tables of `profile` have gained since the last call, and then `samples`.
    ///
    /// The profile's own samples are ignored, so that a recorder need not keep them.
    pub fn append(&mut self, profile: &Profile, samples: &Samples) -> io::Result<()> {
        self.put(profile, samples)?;
        self.chunks.end_chunk()
    }

    /// As [`append`](Self::append), and marks the file as complete.
    pub fn finish(mut self, profile: &Profile, samples: &Samples) -> io::Result<()> {
        self.put(profile, samples)?;
        self.chunks.put(&Record::End)?;
        self.chunks.end_chunk()
    }

    fn put(&mut self, profile: &Profile, samples: &Samples) -> io::Result<()> {
        let Self { chunks, written } = self;
        chunks.put_new(&profile.metrics, &mut written.metrics, Record::Metrics)?;
        chunks.put(&Record::Run(Cow::Borrowed(&profile.run)))?;
        chunks.put_new(&profile.modules, &mut written.modules, Record::Modules)?;
        chunks.put_new(&profile.files, &mut written.files, Record::Files)?;
        chunks.put_new(&profile.functions, &mut written.functions, Record::Functions)?;
        chunks.put_new(&profile.locations, &mut written.locations, Record::Locations)?;
        for range in pieces(&mut written.stacks, profile.stacks.len()) {
            chunks.put(&Record::Stacks(StackColumns::new(&profile.stacks, range)))?;
        }
        chunks.put_changed(&profile.processes, &mut written.processes, Record::Process)?;
        chunks.put_changed(&profile.threads, &mut written.threads, Record::Thread)?;
        chunks.put_new(&profile.states, &mut written.states, Record::States)?;
        chunks.put_new(&profile.notes, &mut written.notes, Record::Notes)?;
        for range in pieces(&mut 0, samples.len()) {
            chunks.put(&Record::Samples(SampleColumns::new(samples, range)))?;
        }
        chunks.put_new(&profile.arcs, &mut written.arcs, Record::Arcs)?;
        chunks.put_new(&profile.memory, &mut written.memory, Record::Memory)?;
        chunks.put_new(&profile.totals, &mut written.totals, Record::Totals)?;
        chunks.put_new(&profile.jumps, &mut written.jumps, Record::Jumps)?;
        chunks.put_new(&profile.sizes, &mut written.sizes, Record::Sizes)?;
        chunks.put_new(&profile.code, &mut written.code, Record::Code)
    }
}

/// Splits the entries from `done` to `length` into records, and moves `done` past them.
fn pieces(done: &mut usize, length: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let starts = (std::mem::replace(done, length)..length).step_by(RECORD_ENTRIES);
    starts.map(move |start| start..length.min(start + RECORD_ENTRIES))
}

struct Chunks<W> {
    output: W,
    encoder: zstd::Encoder<'static, Vec<u8>>,
    records: Vec<u8>,
}

impl<W: Write> Chunks<W> {
    fn put(&mut self, record: &Record) -> io::Result<()> {
        if self.records.len() >= CHUNK_BYTES {
            self.end_chunk()?;
        }
        postcard::to_io(record, &mut self.records).map(drop).map_err(io::Error::other)
    }

    fn put_new<'a, T: Clone>(
        &mut self,
        entries: &'a [T],
        done: &mut usize,
        record: fn(Cow<'a, [T]>) -> Record<'a>,
    ) -> io::Result<()> {
        pieces(done, entries.len()).try_for_each(|range| self.put(&record(Cow::Borrowed(&entries[range]))))
    }

    fn put_changed<'a, I: Id, T: Clone + PartialEq>(
        &mut self,
        entries: &'a Table<I, T>,
        written: &mut Table<I, T>,
        record: fn(I, Cow<'a, T>) -> Record<'a>,
    ) -> io::Result<()> {
        for (id, entry) in entries.entries() {
            if written.get(id.index()) != Some(entry) {
                written.put(id, entry.clone());
                self.put(&record(id, Cow::Borrowed(entry)))?;
            }
        }
        Ok(())
    }

    fn end_chunk(&mut self) -> io::Result<()> {
        self.encoder.write_all(&self.records)?;
        self.encoder.flush()?;
        self.records.clear();
        let payload = std::mem::take(self.encoder.get_mut());
        let length = (payload.len() as u32).to_le_bytes();
        self.output.write_all(&[&length[..], &crc32fast::hash(&payload).to_le_bytes(), &payload].concat())?;
        self.output.flush()
    }
}
