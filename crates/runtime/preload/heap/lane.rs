//! A thread's stream of words to dwell, and its questions.

use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::entries::{Call, Doing, Thread};
use crate::sys::{self, SECOND};
use crate::walk::Walker;
use crate::wire::{BACKLOG_CHUNKS, CHUNK_WORDS, CHUNKS, LANES, Lane, Op, Rule, Segment, Spinner};
use crate::{process, rules};

/// After waiting this long for one thing, as when dwell alone has been stopped, the program goes on without it.
const PATIENCE: u64 = 10 * SECOND;
const CHUNK_NAP: u64 = SECOND / 5000;
const ANSWER_NAP: u64 = SECOND / 100;

/// The lane of one thread. dwell closes it when it finds the thread gone.
pub struct Writer {
    /// The process in which it was opened.
    process: Cell<u32>,
    lane: Cell<usize>,
    cursor: Cell<usize>,
    spinner: Cell<Spinner>,
}

impl Writer {
    /// Whether it has a lane in this process.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.process.get() != 0 && self.process.get() == process::uninherited().number.load(Relaxed)
    }
}

/// The means to add to the thread's lane.
pub struct Sender<'a> {
    segment: &'static Segment,
    writer: &'a Writer,
    cursor: usize,
}

/// Sends the words that `write` puts.
#[inline(always)]
pub fn send(thread: &Thread, segment: &'static Segment, write: impl FnOnce(&mut Sender)) {
    thread.while_doing(Doing::Sending, || {
        let writer = &thread.writer;
        if writer.is_open() || open(thread, segment) {
            let mut sender = Sender { segment, writer, cursor: writer.cursor.get() };
            write(&mut sender);
            writer.cursor.set(sender.cursor);
            sender.publish();
        }
    });
}

/// Sends an event of one word.
pub fn event(thread: &Thread, op: Op, value: usize) {
    if let Some(segment) = process::segment() {
        send(thread, segment, |lane| {
            lane.stamp();
            lane.put(op, value);
        });
    }
}

#[cold]
fn open(thread: &Thread, segment: &Segment) -> bool {
    const PR_GET_NAME: usize = 16;
    let own = process::uninherited();
    // A lane that a child opened after `vfork` would be closed while its parent still used it.
    let Some(number) =
        process::number(segment).filter(|_| own.pid.load(Relaxed) == sys::id(sys::Call::Getpid))
    else {
        return false;
    };
    let Some(index) = segment.lanes_taken.claim(LANES) else {
        segment.strays.store(true, Relaxed);
        return false;
    };
    segment.open_lanes.fetch_add(1, SeqCst);
    let lane = &segment.lanes[index];
    let (Some(start), true) = (claim_chunk(segment), Walker::renew(&own.walkers[index])) else {
        segment.strays.store(true, Relaxed);
        return false;
    };
    lane.start.store(start as u64, Relaxed);
    lane.head.store(start as u64, Relaxed);
    lane.process.store(number, Relaxed);
    lane.parent.store(own.parent.load(Relaxed), Relaxed);
    lane.pid.store(own.pid.load(Relaxed), Relaxed);
    lane.tid.store(sys::id(sys::Call::Gettid), Relaxed);
    // SAFETY: the call writes 16 bytes.
    unsafe { sys::call(sys::Call::Prctl, [PR_GET_NAME, lane.name.as_ptr() as usize]) };
    segment.lanes_new.set(index);
    thread.dice.stir_if_used();
    thread.writer.process.set(number);
    thread.writer.lane.set(index);
    thread.writer.cursor.set(start);
    true
}

/// Sleeps in naps on a futex until `attempt` succeeds. Counting naps leaves out time that the program spent
/// stopped together with dwell.
fn wait_for<T>(
    segment: &Segment,
    (word, value): (&AtomicU32, u32),
    nap: u64,
    attempt: impl Fn() -> Option<T>,
) -> Option<T> {
    const FUTEX_WAIT: usize = 0;
    let mut waited = 0;
    while segment.is_attended() && waited < PATIENCE {
        if let Some(result) = attempt() {
            return Some(result);
        }
        let (time, before) = ([0, nap], sys::clock(sys::CLOCK_MONOTONIC));
        // SAFETY: `time` has the layout of a `timespec`.
        unsafe {
            sys::call(
                sys::Call::Futex,
                [word.as_ptr() as usize, FUTEX_WAIT, value as usize, &raw const time as usize],
            )
        };
        waited += (sys::clock(sys::CLOCK_MONOTONIC) - before).min(2 * nap);
    }
    segment.finished.store(true, Relaxed);
    None
}

/// The index of the first word of a free chunk.
fn claim_chunk(segment: &Segment) -> Option<usize> {
    let claim =
        || segment.chunks_taken.claim(CHUNKS.min(segment.open_lanes.load(Relaxed) as usize + BACKLOG_CHUNKS));
    wait_for(segment, (&AtomicU32::new(0), 0), CHUNK_NAP, claim).map(|chunk| chunk * CHUNK_WORDS)
}

impl Sender<'_> {
    #[inline(always)]
    fn lane(&self) -> &'static Lane {
        &self.segment.lanes[self.writer.lane.get() % LANES]
    }

    #[inline(always)]
    fn publish(&self) {
        if !self.segment.finished.load(Relaxed) {
            self.lane().head.store(self.cursor as u64, Release);
        }
    }

    #[inline(always)]
    pub fn put(&mut self, op: Op, value: usize) {
        self.segment.words[self.cursor].store(op.with(value as u64), Relaxed);
        self.cursor += 1;
        if self.cursor % CHUNK_WORDS == CHUNK_WORDS - 1 {
            self.cursor = Self { ..*self }.next_chunk();
        }
    }

    /// Without a new chunk the recording is over, and the rest of this event goes to the chunk's last words.
    #[cold]
    fn next_chunk(self) -> usize {
        self.publish();
        let Some(start) = claim_chunk(self.segment) else { return self.cursor - 1 };
        self.segment.words[self.cursor].store(Op::Next.with(start as u64), Relaxed);
        start
    }

    /// Dates what follows, unless there is no other lane to be ordered against.
    #[inline(always)]
    pub fn stamp(&mut self) {
        if self.segment.open_lanes.load(Relaxed) > 1 {
            self.put(Op::Stamp, self.segment.stamp() as usize);
        }
    }

    /// Makes the lane's stack that of `call`.
    #[inline(always)]
    pub fn stack(&mut self, call: &Call) {
        // SAFETY: `open` has put a walker there, which only this thread uses, and not from a signal handler.
        let walker =
            unsafe { &mut *process::uninherited().walkers[self.writer.lane.get() % LANES].load(Relaxed) };
        let asker = Self { ..*self };
        let Some((kept, frames)) = walker.walk(call, |address| rules::get(address, || asker.ask(address)))
        else {
            return;
        };
        self.put(Op::Keep, kept);
        frames.iter().for_each(|frame| self.put(Op::Frame, frame.rule.location() as usize));
    }

    #[cold]
    fn ask(&self, address: usize) -> Option<Rule> {
        const FUTEX_WAKE: usize = 1;
        let (segment, lane) = (self.segment, self.lane());
        lane.question.store(address as u64, Relaxed);
        lane.unloads.store(rules::unloads(), Relaxed);
        lane.waiting.store(Lane::ASKED, Relaxed);
        segment.asking.set(self.writer.lane.get());
        if segment.asleep.swap(0, SeqCst) != 0 {
            // SAFETY: the word is a futex.
            unsafe { sys::call(sys::Call::Futex, [segment.asleep.as_ptr() as usize, FUTEX_WAKE, 1]) };
        }
        let answer =
            || (lane.waiting.load(Acquire) == Lane::ANSWERED).then(|| Rule(lane.answer.load(Relaxed)));
        let mut spinner = self.writer.spinner.get();
        spinner.wait(|| answer().is_some());
        self.writer.spinner.set(spinner);
        _ = lane.waiting.compare_exchange(Lane::ASKED, Lane::SLEEPING, SeqCst, Relaxed);
        wait_for(segment, (&lane.waiting, Lane::SLEEPING), ANSWER_NAP, answer)
    }
}
