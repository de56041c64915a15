//! A thread's stack: the copy that came with a sample, and beyond it the live process.

use dwell_binary::unwind::Memory;

use crate::procfs::Task;

const FIRST_READ_BYTES: usize = 8 << 10;
const MAX_READ_BYTES: usize = 1 << 20;
/// No copy that the kernel makes is longer.
const MAX_COPY_BYTES: u64 = 64 << 10;

pub struct StackMemory<'a> {
    task: Task,
    copy_start: u64,
    copy: &'a [u8],
    /// The thread is known to stand still, so that live memory is as good as a copy.
    at_rest: bool,
    live_start: u64,
    live: &'a mut Vec<u8>,
    /// How many times live memory was read.
    pub reads: u32,
}

impl<'a> StackMemory<'a> {
    pub fn new(task: Task, sp: u64, copy: &'a [u8], at_rest: bool, buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        Self { task, copy_start: sp, copy, at_rest, live_start: 0, live: buffer, reads: 0 }
    }

    /// The kernel's copy ends at the first page that was never touched, as in a large buffer that is mostly unused.
    /// Reading such pages maps the shared page of zeros there, so that later copies get past them.
    fn fill_holes_below(&mut self, address: u64) {
        let copy_end = self.copy_start.saturating_add(self.copy.len() as u64);
        let end = address.min(self.copy_start.saturating_add(MAX_COPY_BYTES));
        if end > copy_end {
            self.live.resize((end - copy_end) as usize, 0);
            self.task.read(copy_end, self.live);
        }
    }

    #[cold]
    fn read_live(&mut self, address: u64) -> Option<u64> {
        if self.reads == 0 && !self.at_rest {
            self.fill_holes_below(address);
        }
        // A frame's other saved registers lie just below the first that is asked for.
        self.live_start = address.saturating_sub(64).max(address & !0xfff);
        self.live.resize(
            FIRST_READ_BYTES.saturating_mul(8usize.saturating_pow(self.reads)).min(MAX_READ_BYTES),
            0,
        );
        let length = self.task.read(self.live_start, self.live);
        self.live.truncate(length);
        self.reads += u32::from(length > 0);
        word_in(self.live, self.live_start, address)
    }
}

#[inline]
fn word_in(bytes: &[u8], start: u64, address: u64) -> Option<u64> {
    bytes.get(address.wrapping_sub(start) as usize..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

impl Memory for StackMemory<'_> {
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        let known = word_in(self.copy, self.copy_start, address)
            .or_else(|| word_in(self.live, self.live_start, address));
        known.or_else(|| self.read_live(address))
    }

    fn is_late(&self) -> bool {
        self.reads > 0 && !self.at_rest
    }
}
