//! The shared memory between dwell and every process that the `timer` sampler is in.
//!
//! Messages travel in slots of a few sizes. A sender claims a slot by setting its bit in one bitmap, fills
//! it, and sets its bit in a second. No sender waits for anything, so this is safe in a signal handler,
//! and one that is killed halfway costs a slot and blocks nobody. The lowest free slot is taken first,
//! so only a few pages of the segment are ever touched. Messages carry their time and have no order.

use core::ffi::CStr;
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::link::{Bitmap, Link};

/// The environment variable that holds `ID:TOKEN` in decimal: the System V segment and its [`Link::token`].
pub const VARIABLE: &CStr = c"DWELL_TIMER";

/// What dwell adds to `NODE_OPTIONS`, so that Node names its code.
pub const NODE_OPTIONS: &str = "--perf-basic-prof --interpreted-frames-native-stack";

/// The timer's signal, SIGURG.
pub const SIGNAL: i32 = 23;
/// The value that the timer's signals carry.
pub const TIMER_MARK: u32 = u32::from_be_bytes(*b"dwel");

/// How many registers precede the stack bytes of a sample, in the order of `ucontext_t`.
pub const REGISTERS: usize = 17;

/// The bytes in one slot and the number of slots, for each size.
const CLASSES: [(usize, usize); 5] =
    [(128, 16384), (16 << 10, 1024), (128 << 10, 128), (1 << 20, 24), (8 << 20, 4)];
const BITMAP_WORDS: usize = 256;
const HEADER_BYTES: usize = size_of::<Header>().next_multiple_of(4096);

/// The size of the whole segment.
pub const SEGMENT_BYTES: usize = class_offset(CLASSES.len());

const fn class_offset(class: usize) -> usize {
    if class == 0 {
        HEADER_BYTES
    } else {
        class_offset(class - 1) + CLASSES[class - 1].0 * CLASSES[class - 1].1
    }
}

/// The start of the segment. dwell fills in the plain fields before the program starts.
#[repr(C)]
pub struct Header {
    /// How processes find and pass on the segment.
    pub link: Link,
    /// Nanoseconds of CPU time between samples.
    pub interval: u64,
    /// No samples are wanted for now.
    pub paused: AtomicBool,
    /// Nothing is wanted any more.
    pub finished: AtomicBool,
    /// How many samples found no free slot.
    pub lost: AtomicU64,
    claimed: [Bitmap<BITMAP_WORDS>; CLASSES.len()],
    ready: [Bitmap<BITMAP_WORDS>; CLASSES.len()],
}

/// What a message says. It is a plain number because the program can overwrite it with anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Kind(u32);

impl Kind {
    /// A program has been loaded. The payload is its `/proc/self/maps`.
    pub const LOADED: Self = Self(1);
    /// A thread has started. `value` is the pid that it comes from, which differs after a fork.
    pub const STARTED: Self = Self(2);
    /// The payload is `/proc/self/maps`, which has held since the time in `value`.
    pub const MAPS: Self = Self(3);
    /// The payload is registers and stack. `value` is the CPU time that the sample stands for.
    pub const SAMPLE: Self = Self(4);
    /// The thread is about to call `exec`.
    pub const EXECUTING: Self = Self(5);
    /// The thread is about to end.
    pub const ENDING: Self = Self(6);
    /// A library was unloaded at the time in `value`, so another may take its addresses.
    pub const UNLOADED: Self = Self(7);
}

/// The fixed part of a message.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Message {
    /// What it says.
    pub kind: Kind,
    /// The sender's process.
    pub pid: u32,
    /// The sender's thread.
    pub tid: u32,
    /// The bytes of payload that follow.
    pub length: u32,
    /// `CLOCK_MONOTONIC` in nanoseconds.
    pub time: u64,
    /// The thread's CPU clock in nanoseconds. Samples leave it 0.
    pub cpu: u64,
    /// Depends on the kind.
    pub value: u64,
    /// The thread's name, padded with zeros. Samples leave it empty.
    pub name: [u8; 16],
}

/// The mapped segment.
#[derive(Clone, Copy)]
pub struct Segment(*mut u8);

/// A claimed slot.
pub struct Slot {
    segment: Segment,
    class: usize,
    index: usize,
}

impl Segment {
    /// Wraps a mapping.
    ///
    /// # Safety
    /// `base` must point to [`SEGMENT_BYTES`] of memory that began as zeros and is never unmapped.
    pub unsafe fn new(base: *mut u8) -> Self {
        Self(base)
    }

    /// The header.
    pub fn header(self) -> &'static Header {
        // SAFETY: `new` promises the memory, and only the atomic fields change once it is shared.
        unsafe { &*self.0.cast() }
    }

    /// Claims the smallest free slot with room for `payload` bytes, or else the largest free one.
    pub fn claim(self, payload: usize) -> Option<Slot> {
        let fitting = CLASSES.iter().take_while(|(bytes, _)| bytes - size_of::<Message>() < payload).count();
        (fitting..CLASSES.len()).chain((1..fitting).rev()).find_map(|class| self.claim_in(class))
    }

    fn claim_in(self, class: usize) -> Option<Slot> {
        self.header().claimed[class].claim(CLASSES[class].1).map(|index| Slot { segment: self, class, index })
    }

    /// Passes each waiting message and its payload to `receive`, and frees its slot.
    pub fn drain(self, mut receive: impl FnMut(&Message, &[u8])) {
        let header = self.header();
        for (class, &(_, slots)) in CLASSES.iter().enumerate() {
            for index in header.ready[class].take(slots) {
                let mut slot = Slot { segment: self, class, index };
                // SAFETY: the slot is in the segment, and any bytes are a valid `Message`.
                let message = unsafe { slot.start().cast::<Message>().read() };
                let payload = slot.payload();
                receive(&message, &payload[..payload.len().min(message.length as usize)]);
                header.claimed[class].clear(index);
            }
        }
    }
}

impl Slot {
    fn start(&self) -> *mut u8 {
        self.segment.0.wrapping_add(class_offset(self.class) + self.index * CLASSES[self.class].0)
    }

    /// The room after the message.
    pub fn payload(&mut self) -> &mut [u8] {
        let room = CLASSES[self.class].0 - size_of::<Message>();
        // SAFETY: the slot lies in the segment, and its bit gives it to one owner at a time.
        unsafe { core::slice::from_raw_parts_mut(self.start().add(size_of::<Message>()), room) }
    }

    /// Hands the slot to dwell.
    pub fn send(self, message: Message) {
        // SAFETY: as in `payload`; slots are aligned to their size.
        unsafe { self.start().cast::<Message>().write(message) };
        self.segment.header().ready[self.class].set(self.index);
    }
}
