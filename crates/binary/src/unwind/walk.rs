//! The walk from a thread's registers to the root of its stack.

use std::sync::Arc;

use dwell_profile::{LocationId, marker};

use super::places::{Place, Unwinder};
use super::rule::{Exit, Fault, Rule};
use super::space::AddressSpace;
use super::{Host, Memory};
use crate::arch::flow::Call;
use crate::arch::{Register, Registers};

/// The most frames on one stack: 16 MiB of the smallest frames.
const MAX_FRAMES: usize = 1 << 20;
/// A walk that moves down to another stack more often than this is going round in circles.
const MAX_SWITCHES: u32 = 256;
/// How far above the stack pointer a lost frame pointer is sought.
const SEARCH_BYTES: u64 = 128 << 10;
/// How many candidates for lost frame pointers one walk may follow.
const SEARCH_ATTEMPTS: u32 = 32;
/// Stack arguments can lie between the part that a prologue reserves and the stack pointer.
const ARGUMENT_BYTES: u64 = 64;

/// How far below `rbp` an interpreted frame keeps its method.
const METHOD_SLOT: u64 = 24;

static FRAME_POINTER: Rule = Rule::frame_pointer();
static FRAMELESS: Rule = Rule::frameless();
static INTERPRETER: Rule = Rule::interpreter();

/// One frame of a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Its place.
    pub location: LocationId,
    /// Its stack pointer.
    pub sp: u64,
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// At the function that started the thread.
    Root,
    /// At an address where nothing executable is known to be mapped.
    Unmapped(u64),
    /// In code with no unwind data.
    NoRule,
    /// In a function whose frame depends on a register that is not known.
    NoRegister,
    /// At stack memory that could not be read.
    Unreadable,
    /// At a frame that cannot be right.
    Implausible,
    /// At the limit on depth.
    TooDeep,
}

/// One walk. It appends to `steps`, innermost frame first.
pub struct Walk<'a, M> {
    /// The rules and places known so far.
    pub unwinder: &'a mut Unwinder,
    /// The thread's process.
    pub space: &'a mut AddressSpace,
    /// What is not known about that process yet.
    pub host: &'a mut dyn Host,
    /// The thread's stack.
    pub memory: &'a mut M,
    /// The frames.
    pub steps: &'a mut Vec<Step>,
}

impl<M: Memory> Walk<'_, M> {
    /// Walks from `registers`. Markers stand in `steps` wherever the callers are less than certain.
    pub fn run(&mut self, registers: Registers) -> Ending {
        let Some(leaf) = self.locate(registers.pc(), registers.in_system_call()) else {
            return Ending::Unmapped(registers.pc());
        };
        self.continue_from(leaf, registers, &mut { SEARCH_ATTEMPTS })
    }

    fn locate(&mut self, pc: u64, returned_to: bool) -> Option<LocationId> {
        self.unwinder.locate(self.space, self.host, pc, returned_to)
    }

    fn continue_from(
        &mut self,
        mut location: LocationId,
        mut frame: Registers,
        attempts: &mut u32,
    ) -> Ending {
        let mut switches = 0;
        loop {
            if matches!(self.unwinder.known[location].exit, Exit::Interpreter) {
                location = self.method_of(&frame).unwrap_or(location);
            }
            let sp = frame.sp();
            self.steps.push(Step { location, sp });
            if self.steps.len() >= MAX_FRAMES {
                return Ending::TooDeep;
            }
            let was_late = self.memory.is_late();
            location = match self.step(location, &mut frame) {
                Err(Ending::NoRegister) if frame.get(Register::RBP).is_none() => {
                    match self.step_by_prologue(location, frame) {
                        Some((place, caller)) => {
                            frame = caller;
                            place
                        }
                        None => return self.search(location, frame, attempts),
                    }
                }
                Err(_) if self.is_root(location) => return Ending::Root,
                Err(ending) => return ending,
                Ok(place) => place,
            };
            if self.memory.is_late() != was_late {
                self.steps.push(Step { location: self.unwinder.stitched(), sp });
            }
            switches += u32::from(frame.sp() <= sp);
            if switches > MAX_SWITCHES {
                return Ending::Implausible;
            }
        }
    }

    fn method_of(&mut self, frame: &Registers) -> Option<LocationId> {
        let method = self.memory.word(frame.get(Register::RBP)?.checked_sub(METHOD_SLOT)?)?;
        self.unwinder.interpreted(self.space, self.host, method)
    }

    fn is_root(&self, location: LocationId) -> bool {
        let binary = |location| match self.unwinder.place(location) {
            Place::Code(binary, _) => Some(Arc::as_ptr(binary)),
            _ => None,
        };
        match self.unwinder.known[location].exit {
            Exit::RootUnless(_) => self.steps.iter().any(|step| binary(step.location) != binary(location)),
            Exit::OtherStack(_) => true,
            _ => false,
        }
    }

    /// The caller's place. `frame` becomes the caller's, unless the step ends for lack of a register.
    #[inline(always)]
    fn step(&mut self, location: LocationId, frame: &mut Registers) -> Result<LocationId, Ending> {
        let (exit, sp) = (&self.unwinder.known[location].exit, frame.sp());
        let mut returns_at_once =
            || self.steps.len() == 1 && self.memory.word(sp).is_some_and(|top| self.space.covers(top));
        let (rule, checked) = match exit {
            Exit::Table(rule) | Exit::OtherStack(rule) => (rule, false),
            Exit::Inferred(rule) | Exit::RootUnless(Some(rule)) => (rule, true),
            Exit::FramePointer if returns_at_once() => (&FRAMELESS, true),
            Exit::FramePointer => (&FRAME_POINTER, true),
            Exit::Interpreter => (&INTERPRETER, true),
            Exit::Root => return Err(Ending::Root),
            Exit::Unknown | Exit::RootUnless(None) => return Err(Ending::NoRule),
        };
        let same_stack = !rule.interrupted && !matches!(exit, Exit::OtherStack(_));
        let interrupted = rule.interrupted;
        let failure = |ending| if checked { Ending::NoRule } else { ending };
        rule.apply(frame, self.memory).map_err(|fault| match fault {
            Fault::Needs(_) => Ending::NoRegister,
            Fault::Unreadable => failure(Ending::Unreadable),
            Fault::Malformed => Ending::NoRule,
        })?;
        if frame.pc() == 0 {
            return Err(failure(Ending::Root));
        }
        // `vfork` keeps its return address in a register, so the innermost frame can be empty.
        let least = sp.saturating_add((self.steps.len() > 1).into());
        if same_stack && frame.sp() < least {
            return Err(failure(Ending::Implausible));
        }
        let place = self.locate(frame.pc(), !interrupted).ok_or(failure(Ending::Unmapped(frame.pc())))?;
        if checked && self.unwinder.known[place].call().is_none() {
            return Err(Ending::NoRule);
        }
        Ok(place)
    }

    /// A step with the frame pointer taken to be `offset` above the stack pointer, if it finds a call.
    fn step_assuming(
        &mut self,
        location: LocationId,
        mut frame: Registers,
        offset: u64,
    ) -> Option<(LocationId, Registers, Call)> {
        let pointer = frame.sp().checked_add(offset)?;
        // Most words are no code addresses at all, and this is the quick way to pass them over.
        self.memory.word(pointer.checked_add(8)?).filter(|&address| self.space.covers(address))?;
        frame.set(Register::RBP, Some(pointer));
        let place = self.step(location, &mut frame).ok()?;
        Some((place, frame, self.unwinder.known[place].call()?))
    }

    /// The kernel gives no `rbp` for a waiting thread. In a frame of fixed size the prologue tells it.
    fn step_by_prologue(
        &mut self,
        location: LocationId,
        frame: Registers,
    ) -> Option<(LocationId, Registers)> {
        let size = Some(self.unwinder.known[location].frame_size()).filter(|size| size.fixed)?;
        let mut offsets = (size.bytes..=size.bytes + ARGUMENT_BYTES).step_by(16);
        offsets
            .find_map(|offset| self.step_assuming(location, frame, offset))
            .map(|(place, caller, _)| (place, caller))
    }

    /// Tries each word that could be this frame's return address, until one leads to the root.
    fn search(&mut self, location: LocationId, frame: Registers, attempts: &mut u32) -> Ending {
        let (start, depth) = (self.unwinder.known[location].frame_size().bytes, self.steps.len());
        for offset in (start..start + SEARCH_BYTES).step_by(8) {
            if *attempts == 0 || self.memory.word(frame.sp().wrapping_add(offset)).is_none() {
                break;
            }
            let Some((place, caller, call)) = self.step_assuming(location, frame, offset) else { continue };
            if !self.may_call(place, call, location) {
                continue;
            }
            *attempts -= 1;
            let note = "A frame of variable size in a waiting thread was crossed by searching the stack.";
            self.steps.push(Step { location: self.unwinder.marker(marker::GUESSED, note), sp: frame.sp() });
            if self.continue_from(place, caller, attempts) == Ending::Root
                && (self.calls_by_address(place, location) || self.bears_out(location, depth))
            {
                return Ending::Root;
            }
            self.steps.truncate(depth);
        }
        Ending::NoRegister
    }

    /// Whether the frames from `depth` on, which were guessed to be the callers of `lost`, are more than litter.
    ///
    /// An old frame leads to a zero, which looks like a root, or takes the true return address for its own.
    fn bears_out(&self, lost: LocationId, depth: usize) -> bool {
        let is_code = |&location: &LocationId| !matches!(self.unwinder.place(location), Place::Marker(..));
        let frames = self.steps[depth..].iter().map(|step| step.location).filter(is_code);
        let is_displaced =
            |(callee, caller)| self.calls_by_address(caller, lost) && !self.calls_by_address(caller, callee);
        let is_declared_root = |last| self.unwinder.known[last].exit == Exit::Root || self.is_root(last);
        frames.clone().next_back().is_some_and(is_declared_root)
            && !frames.clone().zip(frames.skip(1)).any(is_displaced)
    }

    /// Whether the call at `caller` goes straight to the function around `callee`.
    fn calls_by_address(&self, caller: LocationId, callee: LocationId) -> bool {
        match (self.unwinder.place(caller), self.unwinder.known[caller].call(), self.unwinder.place(callee)) {
            (Place::Code(from, _), Some(Call::Direct(target)), Place::Code(to, address)) => {
                Arc::ptr_eq(from, to)
                    && to.unwind_range(*address).is_some_and(|range| range.contains(&target))
            }
            _ => false,
        }
    }

    /// Rules out the return addresses that earlier calls to other functions left on the stack.
    fn may_call(&self, caller: LocationId, call: Call, callee: LocationId) -> bool {
        match (self.unwinder.place(caller), call, self.unwinder.place(callee)) {
            (Place::Code(from, _), Call::Direct(_), Place::Code(to, address))
                if Arc::ptr_eq(from, to) && to.unwind_range(*address).is_none() =>
            {
                true
            }
            (Place::Code(from, _), Call::Direct(target), _) => {
                self.calls_by_address(caller, callee) || crate::symbols::is_stub(from, target)
            }
            _ => true,
        }
    }
}

impl Unwinder {
    /// The marker between the frames that came with a sample and those that were read later.
    pub fn stitched(&mut self) -> LocationId {
        self.marker(
            marker::STITCHED,
            "The outer frames lay beyond the copied stack, and were read a moment later.",
        )
    }

    /// The root for a stack that was cut after `steps`, whose note gives the cause.
    pub fn cut(&mut self, ending: Ending, steps: &[Step]) -> LocationId {
        let code = match steps.last().map(|step| self.place(step.location)) {
            Some(Place::Code(binary, _)) => binary.name(),
            _ => "generated code",
        };
        let note = match ending {
            Ending::NoRule => format!(
                "Stacks stop in {code}, which lacks unwind data there; assembly needs .cfi directives."
            ),
            Ending::NoRegister => {
                format!("Stacks of waiting threads stop in {code}, at a frame of variable size.")
            }
            Ending::Unreadable => {
                "The stack was gone before its outer part could be read; try `--sampler timer`.".to_owned()
            }
            Ending::TooDeep => format!("Stacks are deeper than the limit of {MAX_FRAMES} frames."),
            Ending::Root | Ending::Unmapped(_) | Ending::Implausible => {
                format!(
                    "Stacks stop in {code}, whose caller is not in known code, as after a switch of stacks."
                )
            }
        };
        self.marker(marker::TRUNCATED, &note)
    }
}
