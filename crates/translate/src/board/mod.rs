//! The memory that counted processes share with dwell.
//!
//! It is one sparse memory file, cut into slots of 4 GiB. Slot 0 holds the settings. Each program that is
//! run or forked claims a slot for its [definitions](Definition), which say what its counters mean, and each
//! thread claims one for its counts. A process holds a record lock on the slots that it uses. The kernel
//! drops those locks however the process ends, which tells dwell that the counts are final.

mod definitions;
mod settings;

use std::borrow::Cow;
use std::ffi::CStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use bytemuck::{Pod, Zeroable};

pub(crate) use self::definitions::Log;
pub use self::definitions::{Access, Block, Counter, Definition, Ending, Place};
pub use self::settings::{Geometry, Settings};
use crate::process::OrStop;
use crate::sys::{self, Answer, PAGE, READ_WRITE};

const SLOT_BYTES: u64 = 1 << 32;
const MAX_SLOTS: u32 = 1 << 28;
const SETTINGS_BYTES: usize = 64 << 10;
const FAILURE_BYTES: usize = 1024;

#[repr(C)]
struct Header {
    claimed: AtomicU32,
    paused: AtomicBool,
    failed: AtomicBool,
    failure: [AtomicU8; FAILURE_BYTES],
}

/// The number of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Slot(u32);

/// The start of every slot but the first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Label {
    /// The owner's name, padded with zeros.
    pub(crate) name: [u8; 16],
    /// The process that owns it.
    pub pid: u32,
    /// The thread that owns or made it.
    pub tid: u32,
    /// The slot of the definitions, which may be this one. It is 0 until the slot is ready.
    pub definitions: Slot,
    unused: u32,
}

impl Label {
    /// The owner's name.
    pub fn name(&self) -> Cow<'_, str> {
        CStr::from_bytes_until_nul(&self.name).unwrap_or_default().to_string_lossy()
    }
}

/// One process's handle to the shared memory.
pub struct Board {
    file: File,
    header: &'static Header,
    /// How to count.
    pub settings: Settings,
}

impl AsFd for Board {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// dwell's side.
impl Board {
    /// Makes an empty board.
    pub fn new(settings: &Settings) -> io::Result<Self> {
        let descriptor =
            sys::ask(libc::SYS_memfd_create, &[sys::address(c"dwell-count"), libc::MFD_CLOEXEC.into()])?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = out_of_the_way(&unsafe { File::from_raw_fd(descriptor as RawFd) })?;
        file.set_len(u64::from(MAX_SLOTS) * SLOT_BYTES)?;
        file.write_all_at(&postcard::to_stdvec(settings).map_err(io::Error::other)?, PAGE)?;
        Self::open(file)
    }

    /// The slots that have been claimed after `last`.
    pub fn slots_after(&self, last: Option<Slot>) -> impl Iterator<Item = Slot> + use<> {
        (last.map_or(0, |last| last.0) + 1..=self.header.claimed.load(Acquire).min(MAX_SLOTS - 1)).map(Slot)
    }

    /// Who owns a slot, once it is ready.
    pub fn label(&self, slot: Slot) -> io::Result<Option<Label>> {
        let mut label = Label::zeroed();
        self.file.read_exact_at(bytemuck::bytes_of_mut(&mut label), slot.offset())?;
        Ok((label.definitions != Slot(0)).then_some(label))
    }

    /// Whether the owner of a slot can still write to it.
    pub fn is_in_use(&self, slot: Slot) -> io::Result<bool> {
        Ok(self.lock(libc::F_GETLK, libc::F_WRLCK, slot.0, 1)? != libc::F_UNLCK)
    }

    /// Frees the memory of a slot that is no longer in use.
    pub fn discard(&self, slot: Slot) {
        let punch = (libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE) as u64;
        _ = sys::ask(libc::SYS_fallocate, &[self.descriptor() as u64, punch, slot.offset(), SLOT_BYTES]);
    }

    /// Stops or resumes the counting, if the settings allow for that.
    pub fn set_paused(&self, paused: bool) {
        self.header.paused.store(paused, Relaxed);
    }

    /// Why a process was stopped, if one was.
    pub fn failure(&self) -> Option<String> {
        let text = self.header.failure.iter().map(|byte| byte.load(Acquire)).take_while(|&byte| byte != 0);
        let text: Vec<u8> = text.collect();
        (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned())
    }
}

/// The counted process's side.
impl Board {
    pub(crate) fn open(file: File) -> io::Result<Self> {
        let mut bytes = vec![0; SETTINGS_BYTES];
        file.read_exact_at(&mut bytes, PAGE)?;
        let settings = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
        // SAFETY: the mapping is new and never removed, and any bytes are a valid header of atomics.
        let header = unsafe {
            &*(sys::map(0, PAGE, READ_WRITE, libc::MAP_SHARED, Some((&file, 0)))? as *const Header)
        };
        Ok(Self { file, header, settings })
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.header.paused.load(Relaxed)
    }

    /// Takes a new slot, which dwell leaves alone until it is announced.
    pub(crate) fn claim(&self) -> Slot {
        Slot(self.header.claimed.fetch_add(1, AcqRel) + 1)
    }

    /// Makes the calling thread the owner of a slot, and tells dwell of it.
    pub(crate) fn announce(&self, slot: Slot, label: &mut Label, definitions: Slot) {
        self.lock(libc::F_SETLK, libc::F_WRLCK, slot.0, 1).or_stop("lock shared memory");
        (label.name, label.pid, label.tid) = (sys::thread_name(), sys::process_id(), sys::thread_id());
        std::sync::atomic::fence(Release);
        label.definitions = definitions;
    }

    /// Declares a slot final.
    pub(crate) fn release(&self, slot: Slot) {
        _ = self.lock(libc::F_SETLK, libc::F_UNLCK, slot.0, 1);
    }

    /// Declares the slots final that the process used before its `exec`.
    pub(crate) fn release_all(&self) {
        _ = self.lock(libc::F_SETLK, libc::F_UNLCK, 0, MAX_SLOTS);
    }

    /// Maps the first `bytes` of a slot.
    ///
    /// # Safety
    /// As for [`sys::map`].
    pub(crate) unsafe fn map(&self, slot: Slot, at: u64, bytes: u64, flags: i32) -> Answer {
        // SAFETY: the caller vouches for it.
        let start = unsafe {
            sys::map(at, bytes, READ_WRITE, flags | libc::MAP_NORESERVE, Some((&self.file, slot.offset())))
        }?;
        sys::omit_from_dumps(start, bytes);
        Ok(start)
    }

    /// Keeps the first reason that any process gives. It allocates nothing, so a signal handler can call it.
    pub(crate) fn report_failure(&self, reason: impl Display) {
        let (mut text, name) = ([0; FAILURE_BYTES], sys::thread_name());
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_str().unwrap_or_default();
        _ = write!(&mut text[..], "{name} (process {}) was stopped: {reason}", sys::process_id());
        if !self.header.failed.swap(true, AcqRel) {
            // Backwards, so that a reader sees all of it or nothing.
            self.header.failure.iter().zip(text).rev().for_each(|(cell, byte)| cell.store(byte, Release));
        }
    }

    /// Sets or tests a lock on one byte for each of `count` slots, and returns the kind that results.
    fn lock(&self, command: i32, kind: i32, first: u32, count: u32) -> Answer<i32> {
        let (l_type, l_start, l_len) = (kind as i16, first.into(), count.into());
        let mut lock = libc::flock { l_type, l_whence: libc::SEEK_SET as i16, l_start, l_len, l_pid: 0 };
        sys::ask(libc::SYS_fcntl, &[self.descriptor() as u64, command as u64, sys::address_mut(&mut lock)])?;
        Ok(lock.l_type.into())
    }
}

impl Slot {
    fn offset(self) -> u64 {
        u64::from(self.0) * SLOT_BYTES
    }

    /// Where to map it: far from the guest's memory, which must stay within reach of the translated code.
    pub(crate) fn hint(self) -> u64 {
        const FIRST: u64 = 0x6a00_0000_0000;
        const PLACES: u32 = 8192;
        FIRST + u64::from(self.0 % PLACES) * (2 << 30)
    }
}

/// Moves a file to a descriptor that a program is unlikely to want, without making descriptor tables large.
fn out_of_the_way(file: &File) -> io::Result<File> {
    let copy_from = |lowest: u64| {
        sys::ask(libc::SYS_fcntl, &[file.as_raw_fd() as u64, libc::F_DUPFD_CLOEXEC as u64, lowest])
    };
    let descriptor = (3..1023).rev().find_map(|lowest| copy_from(lowest).ok()).ok_or(sys::Errno::EMFILE)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor as RawFd) })
}
