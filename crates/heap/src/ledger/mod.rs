//! Puts the events of all threads in one order, and keeps the books.
//!
//! A round first takes a stamp as its horizon, then reads how far each lane has got, and enters the events up
//! to the horizon by their stamps. A thread that was preempted between stamping and sending holds nobody up:
//! its call has not returned, so nothing can depend on the event yet, and a later round is a true place for it.

mod accounts;
mod blocks;
mod book;
mod holdings;
mod stream;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::Sender;

use dwell_profile::{Process, ProcessId, Table, Thread, ThreadId};
use dwell_record::Task;
use dwell_runtime::heap::{CHUNK_WORDS, CHUNKS, LANES, Segment};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::accounts::{Accounts, metrics};
pub use self::book::{Amount, Row, RowId};
use self::holdings::Holdings;
use self::stream::Stream;
use crate::system;

/// How many threads a round checks for having ended, besides two for each that has started.
const CHECKS: usize = 8;

/// A process whose books are open.
struct Followed {
    number: u32,
    pid: u32,
    death: Option<OwnedFd>,
    ended: bool,
    /// How many of its lanes have events waiting.
    busy_lanes: usize,
    /// All the lanes that it has used.
    lanes: FxHashSet<usize>,
    holdings: Holdings,
}

/// A process that has not ended.
pub struct Living {
    pub pid: u32,
    /// It may have left the library behind by `exec`.
    pub leaving: bool,
    /// How many lanes it has used.
    pub lanes: usize,
}

pub struct Ledger {
    pub accounts: Accounts,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    /// The program has written into the shared memory, and the recording is over.
    pub overwritten: bool,
    /// The end of the part of the pool that has been used, in words.
    pub pool_used: usize,
    segment: &'static Segment,
    followed: FxHashMap<ProcessId, Followed>,
    streams: Vec<Stream>,
    next_check: usize,
    obituaries: Sender<u32>,
}

impl Ledger {
    /// The number of each process that ends is sent to `obituaries`.
    pub fn new(segment: &'static Segment, obituaries: Sender<u32>) -> Self {
        let (processes, threads, overwritten, pool_used, followed, streams, next_check) = Default::default();
        let accounts = Accounts::new(segment.interval);
        Self {
            accounts,
            processes,
            threads,
            overwritten,
            pool_used,
            segment,
            followed,
            streams,
            next_check,
            obituaries,
        }
    }

    /// Enters all that has happened up to `now`. Returns whether there was anything.
    pub fn round(&mut self, now: u64) -> bool {
        let horizon = system::horizon(self.segment);
        self.accounts.advance(now);
        let started = self.admit();
        self.notice_deaths();
        // A process can have opened a last lane just before it was found dead.
        let started = started + self.admit();
        self.check_threads(CHECKS + 2 * started);
        let active = self.merge(horizon);
        self.retire();
        active
    }

    /// The processes whose allocations are followed.
    pub fn followed(&self) -> impl Iterator<Item = Living> {
        let living = self.followed.values().filter(|it| !it.ended);
        living.map(|it| Living { pid: it.pid, leaving: it.holdings.leaving, lanes: it.lanes.len() })
    }

    /// Settles whether a process that announced its leaving still runs the same program.
    pub fn confirm(&mut self, pid: u32, stayed: bool) {
        for process in self.followed.values_mut().filter(|it| it.pid == pid) {
            (process.holdings.leaving, process.ended) = (false, process.ended || !stayed);
        }
    }

    /// Reads the names again, since threads are often named after their first allocation.
    pub fn rename(&mut self) {
        for stream in self.streams.iter().filter(|stream| !self.followed[&stream.process].holdings.leaving) {
            if let Some(name) = stream.task.name() {
                self.threads[stream.thread].name = name;
            }
        }
    }

    /// Starts to read the new lanes, and returns how many there are.
    fn admit(&mut self) -> usize {
        let (segment, before) = (self.segment, self.streams.len());
        let mut new: Vec<_> =
            segment.lanes_new.take(LANES).map(|index| (index, &segment.lanes[index])).collect();
        new.sort_by_key(|(_, lane)| (lane.process.load(Relaxed), lane.tid.load(Relaxed)));
        for (index, lane) in new {
            let task = Task { pid: lane.pid.load(Relaxed), tid: lane.tid.load(Relaxed) };
            let bytes = lane.name.each_ref().map(|word| word.load(Relaxed).to_ne_bytes());
            let name = String::from_utf8_lossy(
                bytes.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default(),
            );
            let process = self.process(lane.process.load(Relaxed), task.pid, &name);
            self.followed.entry(process).and_modify(|it| _ = it.lanes.insert(index));
            let thread = self.threads.push(Thread { process, tid: task.tid, name: name.into_owned() });
            self.streams.push(Stream::new(index, lane.start.load(Relaxed) as usize, task, process, thread));
        }
        self.streams.len() - before
    }

    fn process(&mut self, number: u32, pid: u32, name: &str) -> ProcessId {
        let mut superseded = false;
        for (&id, other) in self.followed.iter_mut().filter(|(_, other)| other.pid == pid) {
            if other.number == number {
                return id;
            }
            other.ended |= other.number < number;
            superseded |= other.number > number;
        }
        let id = self.processes.push(Process { pid, name: name.to_owned(), labels: Vec::new() });
        let (death, (busy_lanes, lanes, holdings)) = (system::death_notice(pid), Default::default());
        self.followed
            .insert(id, Followed { number, pid, death, ended: superseded, busy_lanes, lanes, holdings });
        id
    }

    fn notice_deaths(&mut self) {
        let notices = self.followed.values().filter_map(|process| process.death.as_ref());
        let mut notices: Vec<_> =
            notices.map(|notice| PollFd::new(notice.as_fd(), PollFlags::POLLIN)).collect();
        _ = poll(&mut notices, PollTimeout::ZERO);
        let mut fired =
            notices.iter().map(|notice| notice.any() == Some(true)).collect::<Vec<_>>().into_iter();
        for process in self.followed.values_mut() {
            process.ended |= match process.death {
                Some(_) => fired.next() == Some(true),
                None => system::is_gone(Task::main(process.pid)),
            };
        }
    }

    fn check_threads(&mut self, count: usize) {
        for _ in 0..count.min(self.streams.len()) {
            self.next_check = (self.next_check + 1) % self.streams.len();
            let stream = &mut self.streams[self.next_check];
            stream.gone |= system::is_gone(stream.task);
        }
    }

    fn merge(&mut self, horizon: u64) -> bool {
        let mut waiting = BinaryHeap::new();
        self.followed.values_mut().for_each(|process| process.busy_lanes = 0);
        for (index, stream) in self.streams.iter_mut().enumerate() {
            stream.refresh(self.segment);
            if !stream.is_drained() {
                self.followed.entry(stream.process).and_modify(|process| process.busy_lanes += 1);
                waiting.push(Reverse((stream.stamp, index)));
            }
        }
        self.followed.values_mut().for_each(|process| process.close_if_over(&mut self.accounts));
        let (active, mut first) = (!waiting.is_empty(), waiting.pop());
        while let Some(Reverse((_, index))) =
            first.filter(|Reverse((stamp, _))| *stamp <= horizon && !self.overwritten)
        {
            let stream = &mut self.streams[index];
            let process = self.followed.get_mut(&stream.process).expect("a process outlasts its streams");
            let limit = waiting.peek().map_or(horizon, |Reverse((stamp, _))| horizon.min(*stamp));
            self.overwritten =
                stream.run(self.segment, limit, &mut process.holdings, &mut self.accounts).is_err();
            self.pool_used = self.pool_used.max(stream.cursor);
            let own = Reverse((stream.stamp, index));
            first = if stream.is_drained() {
                process.busy_lanes -= 1;
                process.close_if_over(&mut self.accounts);
                waiting.pop()
            } else {
                Some(
                    waiting
                        .peek_mut()
                        .filter(|next| **next > own)
                        .map_or(own, |mut next| std::mem::replace(&mut *next, own)),
                )
            };
        }
        active
    }

    /// Gives back the lanes of threads that have ended, and forgets the processes that are over.
    fn retire(&mut self) {
        let (segment, followed) = (self.segment, &self.followed);
        let is_over =
            |stream: &mut Stream| stream.is_drained() && (stream.gone || followed[&stream.process].ended);
        for stream in self.streams.extract_if(.., is_over) {
            segment.chunks_taken.clear(stream.cursor / CHUNK_WORDS % CHUNKS);
            segment.open_lanes.fetch_sub(1, SeqCst);
            segment.lanes_taken.clear(stream.lane);
        }
        for (_, process) in self.followed.extract_if(|_, process| process.is_over()) {
            _ = self.obituaries.send(process.number);
        }
    }
}

impl Followed {
    fn is_over(&self) -> bool {
        self.ended && self.busy_lanes == 0
    }

    /// A process gives up its memory right after its last event, and so before a later one takes any.
    fn close_if_over(&mut self, accounts: &mut Accounts) {
        if self.is_over() {
            std::mem::take(&mut self.holdings).close(accounts);
        }
    }
}
