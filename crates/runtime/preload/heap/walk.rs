//! Unwinds the calling thread's stack, and finds what has changed since its last.
//!
//! A fresh frame costs a hash lookup, and the next cannot start before it ends. So once the walk meets a frame
//! of the last stack, with the same address and stack pointer, it only checks that each return address above
//! is still in its place. Those loads are the very ones that a full walk would make, but need not wait for
//! each other.
//!
//! Unwind data can be wrong, so a fresh frame is read only after the kernel has confirmed its page.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::entries::Call;
use crate::rules;
use crate::sys;
use crate::wire::{CUT_LOCATION, Lane, MAX_FRAMES, Paging, Rule, Way};

const PAGE_BYTES: usize = Paging::PAGE_BYTES as usize;
const KNOWN_PAGES: usize = 256;
const FIRST_FRAMES: usize = PAGE_BYTES / size_of::<Frame>();
/// A larger frame is taken for a frame pointer that is none.
const MAX_FRAME_BYTES: usize = 1 << 30;
/// Where `ucontext_t` keeps `rbp`, `rsp` and `rip`.
const SIGNAL_SLOTS: [usize; 3] = [120, 160, 168];
/// The root of a stack that was cut.
const CUT: Frame = Frame { address: 0, stack: usize::MAX, rule: Rule::plain(CUT_LOCATION, Way::Root) };

#[derive(Clone, Copy)]
pub struct Frame {
    address: usize,
    stack: usize,
    pub rule: Rule,
}

#[derive(Clone, Copy)]
struct Registers {
    address: usize,
    stack: usize,
    base: usize,
}

/// A growing list in pages of its own. All zeros is an empty one.
struct Frames {
    start: *mut Frame,
    length: usize,
    capacity: usize,
}

impl Frames {
    #[inline(always)]
    fn all(&self) -> &[Frame] {
        // SAFETY: `Walker::renew` has mapped the pages, and the first `length` frames are written.
        unsafe { core::slice::from_raw_parts(self.start, self.length) }
    }

    #[inline(always)]
    fn push(&mut self, frame: Frame) -> Option<()> {
        if self.length == self.capacity {
            self.grow()?;
        }
        // SAFETY: there is room.
        unsafe { self.start.add(self.length).write(frame) };
        self.length += 1;
        Some(())
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        const MREMAP_MAYMOVE: usize = 1;
        let capacity = FIRST_FRAMES.max(2 * self.capacity);
        let [old, new] = [self.capacity, capacity].map(|frames| frames * size_of::<Frame>());
        let start = match old {
            0 => sys::allocate(new),
            // SAFETY: the pages are this list's own.
            _ => unsafe { sys::call(sys::Call::Mremap, [self.start as usize, old, new, MREMAP_MAYMOVE]) },
        };
        (self.start, self.capacity) = (start? as *mut Frame, capacity);
        Some(())
    }
}

/// The pages that were found readable, each at the index of its number's low bits.
struct Memory([usize; KNOWN_PAGES]);

impl Memory {
    #[inline(always)]
    fn word(&mut self, address: usize) -> Option<usize> {
        let page = address | (PAGE_BYTES - 1);
        let known = &mut self.0[address / PAGE_BYTES % KNOWN_PAGES];
        if !address.is_multiple_of(size_of::<usize>()) || *known != page && !is_readable(address) {
            return None;
        }
        *known = page;
        // SAFETY: the kernel could read this page, and it is part of a stack that is in use.
        Some(unsafe { load(address) })
    }
}

/// # Safety
/// The address must be readable.
#[inline(always)]
unsafe fn load(address: usize) -> usize {
    // SAFETY: the caller vouches for it.
    unsafe { (address as *const usize).read_volatile() }
}

/// `futex` compares the word before it does anything, and here it has nothing to do.
#[cold]
fn is_readable(address: usize) -> bool {
    const CMP_REQUEUE_PRIVATE: usize = 4 | 128;
    const EFAULT: isize = 14;
    // SAFETY: no waiter is woken or moved.
    unsafe { sys::raw_call(sys::Call::Futex, [address, CMP_REQUEUE_PRIVATE, 0, 0, address, 0]) != -EFAULT }
}

/// What one thread remembers between walks.
pub struct Walker {
    /// The last stack, from the root.
    last: Frames,
    /// The frames of this walk that are not shared with the last, from the innermost.
    fresh: Frames,
    unloads: u32,
    memory: Memory,
}

impl Walker {
    /// Puts a walker without memories in `slot`. Its last owner has ended.
    pub fn renew(slot: &AtomicPtr<Self>) -> bool {
        if slot.load(Relaxed).is_null() {
            slot.store(sys::allocate(size_of::<Self>()).unwrap_or(0) as *mut Self, Relaxed);
        }
        // SAFETY: all zeros are valid, and nobody else uses it.
        let Some(walker) = (unsafe { slot.load(Relaxed).as_mut() }) else { return false };
        (walker.last.length, walker.memory) = (0, Memory([0; KNOWN_PAGES]));
        [&mut walker.last, &mut walker.fresh]
            .into_iter()
            .all(|list| list.capacity > 0 || list.grow().is_some())
    }

    /// How many frames from the root stay as they were, and those that follow, unless nothing has changed.
    #[inline(always)]
    pub fn walk(&mut self, call: &Call, rule_of: impl Fn(usize) -> Rule) -> Option<(usize, &[Frame])> {
        let unloads = rules::unloads();
        if core::mem::replace(&mut self.unloads, unloads) != unloads {
            self.last.length = 0;
        }
        self.fresh.length = 0;
        let start = Registers { address: call.return_address, stack: call.stack(), base: call.base };
        let shared = self.unwind(start, rule_of).unwrap_or_else(|| {
            self.fresh.length = self.fresh.length.min(self.fresh.capacity - 1);
            self.fresh.push(CUT);
            0
        });
        if self.fresh.length == 0 && shared == self.last.length {
            return None;
        }
        // Frames that only moved are the same to dwell.
        let pairs = self.last.all()[shared..].iter().zip(self.fresh.all().iter().rev());
        let kept = shared + pairs.take_while(|(old, new)| old.rule == new.rule).count();
        self.last.length = shared;
        self.fresh.all().iter().rev().try_for_each(|&frame| self.last.push(frame));
        Some((kept, &self.last.all()[kept..]))
    }

    /// Fills `fresh`, and returns how many frames of `last` complete it. A cut stack gives none.
    #[inline(always)]
    fn unwind(&mut self, mut now: Registers, rule_of: impl Fn(usize) -> Rule) -> Option<usize> {
        let mut outer = self.last.all();
        while self.fresh.length < MAX_FRAMES {
            while let [rest @ .., inner] = outer
                && inner.stack < now.stack
            {
                outer = rest;
            }
            let rule = match outer.last() {
                Some(met) if (met.stack, met.address) == (now.stack, now.address) => {
                    let end = follow(outer, now.base);
                    if end == 0 && outer[0].rule.is(Way::Root) {
                        return Some(outer.len());
                    }
                    outer[end + 1..].iter().rev().try_for_each(|&frame| self.fresh.push(frame))?;
                    let Frame { address, stack, rule } = outer[end];
                    (now, outer) =
                        (Registers { address, stack, base: base_of(&outer[end..], now.base) }, &outer[..end]);
                    rule
                }
                _ => Some(rule_of(now.address)).filter(|rule| !rule.is(Way::Nowhere))?,
            };
            self.fresh.push(Frame { address: now.address, stack: now.stack, rule })?;
            if rule.is(Way::Root) {
                return Some(0);
            }
            now = step(rule, now, &mut self.memory)?;
            if now.address == 0 {
                return Some(0);
            }
        }
        None
    }
}

/// The caller's registers.
#[inline(always)]
fn step(rule: Rule, frame: Registers, memory: &mut Memory) -> Option<Registers> {
    let (stack, base) = if rule.is(Way::Stack) {
        (frame.stack + rule.offset(), frame.base)
    } else if rule.is(Way::Base) {
        (frame.base.wrapping_add(rule.offset()), frame.base)
    } else if rule.is(Way::Realigned) && frame.base.wrapping_sub(frame.stack) < MAX_FRAME_BYTES {
        (memory.word(frame.base - rule.offset())?, memory.word(frame.base)?)
    } else if rule.is(Way::Signal) {
        let [base, stack, address] = SIGNAL_SLOTS.map(|slot| memory.word(frame.stack + slot));
        return Some(Registers {
            address: address? | Lane::INTERRUPTED as usize,
            stack: stack?,
            base: base?,
        });
    } else {
        return None;
    };
    if !(1..MAX_FRAME_BYTES).contains(&stack.wrapping_sub(frame.stack)) {
        return None;
    }
    let base = if rule.saved_base() == 0 { base } else { memory.word(stack - rule.saved_base())? };
    Some(Registers { address: memory.word(stack - size_of::<usize>())?, stack, base })
}

/// The index of the outermost of `frames` that is still on the stack, given that the innermost is, with `base`.
#[inline(always)]
fn follow(frames: &[Frame], base: usize) -> usize {
    for (index, [caller, frame]) in frames.array_windows().enumerate().rev() {
        let rule = frame.rule;
        let in_place = rule.is(Way::Stack)
            || rule.is(Way::Base)
                && base_of(&frames[index + 1..], base).wrapping_add(rule.offset()) == caller.stack;
        // SAFETY: the last walk read this word, and the frame that it ends is on the stack now.
        let return_address = || unsafe { load(caller.stack - size_of::<usize>()) };
        if !in_place || caller.stack == CUT.stack || return_address() != caller.address {
            return index + 1;
        }
    }
    0
}

/// The `rbp` of the outermost of `frames`, which are all on the stack, if that of the innermost is `base`.
#[inline(always)]
fn base_of(frames: &[Frame], base: usize) -> usize {
    let saving = frames.array_windows().find(|[_, frame]| frame.rule.saved_base() != 0);
    // SAFETY: as in `follow`.
    saving.map_or(base, |[caller, frame]| unsafe { load(caller.stack - frame.rule.saved_base()) })
}
