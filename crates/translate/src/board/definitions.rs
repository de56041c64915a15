//! What a program's counters and arcs stand for. The translator logs each before any code can use it.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use serde::{Deserialize, Serialize};

use super::{Board, Label, Slot};
use crate::process::OrStop;
use crate::sys;

const LOG_BYTES: usize = 1 << 30;

/// An address as a module's file gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The number of a [`Definition::Module`], or none for code that the program generated.
    pub module: Option<u32>,
    /// The address.
    pub address: u64,
}

/// The definitions of each kind are numbered from 0, in the order of the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Definition {
    /// A mapped binary.
    Module {
        /// Its path, as the process sees it.
        path: String,
        /// The inode of the file.
        inode: u64,
        /// The addresses of a mapping of it.
        mapped: (u64, u64),
    },
    /// A number that each thread counts up.
    Counter(Counter),
    /// A function whose inclusive cost is kept, by its start. None stands for all stubs of the PLT.
    Function(Option<Place>),
    /// A way into a function.
    Arc {
        /// The last byte of the instruction that calls or jumps, or none at the root of a stack.
        site: Option<Place>,
        /// Where the function starts.
        target: Place,
    },
}

/// What a counter counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Counter {
    /// Runs of a block.
    Block(Block),
    /// Runs of a block that a fault cut short.
    Prefix {
        /// The counter of the whole block.
        block: u32,
        /// How many of its instructions ran.
        instructions: u8,
    },
    /// Iterations of a string instruction, as if each were a run of this block.
    Iterations(Block),
    /// Indirect jumps from one instruction to another.
    Edge(Place, Place),
}

/// Instructions that always run one after another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    /// The first instruction.
    pub start: Place,
    /// The bytes in each instruction. There may be none, if the block only counts a branch not taken.
    pub lengths: Vec<u8>,
    /// The counter of the block before, if this runs exactly when that one's branch is not taken.
    pub follows: Option<u32>,
    /// What its last instruction does.
    pub ending: Ending,
    /// Where its last instruction jumps, if it is a direct jump or branch.
    pub target: Option<Place>,
    /// Its reads and writes, if caches are simulated.
    pub accesses: Vec<Access>,
}

/// The end of a block, as a branch predictor sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It needs no prediction. Returns count as such.
    #[default]
    Certain,
    /// A conditional branch.
    Conditional,
    /// An indirect jump or call.
    Indirect,
}

/// One use of memory.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Access {
    /// The index of the instruction in its block.
    pub instruction: u8,
    /// How many bytes it touches.
    pub bytes: u8,
    /// It writes, whether or not it reads first.
    pub writes: bool,
    /// What is added to the logged value to give its address.
    #[serde(skip)]
    pub(crate) offset: i32,
}

#[repr(C)]
struct Page {
    label: Label,
    length: AtomicU64,
    bytes: [u8; LOG_BYTES],
}

/// The writing end of a slot of definitions.
pub(crate) struct Log {
    pub slot: Slot,
    page: &'static mut Page,
    length: usize,
}

impl Log {
    pub fn new(board: &Board) -> Self {
        Self::starting_with(board, &[])
    }

    /// A copy in a slot of its own, for the child of a fork.
    pub fn copy(&self, board: &Board) -> Self {
        Self::starting_with(board, &self.page.bytes[..self.length])
    }

    pub fn announce(&mut self, board: &Board) {
        board.announce(self.slot, &mut self.page.label, self.slot);
    }

    fn starting_with(board: &Board, bytes: &[u8]) -> Self {
        let slot = board.claim();
        // SAFETY: the mapping is new, zeros are a valid page, and no other process writes to the slot.
        let page = unsafe {
            let start = board.map(slot, slot.hint(), size_of::<Page>() as u64, libc::MAP_SHARED);
            &mut *(start.or_stop("map shared memory") as *mut Page)
        };
        page.bytes[..bytes.len()].copy_from_slice(bytes);
        page.length.store(bytes.len() as u64, Release);

        Self { slot, page, length: bytes.len() }
    }

    pub fn add(&mut self, definition: &Definition) {
        let written = postcard::to_slice(definition, &mut self.page.bytes[self.length..]);
        self.length += written.or_stop("describe more code").len();
        self.page.length.store(self.length as u64, Release);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // SAFETY: the only reference to the page ends here.
        _ = unsafe { sys::call(libc::SYS_munmap, &[sys::address(self.page), size_of::<Page>() as u64]) };
    }
}

impl Board {
    /// The definitions in a slot after the first `read` bytes, which is moved past them.
    pub fn definitions(&self, slot: Slot, read: &mut u64) -> io::Result<Vec<Definition>> {
        let mut length = [0; 8];
        self.file.read_exact_at(&mut length, slot.offset() + std::mem::offset_of!(Page, length) as u64)?;
        let mut bytes =
            vec![0; u64::from_ne_bytes(length).min(LOG_BYTES as u64).saturating_sub(*read) as usize];
        self.file
            .read_exact_at(&mut bytes, slot.offset() + std::mem::offset_of!(Page, bytes) as u64 + *read)?;
        *read += bytes.len() as u64;
        let (mut definitions, mut rest) = (Vec::new(), &bytes[..]);
        while !rest.is_empty() {
            let definition;
            (definition, rest) = postcard::take_from_bytes(rest).map_err(io::Error::other)?;
            definitions.push(definition);
        }
        Ok(definitions)
    }
}
