//! Indirect jumps, indirect calls and returns.
//!
//! Each such instruction is a *site*. With its target in `rax`, it jumps through a table, at the site's
//! number plus the target's low 16 bits. The entry heads a chain of *pads*, each of which compares the target
//! with its own. The chain ends in the exit to Rust, which adds the missing pad.
//!
//! One target has a different entry for each site, so a pad knows the site too. It can therefore count its
//! edge or log its arc like a direct transfer. Returns have no arcs, so nearly all share one site.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::Release};

use iced_x86::Register::{self, RAX, RCX};
use iced_x86::{Code, Instruction};
use rustc_hash::{FxHashMap, FxHashSet};

use super::assembler::{Assembler, Spills, context, memory};
use super::regions::Spot;
use super::{NoCode, Translator};
use crate::board::Place;
use crate::process::{OrStop, stop};
use crate::sys::{self, READ_WRITE};
use crate::tally::events::Kind;
use crate::thread::{self, Exit, KEPT, Reason, offsets};

const SPREAD: usize = 1 << u16::BITS;
const MAX_SITES: usize = 1 << 21;
/// The table must have a 32-bit address. This one leaves room for the heap of a program that is not a PIE.
const HINT: u64 = 0x7800_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Return,
    Call,
    Jump,
}

/// An indirect jump or call, or the return of an injected function.
struct Site {
    transfer: Transfer,
    first_byte: Place,
    last_byte: Spot,
}

pub struct Lookup {
    table: &'static [AtomicU64],
    /// The first is that of all other returns.
    sites: Vec<Option<Site>>,
    numbers: FxHashMap<(u64, Place, Transfer), u32>,
    /// The target and the table entry of each pad.
    pads: BTreeSet<(u64, usize)>,
    /// The functions that a signal handler has made the interrupted code call.
    pub injected: FxHashSet<Place>,
}

impl Lookup {
    pub fn new() -> Self {
        let entries = SPREAD + MAX_SITES;
        // SAFETY: the mapping is new and never removed, and zeros are valid atomics.
        let table: &[AtomicU64] = unsafe {
            let start = sys::map(HINT, 8 * entries as u64, READ_WRITE, sys::RESERVED | libc::MAP_32BIT, None);
            std::slice::from_raw_parts(start.or_stop("map its jump table") as *const _, entries)
        };
        table[..SPREAD].iter().for_each(|entry| entry.store(thread::leave_address(), Relaxed));
        let (numbers, pads, injected) = Default::default();
        Self { table, sites: vec![None], numbers, pads, injected }
    }

    /// Drops the pads for these targets, whose arcs may have changed. Others in their chains come back on use.
    pub fn forget(&mut self, targets: &Range<u64>) {
        for (_, index) in
            self.pads.extract_if((targets.start, 0)..(targets.end.max(targets.start), 0), |_| true)
        {
            self.table[index].store(thread::leave_address(), Release);
        }
    }

    fn number(&mut self, address: u64, site: Site) -> u32 {
        *self.numbers.entry((address, site.first_byte, site.transfer)).or_insert_with(|| {
            let number = self.sites.len();
            let Some(entry) = self.table.get(SPREAD + number - 1) else {
                stop(format_args!("it has run more than {MAX_SITES} different indirect jumps and calls"))
            };
            entry.store(thread::leave_address(), Release);
            self.sites.push(Some(site));
            number as u32
        })
    }
}

impl Translator {
    /// The registers that are borrowed while a target is looked up.
    pub fn lookup_spills() -> Spills {
        Spills::of([RAX, RCX])
    }

    /// Writes the jump to the guest address in `rax`.
    pub(super) fn look_up(&mut self, code: &mut Assembler, transfer: Transfer, instruction: &Instruction) {
        let mut spot = || self.regions.spot(instruction.next_ip() - 1, &mut self.registry);
        let injected = &self.lookup.injected;
        let site = if transfer != Transfer::Return
            || (!injected.is_empty() && injected.contains(&spot().function_start()))
        {
            let last_byte = spot();
            let first_byte = self.regions.place(instruction.ip(), &mut self.registry);
            self.lookup.number(instruction.ip(), Site { transfer, first_byte, last_byte })
        } else {
            0
        };
        code.reclaim();
        code.borrow(RCX);
        code.prepare_exit(Exit { reason: Reason::Indirect, detail: site });
        code.encode(Instruction::with2(Code::Movzx_r32_rm16, Register::ECX, Register::AX));
        code.jump_through(memory(
            Register::None,
            RCX,
            8,
            sys::address(&self.lookup.table[site as usize]) as i64,
        ));
        code.assume_borrowed(Spills::default());
    }

    /// Adds the pad that takes a site to `target`, and returns its address.
    pub fn add_pad(&mut self, site: u32, target: u64) -> Result<u64, NoCode> {
        if self.regions.fetch(target, 1, &mut self.registry).bytes.is_empty() {
            return Err(NoCode(target));
        }
        let index = site as usize + usize::from(target as u16);
        let mut code = self.cache.assembler();
        code.assume_borrowed(Self::lookup_spills());
        code.set(RCX, target.wrapping_neg());
        code.load_address(RCX, memory(RCX, RAX, 1, 0));
        let matches = code.if_rcx_is_zero();
        match self.lookup.table[index].load(Relaxed) {
            next if next == thread::leave_address() => code.jump_through(context(offsets::LEAVE)),
            next => code.jump(next),
        }
        code.land(matches);
        self.count_arrival(&mut code, site, target);
        code.link(target);
        let pad = self.cache.add(&code);
        // A target that is new comes to lie right behind its pad.
        _ = self.entry(target);
        self.connect(None, code.links);
        self.lookup.pads.insert((target, index));
        self.lookup.table[index].store(pad, Release);
        Ok(pad)
    }

    fn count_arrival(&mut self, code: &mut Assembler, site: u32, target: u64) {
        let (site, target) =
            (self.lookup.sites[site as usize].as_ref(), self.regions.spot(target, &mut self.registry));
        if site.is_some_and(|site| site.transfer == Transfer::Return) {
            return;
        }
        if let Some(site) = site.filter(|site| site.transfer == Transfer::Jump && !site.last_byte.is_stub()) {
            let counter = self.registry.edge(site.first_byte, target.place);
            if code.target.traced {
                code.tag_event(KEPT, Kind::Edge, counter);
                code.end_event(KEPT, 1);
            } else {
                code.count_keeping_flags(counter);
            }
        }
        let (is_call, from) =
            (site.is_some_and(|site| site.transfer == Transfer::Call), site.map(|site| &site.last_byte));
        if is_call || target.is_entered_from(from) {
            let entry = self.registry.entry(from, &target);
            code.log_transfer(if is_call { Kind::Call } else { Kind::Jump }, Some(entry));
        }
    }
}
