//! From a sample to the id of its stack: by the chain that the kernel found, or by unwinding its copy.

use std::sync::Arc;

use dwell_binary::arch::{Register, Registers};
use dwell_binary::unwind::{Ending, Memory, Place, Step, Unwinder, Walk};
use dwell_profile::{LastStack, LocationId, Module, StackId, StackNode, StackTree, Table, marker};
use dwell_record::perf_records::{self, Fields};
use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;

use crate::files::{ProcessFiles, is_generated};
use crate::kernel::Kernel;
use crate::machine::Image;
use crate::naming::{Naming, Spot};

/// Which part of the machine an address belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Kernel,
    User,
    /// A guest or the hypervisor.
    Other,
}

/// What a sample says about its stack, apart from the record that it came in.
pub struct Trace {
    /// Innermost first, each with whether it is a return address.
    addresses: Vec<(Mode, u64, bool)>,
    /// The registers in user space, and the memory from the stack pointer up.
    copy: Option<Box<(Registers, Vec<u8>)>>,
    /// The frames in user space are in the file in a form that is not read.
    is_partial: bool,
}

impl Trace {
    /// `flags` are the record's. Only x86-64's registers can be unwound.
    pub fn new(sample: &perf_records::Sample, flags: u32, is_native: bool) -> Self {
        let own_mode = match flags & abi::PERF_RECORD_MISC_CPUMODE_MASK {
            abi::PERF_RECORD_MISC_KERNEL => Mode::Kernel,
            abi::PERF_RECORD_MISC_USER => Mode::User,
            _ => Mode::Other,
        };
        let mut addresses = Vec::with_capacity(sample.chain.0.len() / 8 + 1);
        let (mut mode, mut is_return, mut is_partial) = (own_mode, false, false);
        for word in sample.chain.words() {
            match word {
                abi::PERF_CONTEXT_KERNEL => (mode, is_return) = (Mode::Kernel, false),
                abi::PERF_CONTEXT_USER => (mode, is_return) = (Mode::User, false),
                abi::PERF_CONTEXT_USER_DEFERRED => {
                    is_partial = true;
                    break;
                }
                abi::PERF_CONTEXT_HV
                | abi::PERF_CONTEXT_GUEST
                | abi::PERF_CONTEXT_GUEST_KERNEL
                | abi::PERF_CONTEXT_GUEST_USER => (mode, is_return) = (Mode::Other, false),
                _ => addresses.push((mode, word, std::mem::replace(&mut is_return, true))),
            }
        }
        // With a precise event, the sample's own address is better than the chain's first.
        if let Some(address) = sample.address {
            let replaced = addresses.first().is_some_and(|first| first.0 == own_mode);
            addresses.splice(..usize::from(replaced), [(own_mode, address, false)]);
        }
        if !sample.calls.is_empty() {
            let innermost = addresses.iter().position(|&(mode, ..)| mode == Mode::User);
            addresses.truncate(innermost.map_or(addresses.len(), |position| position + 1));
            addresses.extend(sample.calls.iter().map(|&call| (Mode::User, call, false)));
        }
        let is_whole = |it: &Registers| it.get(Register::RIP).and(it.get(Register::RSP)).is_some();
        let registers = sample.registers.filter(|it| is_native && is_whole(it) && !sample.stack.is_empty());
        if registers.is_some() {
            addresses.retain(|&(mode, ..)| mode != Mode::User);
        }
        is_partial |= registers.is_none() && !sample.stack.is_empty();
        Self { addresses, copy: registers.map(|it| Box::new((it, sample.stack.to_vec()))), is_partial }
    }

    /// The memory that it owns.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.addresses[..])
            + self.copy.as_ref().map_or(0, |copy| size_of::<Registers>() + copy.1.len())
    }
}

/// The bytes that perf copied, from this address.
struct StackCopy<'a>(u64, &'a [u8]);

impl Memory for StackCopy<'_> {
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        Fields(self.1.get(address.wrapping_sub(self.0) as usize..)?).u64()
    }
}

pub struct Stacks {
    pub kernel: Kernel,
    pub naming: Naming,
    /// Their locations are the numbers of spots.
    pub nodes: Table<StackId, StackNode>,
    tree: StackTree,
    unwinder: Unwinder,
    /// The spot of each of the unwinder's places, kernel address, and offset in a missing file.
    places: FxHashMap<LocationId, LocationId>,
    kernel_spots: FxHashMap<u64, LocationId>,
    bare_spots: FxHashMap<(Arc<Module>, u64), LocationId>,
    steps: Vec<Step>,
    /// The spots of the sample at hand, innermost first.
    frames: Vec<LocationId>,
    last: LastStack,
}

impl Stacks {
    pub fn new(naming: Naming) -> Self {
        let (nodes, tree, unwinder, places, kernel_spots, bare_spots, steps, frames, last) =
            Default::default();
        let kernel = Kernel::default();
        Self { kernel, naming, nodes, tree, unwinder, places, kernel_spots, bare_spots, steps, frames, last }
    }

    pub fn add(&mut self, trace: &Trace, image: &mut Image, host: &mut ProcessFiles) -> StackId {
        self.frames.clear();
        for &(mode, address, is_return) in &trace.addresses {
            let spot = match mode {
                Mode::Kernel => self.in_kernel(address.wrapping_sub(is_return.into())),
                Mode::User => self.in_process(address, is_return, image, host),
                Mode::Other => {
                    self.marker(marker::UNKNOWN, "The code of a guest or a hypervisor is not named.")
                }
            };
            self.frames.push(spot);
        }
        if let Some((registers, stack)) = trace.copy.as_deref() {
            self.unwind(*registers, stack, image, host);
        }
        let missing = match (trace.is_partial, self.frames.is_empty()) {
            (true, _) => Some((
                marker::TRUNCATED,
                "Deferred chains, and copied stacks other than x86-64's, are not read; use `perf script`.",
            )),
            (false, true) => Some((marker::UNKNOWN, "These samples have no address.")),
            (false, false) => None,
        };
        let missing = missing.map(|(name, note)| self.marker(name, note));
        self.frames.extend(missing);
        let child = |parent, spot| self.tree.child(parent, spot, |node| _ = self.nodes.push(node));
        self.last.follow(self.frames.iter().rev().copied(), child).expect("a sample has a frame or a marker")
    }

    fn marker(&mut self, name: &'static str, note: &str) -> LocationId {
        let place = self.unwinder.marker(name, note);
        self.place(place)
    }

    #[inline]
    fn place(&mut self, place: LocationId) -> LocationId {
        *self
            .places
            .entry(place)
            .or_insert_with(|| self.naming.add(Spot::Place(self.unwinder.place(place).clone())))
    }

    #[inline]
    fn in_kernel(&mut self, address: u64) -> LocationId {
        let new = || self.naming.add(Spot::Kernel(self.kernel.describe(address)));
        *self.kernel_spots.entry(address).or_insert_with(new)
    }

    /// A walk with no memory gives the place of its first frame.
    #[inline]
    fn in_process(
        &mut self,
        address: u64,
        is_return: bool,
        image: &mut Image,
        host: &mut ProcessFiles,
    ) -> LocationId {
        if let Some(&spot) = image.spots.get(&(address, is_return)) {
            return spot;
        }
        let inside = address.wrapping_sub(is_return.into());
        self.walk(Registers::new(inside, 0), &[], image, host);
        let place = self.steps.first().map(|step| step.location);
        let spot = match place.filter(|&place| !self.is_unnamed(place)) {
            Some(place) => self.place(place),
            None => self.unnamed(inside, image, host),
        };
        image.spots.insert((address, is_return), spot);
        spot
    }

    fn is_unnamed(&self, place: LocationId) -> bool {
        matches!(self.unwinder.place(place), Place::Marker(marker::UNKNOWN, _))
    }

    /// The spot of an address that the unwinder has no name for.
    fn unnamed(&mut self, address: u64, image: &Image, host: &ProcessFiles) -> LocationId {
        let covering = || image.space.mappings().find(|mapping| address < mapping.end);
        match image.space.covers(address).then(covering).flatten() {
            Some(mapping) if is_generated(&mapping.path) => {
                self.marker(marker::UNKNOWN, "No /tmp/perf-PID.map names this generated code.")
            }
            Some(mapping) => {
                let key = (host.files.module(mapping).clone(), mapping.offset.wrapping_add(address - mapping.start));
                let entry = self.bare_spots.entry(key);
                *entry.or_insert_with_key(|(module, offset)| self.naming.add(Spot::Bare(module.clone(), *offset)))
            }
            None => self.marker(
                marker::UNKNOWN,
                "These addresses are in no code, as after a function without a frame pointer; use `--call-graph dwarf`.",
            ),
        }
    }

    fn walk(
        &mut self,
        registers: Registers,
        stack: &[u8],
        image: &mut Image,
        host: &mut ProcessFiles,
    ) -> Ending {
        self.steps.clear();
        let (unwinder, memory) = (&mut self.unwinder, &mut StackCopy(registers.sp(), stack));
        Walk { unwinder, space: &mut image.space, host, memory, steps: &mut self.steps }.run(registers)
    }

    fn unwind(&mut self, registers: Registers, stack: &[u8], image: &mut Image, host: &mut ProcessFiles) {
        let ending = self.walk(registers, stack, image, host);
        let mut cause = (ending != Ending::Root).then(|| match ending {
            Ending::Unreadable => self.unwinder.marker(
                marker::TRUNCATED,
                "perf copied too little of these stacks; use `--call-graph dwarf,65528`, or `dwell record`.",
            ),
            _ => self.unwinder.cut(ending, &self.steps),
        });
        if self.steps.is_empty() {
            let spot = self.in_process(registers.pc(), false, image, host);
            return self.frames.push(spot);
        }
        let steps = std::mem::take(&mut self.steps);
        for (depth, step) in steps.iter().enumerate() {
            if !self.is_unnamed(step.location) {
                let spot = self.place(step.location);
                self.frames.push(spot);
                continue;
            }
            // A caller's address lies just below its stack pointer.
            let returned_to =
                StackCopy(registers.sp(), stack).word(step.sp.wrapping_sub(8)).filter(|_| depth > 0);
            let address = returned_to.unwrap_or(if depth == 0 { registers.pc() } else { 0 });
            let spot = self.in_process(address, depth > 0, image, host);
            self.frames.push(spot);
            if depth + 1 == steps.len() && ending == Ending::NoRule {
                let note = "Stacks stop in code whose file is not here; name it with --binary.";
                cause = Some(self.unwinder.marker(marker::TRUNCATED, note));
            }
        }
        self.steps = steps;
        let root = cause.map(|cause| self.place(cause));
        self.frames.extend(root);
    }
}
