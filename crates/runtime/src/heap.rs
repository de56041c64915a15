//! The shared memory between `dwell heap` and the processes that it follows.
//!
//! Each thread has a [`Lane`]: a stream of [words](Op) that only it writes, in chunks from one pool. While
//! more than one lane is open, events carry a [stamp](Segment::stamp), by which dwell puts them in one order.
//! A release is sent before it happens and an allocation after, so that order never shows an address with
//! two owners.
//!
//! A thread unwinds its own stack, by [`Rule`]s that it asks dwell for once an address.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::link::{Bitmap, Link};

/// The environment variable that names the segment.
pub const VARIABLE: &CStr = c"DWELL_HEAP";
/// The most threads that can be followed at one time.
pub const LANES: usize = 1 << 14;
/// The words in a chunk. The last is always an [`Op::Next`].
pub const CHUNK_WORDS: usize = 2048;
/// How many chunks may wait for dwell, besides the one that each lane is filling.
pub const BACKLOG_CHUNKS: usize = 512;
/// The chunks in the pool.
pub const CHUNKS: usize = LANES + BACKLOG_CHUNKS;
/// The location that stands at the root of a stack that was cut.
pub const CUT_LOCATION: u32 = 0;
/// The deepest stack that is followed.
pub const MAX_FRAMES: usize = 1 << 20;

/// The whole segment. dwell fills in the plain fields before the program starts.
#[repr(C)]
pub struct Segment {
    /// How processes find and pass on the segment.
    pub link: Link,
    /// The mean number of bytes between samples, or 0 to send every allocation.
    pub interval: u64,
    /// The time stamp counter at the start, or 0 if it cannot be compared between CPUs.
    pub origin: u64,
    /// Nothing is wanted any more.
    pub finished: AtomicBool,
    /// How many lanes dwell has not closed yet.
    pub open_lanes: AtomicU32,
    /// A robust futex that dwell holds, so that the kernel marks it if dwell dies.
    pub keeper: AtomicU32,
    /// The lanes in use.
    pub lanes_taken: Bitmap<{ LANES / 64 }>,
    /// How many processes have been numbered.
    pub processes: AtomicU32,
    /// How many programs have a `malloc` that comes before the library's.
    pub bypassing: AtomicU32,
    /// A thread or process could not be given a lane.
    pub strays: AtomicBool,
    /// Whether dwell sleeps until the next question. It is a futex.
    pub asleep: AtomicU32,
    /// The lanes that dwell has not noticed yet.
    pub lanes_new: Bitmap<{ LANES / 64 }>,
    /// The source of stamps where there is no [`Self::origin`].
    pub tickets: AtomicU64,
    /// The lanes that wait for an answer.
    pub asking: Bitmap<{ LANES / 64 }>,
    /// The chunks in use.
    pub chunks_taken: Bitmap<{ CHUNKS / 64 }>,
    /// One for each thread.
    pub lanes: [Lane; LANES],
    /// The chunks.
    pub words: [AtomicU64; CHUNKS * CHUNK_WORDS],
}

impl Segment {
    /// A number that is larger than that of anything which happened before, on any CPU.
    #[inline]
    pub fn stamp(&self) -> u64 {
        if self.origin == 0 {
            return self.tickets.fetch_add(1, SeqCst);
        }
        // SAFETY: every x86-64 has both. The fence keeps the counter from being read ahead of earlier loads.
        unsafe {
            core::arch::x86_64::_mm_lfence();
            core::arch::x86_64::_rdtsc().saturating_sub(self.origin)
        }
    }

    /// Whether dwell is still there, and still wants events.
    pub fn is_attended(&self) -> bool {
        const FUTEX_OWNER_DIED: u32 = 1 << 30;
        !self.finished.load(Relaxed) && self.keeper.load(Relaxed) & FUTEX_OWNER_DIED == 0
    }
}

/// What belongs to one thread. It has its cache lines to itself.
#[repr(C, align(128))]
pub struct Lane {
    /// The index of the word after the last that is ready.
    pub head: AtomicU64,
    /// The index of its first word.
    pub start: AtomicU64,
    /// The number of its process. A fork or an `exec` starts a new one.
    pub process: AtomicU32,
    /// The number of the process that its own was forked from, or 0.
    pub parent: AtomicU32,
    /// The process id.
    pub pid: AtomicU32,
    /// The thread id.
    pub tid: AtomicU32,
    /// The thread's name, padded with zeros.
    pub name: [AtomicU64; 2],
    /// The address whose rule it wants: a return address, unless it has [`Self::INTERRUPTED`].
    pub question: AtomicU64,
    /// The [`Rule`].
    pub answer: AtomicU64,
    /// How often the process had unloaded a library when it asked.
    pub unloads: AtomicU32,
    /// A futex: [`Self::ANSWERED`], [`Self::ASKED`] or [`Self::SLEEPING`].
    pub waiting: AtomicU32,
}

impl Lane {
    /// Marks an address at which a signal arrived.
    pub const INTERRUPTED: u64 = 1 << 63;
    /// No question is open.
    pub const ANSWERED: u32 = 0;
    /// The thread watches for the answer.
    pub const ASKED: u32 = 1;
    /// The thread must be woken for the answer.
    pub const SLEEPING: u32 = 2;
}

/// What a word does. It lies in the lowest four bits, and the word's value in the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// The stream goes on at this index.
    Next,
    /// What follows happened at this stamp.
    Stamp,
    /// Shortens the lane's stack to this many frames from the root.
    Keep,
    /// Adds a frame at this location.
    Frame,
    /// Sets the size for the next allocation or mapping.
    Size,
    /// The lane's stack has allocated the block at this address.
    Allocate,
    /// The block is about to be freed.
    Free,
    /// The same, and the thread has allocated nothing else since.
    FreeTemporary,
    /// The block is about to be reallocated. Its address may get a new owner before [`Self::Settle`].
    Detach,
    /// The detached block is gone, as the [`Outcome`] says.
    Settle,
    /// Pages change. The value is their address plus a [`Paging`].
    Pages,
    /// The process is about to exit or `exec`.
    Leave,
}

impl Op {
    const BITS: u32 = 4;

    /// The word that does this with `value`.
    #[inline]
    pub fn with(self, value: u64) -> u64 {
        value << Self::BITS | self as u64
    }

    /// The parts of a word. The program can overwrite one with anything.
    #[inline]
    pub fn split(word: u64) -> (Option<Self>, u64) {
        let op = match word % (1 << Self::BITS) {
            0 => Some(Self::Next),
            1 => Some(Self::Stamp),
            2 => Some(Self::Keep),
            3 => Some(Self::Frame),
            4 => Some(Self::Size),
            5 => Some(Self::Allocate),
            6 => Some(Self::Free),
            7 => Some(Self::FreeTemporary),
            8 => Some(Self::Detach),
            9 => Some(Self::Settle),
            10 => Some(Self::Pages),
            11 => Some(Self::Leave),
            _ => None,
        };
        (op, word >> Self::BITS)
    }
}

/// What became of a block that was reallocated.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// It was replaced or freed.
    Released,
    /// The same, and the thread had allocated nothing else since.
    Temporary,
    /// The call failed and left it alone.
    Kept,
}

/// What happens to a range of pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paging {
    /// They were mapped anonymously.
    Mapped,
    /// The same without any access, which takes no memory.
    Reserved,
    /// They are about to be unmapped, or a file was mapped over them.
    Unmapped,
    /// They were given some access.
    Opened,
    /// All access was taken away.
    Closed,
    /// They are about to be remapped.
    MovedFrom,
    /// This is where they are now.
    MovedTo,
}

impl Paging {
    /// The size of a page.
    pub const PAGE_BYTES: u64 = 4096;

    /// The parts of the value of an [`Op::Pages`].
    pub fn split(value: u64) -> Option<(Self, u64)> {
        use Paging::*;
        let low = value % Self::PAGE_BYTES;
        let all = [Mapped, Reserved, Unmapped, Opened, Closed, MovedFrom, MovedTo];
        Some((all.into_iter().find(|&paging| paging as u64 == low)?, value - low))
    }
}

/// How to get from a frame to its caller's stack pointer, below which the return address lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// It is `rsp` plus the offset.
    Stack = 1,
    /// It is `rbp` plus the offset.
    Base,
    /// It is stored at `rbp` less the offset, and the caller's `rbp` is stored at `rbp`.
    Realigned,
    /// All registers are in the `ucontext_t` at `rsp`.
    Signal,
    /// There is no caller.
    Root,
    /// There is no way.
    Unknown,
    /// The address is no code, so this is not even a frame.
    Nowhere,
}

/// The location of an address and the way out of it, in one word that is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    const WAY_BITS: u32 = 3;
    const OFFSET_BITS: u32 = 21;

    /// A rule that needs no numbers.
    pub const fn plain(location: u32, way: Way) -> Self {
        Self((location as u64) << 32 | way as u64)
    }

    /// A rule by which the caller's `rbp` lies `saved_base` below its stack pointer, or is unchanged if that
    /// is 0. Numbers that do not fit make the way unknown.
    pub fn new(location: u32, way: Way, offset: u64, saved_base: u64) -> Self {
        let words =
            |bytes: u64, bits| Some(bytes / 8).filter(|words| words * 8 == bytes && words >> bits == 0);
        match (words(offset, Self::OFFSET_BITS), words(saved_base, u8::BITS)) {
            (Some(offset), Some(saved)) => {
                Self(Self::plain(location, way).0 | (saved << Self::OFFSET_BITS | offset) << Self::WAY_BITS)
            }
            _ => Self::plain(location, Way::Unknown),
        }
    }

    /// The number of the location.
    pub fn location(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Whether this is its way.
    pub fn is(self, way: Way) -> bool {
        self.0 % (1 << Self::WAY_BITS) == way as u64
    }

    /// The offset in bytes.
    pub fn offset(self) -> usize {
        (self.0 as usize >> Self::WAY_BITS) % (1 << Self::OFFSET_BITS) * 8
    }

    /// How far below the caller's stack pointer its `rbp` lies, or 0.
    pub fn saved_base(self) -> usize {
        usize::from((self.0 >> (Self::WAY_BITS + Self::OFFSET_BITS)) as u8) * 8
    }
}

/// Waits briefly without sleeping, for as long as that tends to pay. On a busy machine it does not.
#[derive(Clone, Copy, Default)]
pub struct Spinner {
    failures: u32,
}

impl Spinner {
    const TURNS: u32 = 1000;
    const TOLERATED_FAILURES: u32 = 4;
    const RETRY_EVERY: u32 = 16;

    /// Whether `happened` came true in time.
    pub fn wait(&mut self, happened: impl Fn() -> bool) -> bool {
        let hopeful =
            self.failures < Self::TOLERATED_FAILURES || self.failures.is_multiple_of(Self::RETRY_EVERY);
        let turn = |_| {
            core::hint::spin_loop();
            happened()
        };
        let success = hopeful && (0..Self::TURNS).any(turn);
        self.failures = if success { 0 } else { self.failures.wrapping_add(1) };
        success
    }
}
