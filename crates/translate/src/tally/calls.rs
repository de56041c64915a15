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

use super::books::{Cost, INLINE_PAIRS, MAX_ARCS, MAX_FUNCTIONS};
use super::costs::Costs;
use super::events::{Kind, Transfer};
use super::samples::Samples;
use crate::process::stop;

const MAX_DEPTH: usize = 1 << 22;
/// A stack pointer this close to a frame's is on the same stack.
const NEAR: u64 = 1024;
const ABOVE_ALL_STACKS: u64 = u64::MAX;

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
pub struct Frame<const P: usize> {
    sp: u64,
    pub entry: Entry,
    /// The node of this stack among the samples, or 0 if it has not been needed.
    pub node: u64,
    arc_base: Costs<P>,
    function_base: Costs<P>,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ArcBook<const P: usize> {
    pub calls: u64,
    /// For an arc into a stub, 1 more than the arc by which the stub went on.
    pub forwarded: u64,
    pub costs: Costs<P>,
}

#[repr(C)]
pub struct CallBooks<const P: usize> {
    /// What the thread has cost so far.
    pub now: Costs<P>,
    /// The index of the top frame.
    depth: usize,
    pub samples: Samples,
    /// The first is no call. It lies above every stack, so that no return closes it.
    frames: [Frame<P>; MAX_DEPTH],
    pub arcs: [ArcBook<P>; MAX_ARCS],
    pub functions: [Costs<P>; MAX_FUNCTIONS],
}

pub struct Calls<'b, const P: usize> {
    books: &'b mut CallBooks<P>,
    /// The stacks that the thread has left, under the address of each of their frames.
    parked: BTreeMap<u64, Rc<Frames>>,
    nodes: super::samples::Index,
    /// How many open frames are of wanted functions, or 1 more if all functions count.
    wanted: usize,
    pub paused: bool,
}

/// The shadow stack during a run of calls and returns. Its state fits registers, and is stored when it is dropped.
pub struct Stack<'c, const P: usize> {
    books: &'c mut CallBooks<P>,
    /// It is always an index of `frames`.
    depth: usize,
    /// The instruction count after which the next sample is due.
    due: u64,
    wanted: &'c mut usize,
    paused: bool,
}

impl<const P: usize> Drop for Stack<'_, P> {
    #[inline(always)]
    fn drop(&mut self) {
        self.books.depth = self.depth;
    }
}

/// What runs for nearly every call and return. The thread's cost is an argument, so that it stays in registers.
impl<const P: usize> Stack<'_, P> {
    /// Inline counting is never off.
    const IS_SELECTIVE: bool = P != INLINE_PAIRS;

    #[inline(always)]
    pub fn is_counting(&self) -> bool {
        !Self::IS_SELECTIVE || (*self.wanted > 0 && !self.paused)
    }

    /// Takes in a transfer at the cost `now`, and says how many calls it adds to that. It declines one that
    /// [`Calls::transfer`] must prepare for.
    #[inline(always)]
    pub fn transfer(&mut self, now: Costs<P>, instructions: u64, transfer: Transfer) -> Option<u64> {
        match transfer.kind {
            _ if instructions > self.due => None,
            Kind::Call => Some(self.apply(now, transfer)),
            Kind::Return if self.top().sp == transfer.sp => Some(self.apply(now, transfer)),
            Kind::Jump => Some(self.apply(now, transfer)),
            _ => None,
        }
    }

    #[inline(always)]
    fn apply(&mut self, now: Costs<P>, Transfer { kind, entry, sp, .. }: Transfer) -> u64 {
        if kind == Kind::Call {
            self.open(now, entry, sp);
            return self.count(entry.arc);
        }
        if kind == Kind::Jump {
            return self.jump(now, entry, sp);
        }
        while self.top().sp <= sp && self.depth > 0 {
            self.close(now);
        }
        0
    }

    /// A jump to the start of a function is a tail call if it leaves the return address on top of the stack.
    #[inline(always)]
    fn jump(&mut self, now: Costs<P>, entry: Entry, sp: u64) -> u64 {
        if self.depth > 0 && self.top().sp != sp {
            return 0;
        }
        if self.depth > 0 && self.top().entry.function == Entry::STUB {
            return self.pass_stub(now, entry);
        }
        // Functions that tail-call each other in a ring must not grow the stack.
        let chain = self.frames().iter().enumerate().rev().take_while(|(_, frame)| frame.sp == sp);
        if let Some((lap, _)) = chain.into_iter().find(|(_, frame)| frame.entry.arc == entry.arc) {
            self.close_to(now, lap);
        }
        self.open(now, entry, sp);
        self.count(entry.arc)
    }

    /// Turns the call of a stub into a call of the function behind it.
    #[inline(always)]
    fn pass_stub(&mut self, now: Costs<P>, onward: Entry) -> u64 {
        let was_counting = self.is_counting();
        if Self::IS_SELECTIVE {
            *self.wanted += usize::from(onward.is_wanted());
        }
        let books = &mut *self.books;
        let frame = &mut books.frames[self.depth % MAX_DEPTH];
        let arc = frame.entry.arc;
        // An entry that was counted at the stub belongs to the function.
        let entered = Costs::of(Cost::Calls as usize, [was_counting.into()]);
        frame.entry.function = onward.function;
        frame.function_base = books.functions[onward.function as usize % MAX_FUNCTIONS] - now + entered;
        books.arcs[arc as usize % MAX_ARCS].forwarded = u64::from(onward.arc) + 1;
        if was_counting { 0 } else { self.count(arc) }
    }

    #[inline(always)]
    fn top(&self) -> &Frame<P> {
        // SAFETY: `depth` starts as an index, and `open` and `close` keep it one.
        unsafe { self.books.frames.get_unchecked(self.depth) }
    }

    #[inline(always)]
    fn frames(&self) -> &[Frame<P>] {
        &self.books.frames[1..self.depth % MAX_DEPTH + 1]
    }

    #[inline(always)]
    fn count(&mut self, arc: u32) -> u64 {
        let count = u64::from(self.is_counting());
        self.books.arcs[arc as usize % MAX_ARCS].calls += count;
        count
    }

    #[inline(always)]
    fn open(&mut self, now: Costs<P>, entry: Entry, sp: u64) {
        let books = &mut *self.books;
        let Some(frame) = books.frames.get_mut(self.depth + 1) else { too_deep() };
        let arc_base = books.arcs[entry.arc as usize % MAX_ARCS].costs - now;
        let function_base = books.functions[entry.function as usize % MAX_FUNCTIONS] - now;
        *frame = Frame { sp, entry, node: 0, arc_base, function_base };
        self.depth += 1;
        if Self::IS_SELECTIVE {
            *self.wanted += usize::from(entry.is_wanted());
        }
    }

    /// The stack must not be empty.
    #[inline(always)]
    fn close(&mut self, now: Costs<P>) {
        let Frame { entry, arc_base, function_base, .. } = *self.top();
        self.depth = self.depth.strict_sub(1);
        self.books.arcs[entry.arc as usize % MAX_ARCS].costs = arc_base + now;
        self.books.functions[entry.function as usize % MAX_FUNCTIONS] = function_base + now;
        if Self::IS_SELECTIVE {
            *self.wanted = self.wanted.wrapping_sub(entry.is_wanted().into());
        }
    }

    #[inline(always)]
    fn close_to(&mut self, now: Costs<P>, depth: usize) {
        while self.depth > depth {
            self.close(now);
        }
    }
}

/// What is rare.
impl<'b, const P: usize> Calls<'b, P> {
    /// With `only_wanted`, nothing counts outside the functions that are marked as [`Entry::WANTED`].
    pub fn new(books: &'b mut CallBooks<P>, only_wanted: bool) -> Self {
        books.frames[0].sp = ABOVE_ALL_STACKS;
        let (parked, nodes, paused) = Default::default();
        Self { books, parked, nodes, wanted: (!only_wanted).into(), paused }
    }

    /// What the thread had cost at the end of the last batch of events.
    #[inline(always)]
    pub fn now(&mut self) -> &mut Costs<P> {
        &mut self.books.now
    }

    #[inline(always)]
    pub fn stack(&mut self) -> Stack<'_, P> {
        let (depth, due) = (self.books.depth % MAX_DEPTH, self.books.samples.due());
        Stack { books: self.books, depth, due, wanted: &mut self.wanted, paused: self.paused }
    }

    /// Takes in any transfer at the cost `now`, and says how many calls it adds to that.
    #[inline(never)]
    pub fn transfer(&mut self, now: Costs<P>, transfer: Transfer) -> u64 {
        if now.get(Cost::Instructions) > self.books.samples.due() {
            self.sample(now.get(Cost::Instructions));
        }
        if transfer.kind == Kind::Return && self.stack().top().sp != transfer.sp {
            self.find_stack(now, transfer.sp);
        }
        self.stack().apply(now, transfer)
    }

    /// Takes in a call that no event stands for.
    pub fn call(&mut self, entry: Entry, sp: u64) {
        let now = self.books.now;
        let calls = self.transfer(now, Transfer { kind: Kind::Call, entry, sp, total: 0 });
        self.books.now = now + Costs::of(Cost::Calls as usize, [calls]);
    }

    /// Makes the top frame one that is near `sp`, if there is any.
    fn find_stack(&mut self, now: Costs<P>, sp: u64) {
        let is_near = |frame: &Frame<P>| frame.sp.abs_diff(sp) <= NEAR;
        if !self.stack().frames().iter().rev().any(is_near) {
            let left = Rc::new(self.frames());
            self.stack().close_to(now, 0);
            let near = self.parked.range(sp.saturating_sub(NEAR)..=sp.saturating_add(NEAR));
            if let Some(frames) =
                near.min_by_key(|(frame_sp, _)| frame_sp.abs_diff(sp)).map(|it| it.1.clone())
            {
                frames.iter().for_each(|(_, frame_sp)| _ = self.parked.remove(frame_sp));
                frames.iter().for_each(|&(entry, sp)| self.stack().open(now, entry, sp));
            }
            self.parked.extend(left.iter().map(|&(_, frame_sp)| (frame_sp, left.clone())));
        }
        let mut stack = self.stack();
        let kept = stack.frames().iter().rposition(is_near).map_or(0, |index| index + 1);
        stack.close_to(now, kept);
    }

    pub fn frames(&mut self) -> Frames {
        self.stack().frames().iter().map(|frame| (frame.entry, frame.sp)).collect()
    }

    pub fn reopen(&mut self, frames: &Frames) {
        let now = self.books.now;
        frames.iter().for_each(|&(entry, sp)| self.stack().open(now, entry, sp));
    }

    /// Closes every frame, as if the thread ended now.
    pub fn finish(&mut self) {
        let now = self.books.now;
        self.sample(now.get(Cost::Instructions));
        let books = &mut *self.books;
        let stack = &mut books.frames[1..books.depth % MAX_DEPTH + 1];
        books.samples.take_last(now.get(Cost::Instructions), stack, &mut self.nodes);
        self.stack().close_to(now, 0);
    }

    /// The stack is about to change, so any sample that has fallen due since its last change is of it.
    #[cold]
    fn sample(&mut self, instructions: u64) {
        let books = &mut *self.books;
        books.samples.take(instructions, &mut books.frames[1..books.depth % MAX_DEPTH + 1], &mut self.nodes);
    }
}

#[cold]
fn too_deep() -> ! {
    stop(format_args!("its calls nest more than {MAX_DEPTH} deep"))
}
