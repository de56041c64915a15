//! The shadow stack, which turns calls and returns into inclusive costs.
//!
//! **Recursion.** On entry, a frame notes its arc's and its function's cost so far, less the thread's. On
//! leaving, it *sets* them to that plus the thread's cost by then. Whatever nested calls added in between is
//! overwritten, so a cost counts once however deep the recursion.
//!
//! **Matching.** A frame is known by the address of its return address. A return closes the frames up to
//! that address, which also covers tail calls, exceptions and `longjmp`. If it lands near no frame, the
//! thread has switched stacks: its frames are closed and set aside, and reopened when it comes back.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::books::{Cost, MAX_ARCS, MAX_FUNCTIONS};
use super::events::Kind;
use super::samples::Samples;
use crate::process::stop;

const MAX_DEPTH: usize = 1 << 22;
/// A stack pointer this close to a frame's is on the same stack.
const NEAR: u64 = 1024;

/// A way into a function, as the numbers of their definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Entry {
    pub arc: u32,
    pub function: u32,
}

impl Entry {
    /// The function that stands for every stub of the PLT.
    pub const STUB: u32 = 0;
    /// Set in the number of a function that `--within` names.
    pub const WANTED: u32 = 1 << 30;

    fn is_wanted(self) -> bool {
        self.function & Self::WANTED != 0
    }
}

/// Calls in progress, outermost first, each with the address of its return address.
pub type Frames = Vec<(Entry, u64)>;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame<const N: usize> {
    sp: u64,
    pub entry: Entry,
    /// The node of this stack among the samples, or 0 if it has not been needed.
    pub node: u64,
    arc_base: [u64; N],
    function_base: [u64; N],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ArcBook<const N: usize> {
    pub calls: u64,
    /// For an arc into a stub, 1 more than the arc by which the stub went on.
    pub forwarded: u64,
    pub costs: [u64; N],
}

#[repr(C)]
pub struct CallBooks<const N: usize> {
    /// What the thread has cost so far.
    pub now: [u64; N],
    depth: usize,
    pub samples: Samples,
    frames: [Frame<N>; MAX_DEPTH],
    pub arcs: [ArcBook<N>; MAX_ARCS],
    pub functions: [[u64; N]; MAX_FUNCTIONS],
}

pub struct Calls<'b, const N: usize> {
    books: &'b mut CallBooks<N>,
    /// The stacks that the thread has left, under the address of each of their frames.
    parked: BTreeMap<u64, Rc<Frames>>,
    nodes: super::samples::Index,
    /// How many open frames are of wanted functions, or 1 more if all functions count.
    wanted: usize,
    pub paused: bool,
}

impl<'b, const N: usize> Calls<'b, N> {
    /// With `only_wanted`, nothing counts outside the functions that are marked as [`Entry::WANTED`].
    pub fn new(books: &'b mut CallBooks<N>, only_wanted: bool) -> Self {
        Self {
            books,
            parked: BTreeMap::new(),
            nodes: Default::default(),
            wanted: (!only_wanted).into(),
            paused: false,
        }
    }

    #[inline]
    pub fn now(&mut self) -> &mut [u64; N] {
        &mut self.books.now
    }

    #[inline]
    pub fn is_counting(&self) -> bool {
        self.wanted > 0 && !self.paused
    }

    #[inline(always)]
    pub fn transfer(&mut self, kind: Kind, entry: Entry, sp: u64) {
        match kind {
            Kind::Call => self.call(entry, sp),
            Kind::Return => self.leave(sp),
            _ => self.jump(entry, sp),
        }
    }

    #[inline(always)]
    pub fn call(&mut self, entry: Entry, sp: u64) {
        self.sample_if_due();
        self.open(entry, sp);
        self.count(entry.arc);
    }

    /// A jump to the start of a function is a tail call if it leaves the return address on top of the stack.
    fn jump(&mut self, entry: Entry, sp: u64) {
        let Some(&top) = self.stack().last() else { return self.call(entry, sp) };
        if top.sp != sp {
            return;
        }
        if top.entry.function == Entry::STUB {
            return self.pass_stub(top.entry.arc, entry);
        }
        // Functions that tail-call each other in a ring must not grow the stack.
        let chain = self.stack().iter().enumerate().rev().take_while(|(_, frame)| frame.sp == sp);
        if let Some((lap, _)) = chain.into_iter().find(|(_, frame)| frame.entry.arc == entry.arc) {
            self.close_to(lap);
        }
        self.call(entry, sp);
    }

    /// Turns the call of a stub into a call of the function behind it.
    fn pass_stub(&mut self, arc: u32, onward: Entry) {
        let was_counting = self.is_counting();
        self.wanted += usize::from(onward.is_wanted());
        let books = &mut *self.books;
        let frame = &mut books.frames[(books.depth - 1) % MAX_DEPTH];
        frame.entry.function = onward.function;
        frame.function_base = less(books.functions[onward.function as usize % MAX_FUNCTIONS], books.now);
        books.arcs[arc as usize % MAX_ARCS].forwarded = u64::from(onward.arc) + 1;
        if was_counting {
            // The entry was counted at the stub, and belongs to the function.
            let entries = &mut frame.function_base[Cost::Calls as usize];
            *entries = entries.wrapping_add(1);
        } else {
            self.count(arc);
        }
    }

    #[inline(always)]
    fn leave(&mut self, sp: u64) {
        self.sample_if_due();
        if self.stack().last().is_none_or(|top| top.sp != sp) {
            self.find_stack(sp);
        }
        while self.stack().last().is_some_and(|top| top.sp <= sp) {
            self.close();
        }
    }

    /// Makes the top frame one that is near `sp`, if there is any.
    #[cold]
    fn find_stack(&mut self, sp: u64) {
        let is_near = |frame_sp: u64| frame_sp.abs_diff(sp) <= NEAR;
        if !self.stack().iter().rev().any(|frame| is_near(frame.sp)) {
            let left = Rc::new(self.frames());
            self.close_to(0);
            let near = self.parked.range(sp.saturating_sub(NEAR)..=sp.saturating_add(NEAR));
            if let Some(frames) =
                near.min_by_key(|(frame_sp, _)| frame_sp.abs_diff(sp)).map(|it| it.1.clone())
            {
                frames.iter().for_each(|(_, frame_sp)| _ = self.parked.remove(frame_sp));
                self.reopen(&frames);
            }
            self.parked.extend(left.iter().map(|&(_, frame_sp)| (frame_sp, left.clone())));
        }
        self.close_to(self.stack().iter().rposition(|frame| is_near(frame.sp)).map_or(0, |index| index + 1));
    }

    pub fn frames(&self) -> Frames {
        self.stack().iter().map(|frame| (frame.entry, frame.sp)).collect()
    }

    pub fn reopen(&mut self, frames: &Frames) {
        frames.iter().for_each(|&(entry, sp)| self.open(entry, sp));
    }

    /// Closes every frame, as if the thread ended now.
    pub fn finish(&mut self) {
        self.sample_if_due();
        let books = &mut *self.books;
        let stack = &mut books.frames[..books.depth.min(MAX_DEPTH)];
        books.samples.take_last(books.now[Cost::Instructions as usize], stack, &mut self.nodes);
        self.close_to(0);
    }

    #[inline(always)]
    fn stack(&self) -> &[Frame<N>] {
        &self.books.frames[..self.books.depth.min(MAX_DEPTH)]
    }

    #[inline(always)]
    fn count(&mut self, arc: u32) {
        let count = u64::from(self.is_counting());
        self.books.arcs[arc as usize % MAX_ARCS].calls += count;
        self.books.now[Cost::Calls as usize] += count;
    }

    #[inline(always)]
    fn open(&mut self, entry: Entry, sp: u64) {
        let books = &mut *self.books;
        let Some(frame) = books.frames.get_mut(books.depth) else { too_deep() };
        let arc_base = less(books.arcs[entry.arc as usize % MAX_ARCS].costs, books.now);
        let function_base = less(books.functions[entry.function as usize % MAX_FUNCTIONS], books.now);
        *frame = Frame { sp, entry, node: 0, arc_base, function_base };
        books.depth += 1;
        self.wanted += usize::from(entry.is_wanted());
    }

    #[inline(always)]
    fn close(&mut self) {
        let books = &mut *self.books;
        books.depth -= 1;
        let frame = &books.frames[books.depth % MAX_DEPTH];
        books.arcs[frame.entry.arc as usize % MAX_ARCS].costs = plus(frame.arc_base, books.now);
        books.functions[frame.entry.function as usize % MAX_FUNCTIONS] = plus(frame.function_base, books.now);
        self.wanted = self.wanted.wrapping_sub(frame.entry.is_wanted().into());
    }

    fn close_to(&mut self, depth: usize) {
        self.sample_if_due();
        (depth..self.stack().len()).for_each(|_| self.close());
    }

    /// The stack is about to change, so any sample that has fallen due since its last change is of it.
    #[inline(always)]
    fn sample_if_due(&mut self) {
        let books = &mut *self.books;
        let instructions = books.now[Cost::Instructions as usize];
        if books.samples.is_due(instructions) {
            books.samples.take(
                instructions,
                &mut books.frames[..books.depth.min(MAX_DEPTH)],
                &mut self.nodes,
            );
        }
    }
}

#[cold]
fn too_deep() -> ! {
    stop(format_args!("its calls nest more than {MAX_DEPTH} deep"))
}

#[inline(always)]
fn less<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    std::array::from_fn(|index| a[index].wrapping_sub(b[index]))
}

#[inline(always)]
fn plus<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    std::array::from_fn(|index| a[index].wrapping_add(b[index]))
}
