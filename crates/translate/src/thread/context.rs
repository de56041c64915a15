//! What `gs` points at: the guest's registers while Rust runs, and the cells that translated code uses.

use std::mem::offset_of;
use std::ops::{Index, IndexMut};

use iced_x86::Register;

use crate::signal::Mailbox;

pub const DEFAULT_MXCSR: u32 = 0x1f80;
/// Interrupts enabled, and the bit that is always set.
pub const DEFAULT_FLAGS: u64 = 0x202;

/// The register in which translated code keeps the one value that every block changes. Compilers use it least,
/// and no instruction but `syscall` uses it unnamed.
pub const KEPT: Register = Register::R11;

/// The vector registers, as `xsave` stores them.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Vectors(pub [u8; Self::BYTES]);

impl Vectors {
    /// The x87, SSE, AVX and AVX-512 parts of the processor's state. The translator's own code changes no other.
    pub const PARTS: u32 = 0b1110_0111;
    pub const BYTES: usize = 2688;
    const MXCSR: usize = 24;
    const HEADER: std::ops::Range<usize> = 512..576;

    /// The state in which a program or a signal handler starts.
    pub fn initial() -> Self {
        let mut vectors = Self([0; Self::BYTES]);
        vectors.0[Self::MXCSR..][..4].copy_from_slice(&DEFAULT_MXCSR.to_le_bytes());
        vectors
    }

    /// Clears the bits on which `xrstor` would fault, after the guest has had the state in its memory.
    pub fn sanitize(&mut self) {
        self.0[Self::MXCSR + 2..][..2].fill(0);
        let header = &mut self.0[Self::HEADER];
        header[0] &= Self::PARTS as u8;
        header[1..].fill(0);
    }
}

/// The guest's registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cpu {
    pub vectors: Vectors,
    pub general: [u64; 16],
    pub flags: u64,
    pub fs: u64,
}

impl Cpu {
    pub fn initial(sp: u64) -> Self {
        let mut cpu = Self { vectors: Vectors::initial(), general: [0; 16], flags: DEFAULT_FLAGS, fs: 0 };
        cpu[Register::RSP] = sp;
        cpu
    }
}

impl Index<Register> for Cpu {
    type Output = u64;

    fn index(&self, register: Register) -> &u64 {
        &self.general[register.number()]
    }
}

impl IndexMut<Register> for Cpu {
    fn index_mut(&mut self, register: Register) -> &mut u64 {
        &mut self.general[register.number()]
    }
}

#[repr(C)]
pub struct Context {
    pub cpu: Cpu,
    /// The guest's values of borrowed registers.
    pub spills: [u64; 16],
    /// The translator's value of [`KEPT`], while the guest has that register.
    pub kept: u64,
    /// The address from which on the event buffer is full.
    pub full: u64,
    /// Why translated code has exited, as an encoded [`Exit`].
    pub exit: u32,
    /// Where translated code goes to exit.
    pub leave: u64,
    /// Where it is entered.
    pub resume: u64,
    pub host_sp: u64,
    pub host_fs: u64,
    /// The address of this context.
    pub own: u64,
    pub mailbox: Mailbox,
}

/// Why translated code hands control to Rust, and what the detail of the [`Exit`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A direct jump has no translated target. The detail is the link.
    Link,
    /// An indirect one has none. The detail is the site.
    Indirect,
    /// The event buffer is full. The detail is where to resume in the cache.
    Full,
    /// The guest makes a system call. The detail is where to resume.
    Syscall,
    /// The guest asks about the processor. The detail is where to resume.
    Cpuid,
    /// The guest has changed a trace's code. The detail is a link to it.
    Stale,
    /// The guest has run `int3`. The detail is a link to that.
    Breakpoint,
    /// An instruction or a poll has faulted. The mailbox says where.
    Fault,
}

#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub reason: Reason,
    pub detail: u32,
}

impl Exit {
    pub const DETAIL_BITS: u32 = 29;

    pub fn encode(self) -> u32 {
        (self.reason as u32) << Self::DETAIL_BITS | self.detail
    }

    pub fn decode(code: u32) -> Self {
        use Reason::*;
        let reason = [Link, Indirect, Full, Syscall, Cpuid, Stale, Breakpoint, Fault]
            [(code >> Self::DETAIL_BITS) as usize];
        Self { reason, detail: code % (1 << Self::DETAIL_BITS) }
    }
}

/// Distances from the base of `gs`.
pub mod offsets {
    use super::{Context, Register, offset_of};
    use crate::sys::PAGE;
    use crate::tally::Books;
    use crate::tally::events::Buffer;

    /// A page of its own, which is protected while a signal waits.
    pub const POLL: i64 = -(PAGE as i64);
    pub const EXIT: i64 = offset_of!(Context, exit) as i64;
    pub const FS: i64 = offset_of!(Context, cpu.fs) as i64;
    pub const LEAVE: i64 = offset_of!(Context, leave) as i64;
    pub const BOOKS: i64 = size_of::<Context>().next_multiple_of(PAGE as usize) as i64;
    pub const KEPT: i64 = offset_of!(Context, kept) as i64;
    pub const FULL: i64 = offset_of!(Context, full) as i64;
    pub const CURSOR: i64 = BOOKS + offset_of!(Books, events.cursor) as i64;
    pub const EVENTS: i64 = BOOKS + (offset_of!(Books, events) + Buffer::ORIGIN) as i64;

    pub fn spill(register: Register) -> i64 {
        (offset_of!(Context, spills) + 8 * register.number()) as i64
    }

    pub fn counter(number: u32) -> i64 {
        BOOKS + offset_of!(Books, counters) as i64 + 8 * i64::from(number)
    }
}
