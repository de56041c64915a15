//! The unwind rules that dwell has given this process.
//!
//! It is a hash table that threads share without locks. An entry holds its rule, and the address XORed with
//! the rule, so one that is half written matches no address. A lost entry only costs another question.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crate::sys;
use crate::wire::{CUT_LOCATION, Rule, Way};

type Entry = [AtomicU64; 2];

const FIRST_BITS: usize = 10;
const PROBES: usize = 16;
const BITS_MASK: usize = 63;

/// The address of the table, plus the number of bits in an index. Outgrown tables stay, for their readers.
static TABLE: AtomicUsize = AtomicUsize::new(0);
static FILLED: AtomicUsize = AtomicUsize::new(0);
static UNLOADS: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
fn entries(table: usize) -> &'static [Entry] {
    if table == 0 {
        return &[];
    }
    // SAFETY: a table is mapped with this many entries, and stays so.
    unsafe { core::slice::from_raw_parts((table & !BITS_MASK) as *const Entry, 1 << (table & BITS_MASK)) }
}

#[inline(always)]
fn probes(entries: &[Entry], address: u64) -> impl Iterator<Item = &Entry> {
    let start = (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    (0..PROBES).map_while(move |probe| entries.get((start + probe) & entries.len().wrapping_sub(1)))
}

#[inline(always)]
fn read([check, rule]: &Entry) -> Option<(u64, Rule)> {
    let rule = rule.load(Relaxed);
    (rule != 0).then(|| (check.load(Relaxed) ^ rule, Rule(rule)))
}

/// The rule for an address, from `ask` if it is new.
#[inline(always)]
pub fn get(address: usize, ask: impl FnOnce() -> Option<Rule>) -> Rule {
    let mut known = probes(entries(TABLE.load(Acquire)), address as u64).map_while(read);
    known.find(|&(it, _)| it == address as u64).map_or_else(|| learn(address as u64, ask), |(_, rule)| rule)
}

#[cold]
fn learn(address: u64, ask: impl FnOnce() -> Option<Rule>) -> Rule {
    let before = unloads();
    let Some(rule) = ask() else { return Rule::plain(CUT_LOCATION, Way::Nowhere) };
    let table = TABLE.load(Acquire);
    if 3 * FILLED.fetch_add(1, Relaxed) >= entries(table).len() {
        grow(table);
    }
    if unloads() == before {
        insert(entries(TABLE.load(Acquire)), address, rule);
    }
    rule
}

fn insert(entries: &[Entry], address: u64, rule: Rule) {
    if let Some([check, slot]) = probes(entries, address).find(|entry| read(entry).is_none()) {
        check.store(address ^ rule.0, Relaxed);
        slot.store(rule.0, Relaxed);
    }
}

fn grow(old: usize) {
    let bits = FIRST_BITS.max((old & BITS_MASK) + 1);
    let Some(new) = sys::allocate(size_of::<Entry>() << bits).map(|base| base + bits) else { return };
    entries(old).iter().filter_map(read).for_each(|(address, rule)| insert(entries(new), address, rule));
    _ = TABLE.compare_exchange(old, new, AcqRel, Acquire);
}

/// How often all rules were forgotten.
#[inline(always)]
pub fn unloads() -> u32 {
    UNLOADS.load(Acquire)
}

/// A library may have gone, and another can take its addresses.
pub fn forget_all() {
    UNLOADS.fetch_add(1, AcqRel);
    entries(TABLE.load(Acquire)).iter().for_each(|[_, rule]| rule.store(0, Relaxed));
    FILLED.store(0, Relaxed);
}
