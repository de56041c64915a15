//! Event descriptors, and the ring buffers that the kernel writes their records to.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as abi, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::{ioctls, perf_event_open};

const PAGE_BYTES: usize = 4096;

/// An open event.
pub struct Descriptor(pub(super) OwnedFd);

/// The attributes that every event needs in order to share a ring with the others.
pub fn attributes(kind: u32, config: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr::default();
    (attributes.size, attributes.type_, attributes.config) =
        (size_of::<perf_event_attr>() as u32, kind, config);
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes.set_exclude_hv(1);
    attributes
}

impl Descriptor {
    /// Opens an event for one thread, or with `tid` 0 for the caller, on one CPU.
    pub fn open(mut attributes: perf_event_attr, tid: u32, cpu: i32) -> Result<Self, Errno> {
        // SAFETY: the attributes state their own size, and the new descriptor has no other owner.
        unsafe {
            let descriptor = perf_event_open(
                &mut attributes,
                tid.cast_signed(),
                cpu,
                -1,
                abi::PERF_FLAG_FD_CLOEXEC.into(),
            );
            Errno::result(descriptor).map(|descriptor| Self(OwnedFd::from_raw_fd(descriptor)))
        }
    }

    fn raw(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Sends the event's records to `ring`, and returns the id that they carry.
    pub fn write_to(&self, ring: &Ring) -> Result<u64, Errno> {
        let mut id = 0;
        // SAFETY: both descriptors are open events, and `id` has room for the answer.
        unsafe {
            Errno::result(ioctls::SET_OUTPUT(self.raw(), ring.owner.raw()))?;
            Errno::result(ioctls::ID(self.raw(), &mut id))?;
        }
        Ok(id)
    }

    /// Switches the event, and its copies in all the threads that inherited it.
    pub fn enable(&self, on: bool) {
        // SAFETY: the descriptor is an open event.
        unsafe { if on { ioctls::ENABLE(self.raw(), 0) } else { ioctls::DISABLE(self.raw(), 0) } };
    }
}

/// The ring of one CPU. It belongs to an idle event of dwell's own, so no thread's exit affects it.
pub struct Ring {
    pub cpu: i32,
    owner: Descriptor,
    map: MmapRaw,
    wrapped: Vec<u8>,
}

impl Ring {
    pub fn new(cpu: i32, bytes: usize) -> io::Result<Self> {
        let mut attributes = attributes(abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
        attributes.set_exclude_kernel(1);
        let owner = Descriptor::open(attributes, 0, cpu)?;
        let map = MmapOptions::new().len(PAGE_BYTES + bytes).map_raw(&owner.0)?;
        Ok(Self { cpu, owner, map, wrapped: Vec::new() })
    }

    pub fn bytes(&self) -> usize {
        self.map.len() - PAGE_BYTES
    }

    /// Passes each new record, with its header, to `receive`.
    pub fn drain(&mut self, mut receive: impl FnMut(&[u8])) {
        let (page, size) = (self.map.as_mut_ptr().cast::<perf_event_mmap_page>(), self.bytes());
        // SAFETY: the first page holds the two positions, which the kernel accesses atomically too.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*page).data_head), AtomicU64::from_ptr(&raw mut (*page).data_tail))
        };
        // SAFETY: callers stay inside the data, between tail and head, where the kernel does not write.
        let data = |start: usize, length| unsafe {
            std::slice::from_raw_parts(self.map.as_ptr().add(PAGE_BYTES + start), length)
        };
        let (end, mut position) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        while position < end {
            let start = position as usize % size;
            let header = data(start, 8);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]])).max(8);
            if start + length <= size {
                receive(data(start, length));
            } else {
                self.wrapped.clear();
                self.wrapped.extend_from_slice(data(start, size - start));
                self.wrapped.extend_from_slice(data(0, start + length - size));
                receive(&self.wrapped);
            }
            position += length as u64;
        }
        tail.store(end, Ordering::Release);
    }
}
