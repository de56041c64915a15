//! The guest's signal actions, mask and alternate stack, and the system calls that set them.

use std::ffi::{c_int, c_long};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use bytemuck::{Pod, Zeroable};

use super::catch::{self, interruptible};
use crate::guest;
use crate::process::lock;
use crate::sys::{self, Answer, Errno, MASK_BYTES};

const SIGNALS: usize = 64;
/// These are always caught, so that a crash finds the events settled.
pub const FAULTS: u64 = bit(libc::SIGSEGV) | bit(libc::SIGBUS) | bit(libc::SIGILL) | bit(libc::SIGFPE);
/// The real mask while the translator must not be interrupted. A blocked fault would kill the process.
pub const HELD: u64 = !FAULTS;
const UNBLOCKABLE: u64 = bit(libc::SIGKILL) | bit(libc::SIGSTOP);
const SA_RESTORER: c_int = 0x0400_0000;
const SS_AUTODISARM: c_int = 1 << 31;
const MIN_STACK_BYTES: u64 = 2048;
const RED_ZONE_BYTES: u64 = 128;

pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Action {
    pub handler: u64,
    flags: u64,
    pub restorer: u64,
    mask: u64,
}

impl Action {
    pub fn has_handler(&self) -> bool {
        self.handler > libc::SIG_IGN as u64
    }

    fn has(&self, flag: c_int) -> bool {
        self.flags as c_int & flag != 0
    }

    /// Gives the kernel this action, or the translator's handler in its place.
    fn install(&self, signal: c_int) -> Answer {
        let kept = match self.has_handler() {
            true => self.flags as c_int & (libc::SA_RESTART | libc::SA_NOCLDSTOP | libc::SA_NOCLDWAIT),
            false if FAULTS & bit(signal) != 0 => libc::SA_RESTART,
            false => return self.install_as_is(signal),
        };
        let ((handler, restorer), flags) =
            (catch::handler(), kept | libc::SA_SIGINFO | libc::SA_ONSTACK | SA_RESTORER);
        Self { handler, flags: flags as u64, restorer, mask: u64::MAX }.install_as_is(signal)
    }

    fn install_as_is(&self, signal: c_int) -> Answer {
        sys::ask(libc::SYS_rt_sigaction, &[signal as u64, sys::address(self), 0, MASK_BYTES])
    }
}

/// Has the kernel do what it does for a signal without a handler, once that is unblocked.
pub fn raise_by_default(signal: c_int) {
    _ = Action::zeroed().install_as_is(signal);
    sys::raise(signal);
}

/// The kernel's `stack_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Stack {
    start: u64,
    flags: c_int,
    padding: c_int,
    bytes: u64,
}

/// One thread's view of signals.
pub struct Signals {
    actions: Arc<Mutex<[Action; SIGNALS]>>,
    mask: u64,
    /// The mask to go back to, while `mask` is that of an interrupted call such as `sigsuspend`.
    suspended: Option<u64>,
    stack: Stack,
}

impl Signals {
    /// The state in which `exec` has left the process.
    pub fn inherited(mask: u64) -> Self {
        let mut actions = [Action::zeroed(); SIGNALS];
        for (signal, action) in (1..).zip(&mut actions) {
            _ = sys::ask(libc::SYS_rt_sigaction, &[signal, 0, sys::address_mut(action), MASK_BYTES]);
        }
        Self { actions: Arc::new(actions.into()), mask, suspended: None, stack: Stack::zeroed() }
    }

    /// Starts catching faults.
    pub fn catch_faults(&self) {
        let actions = lock(&self.actions);
        (1..)
            .zip(actions.iter())
            .filter(|(signal, _)| FAULTS & bit(*signal) != 0)
            .for_each(|(signal, it)| _ = it.install(signal));
    }

    /// The state of a child that shares the address space and is made with these `clone` flags.
    pub fn for_child(&self, flags: c_int) -> Self {
        let shares = flags & libc::CLONE_SIGHAND != 0;
        let actions = if shares { self.actions.clone() } else { Arc::new(Mutex::new(*lock(&self.actions))) };
        let stack = if flags & libc::CLONE_VFORK != 0 { self.stack } else { Stack::zeroed() };
        Self { actions, mask: self.mask, suspended: None, stack }
    }

    /// Keeps other threads from changing the actions.
    pub fn freeze(&self) -> MutexGuard<'_, impl Sized + use<>> {
        lock(&self.actions)
    }

    pub fn mask(&self) -> u64 {
        self.mask
    }

    /// Keeps signals from arriving until [`Self::release`]. It fails if one has come first.
    pub fn hold(&self) -> Answer<()> {
        interruptible(
            libc::SYS_rt_sigprocmask,
            &[libc::SIG_SETMASK as u64, sys::address(&HELD), 0, MASK_BYTES, 0, 0],
        )
        .map(drop)
    }

    /// Lets in the signals that the guest does. Polls and bad pointers need SIGSEGV, so that is never blocked.
    pub fn release(&self) {
        sys::block_only(Self::real(self.mask));
    }

    fn real(mask: u64) -> u64 {
        mask & !bit(libc::SIGSEGV)
    }
}

/// Delivery.
impl Signals {
    pub fn action_for_delivery(&self, signal: c_int) -> Action {
        let slot = &mut lock(&self.actions)[signal as usize - 1];
        let action = *slot;
        if action.has(libc::SA_RESETHAND) {
            slot.handler = libc::SIG_DFL as u64;
            _ = slot.install(signal);
        }
        action
    }

    /// Notes that a signal has ended a call that waits under a mask of its own. The handler starts from that.
    pub fn note_interrupted(&mut self, number: c_long, arguments: &[u64; 6]) {
        let address = match number {
            libc::SYS_rt_sigsuspend => Ok(arguments[0]),
            libc::SYS_ppoll => Ok(arguments[3]),
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Ok(arguments[4]),
            libc::SYS_pselect6 => guest::read(arguments[5]),
            _ => return,
        };
        if let Ok(mask) = address.and_then(guest::read::<u64>) {
            self.suspended = Some(std::mem::replace(&mut self.mask, mask & !UNBLOCKABLE));
        }
    }

    /// The mask to restore after the handler that is about to be entered.
    pub fn take_mask_to_restore(&mut self) -> u64 {
        self.suspended.take().unwrap_or(self.mask)
    }

    /// Lets signals in again, after those that waited have been delivered or dropped.
    pub fn end_delivery(&mut self) {
        self.mask = self.take_mask_to_restore();
        self.release();
    }

    /// Blocks what a handler runs without, and returns the memory in which its frame can go.
    pub fn enter(&mut self, signal: c_int, action: &Action, sp: u64) -> Range<u64> {
        self.mask |=
            (action.mask | if action.has(libc::SA_NODEFER) { 0 } else { bit(signal) }) & !UNBLOCKABLE;
        let (Stack { start, bytes, flags, .. }, below) = (self.stack, sp.wrapping_sub(RED_ZONE_BYTES));
        let room = match self.is_on_stack(sp) {
            true => start..below,
            false if bytes > 0 && action.has(libc::SA_ONSTACK) => start..start.wrapping_add(bytes),
            false => 0..below,
        };
        if flags & SS_AUTODISARM != 0 {
            self.stack = Stack::zeroed();
        }
        room
    }

    /// Restores what a handler's frame has saved.
    pub fn resume(&mut self, mask: u64, stack: &Stack, sp: u64) {
        _ = self.set_stack(stack, sp);
        self.mask = mask & !UNBLOCKABLE;
        self.release();
    }

    pub fn stack_seen_from(&self, sp: u64) -> Stack {
        let state = if self.stack.bytes == 0 {
            libc::SS_DISABLE
        } else {
            c_int::from(self.is_on_stack(sp)) * libc::SS_ONSTACK
        };
        Stack { flags: state | self.stack.flags & SS_AUTODISARM, ..self.stack }
    }

    fn is_on_stack(&self, sp: u64) -> bool {
        self.stack.flags & SS_AUTODISARM == 0
            && sp > self.stack.start
            && sp - self.stack.start <= self.stack.bytes
    }

    fn set_stack(&mut self, stack: &Stack, sp: u64) -> Answer<()> {
        self.stack = match stack.flags & !SS_AUTODISARM {
            _ if self.is_on_stack(sp) => return Err(Errno::EPERM),
            libc::SS_DISABLE => Stack::zeroed(),
            0 | libc::SS_ONSTACK if stack.bytes < MIN_STACK_BYTES => return Err(Errno::ENOMEM),
            0 | libc::SS_ONSTACK => *stack,
            _ => return Err(Errno::EINVAL),
        };
        Ok(())
    }
}

/// System calls.
impl Signals {
    pub fn sigaction(&mut self, [signal, new, old, mask_bytes, ..]: [u64; 6]) -> Answer {
        let signal = signal as c_int;
        if !(1..=SIGNALS as c_int).contains(&signal) || mask_bytes != MASK_BYTES {
            return Err(Errno::EINVAL);
        }
        let new: Option<Action> = guest::read_optional(new)?;
        let slot = &mut lock(&self.actions)[signal as usize - 1];
        let before = *slot;
        if let Some(new) = new {
            new.install(signal)?;
            *slot = Action { mask: new.mask & !UNBLOCKABLE, ..new };
        }
        guest::write_optional(old, &before).map(|()| 0)
    }

    pub fn sigprocmask(&mut self, [how, new, old, mask_bytes, ..]: [u64; 6]) -> Answer {
        let before = self.mask;
        let mask = match (how as c_int, guest::read_optional::<u64>(new)?) {
            (_, None) => before,
            (libc::SIG_BLOCK, Some(set)) => before | set,
            (libc::SIG_UNBLOCK, Some(set)) => before & !set,
            (libc::SIG_SETMASK, Some(set)) => set,
            _ => return Err(Errno::EINVAL),
        } & !UNBLOCKABLE;
        let real = Self::real(mask);
        interruptible(
            libc::SYS_rt_sigprocmask,
            &[libc::SIG_SETMASK as u64, sys::address(&real), 0, mask_bytes, 0, 0],
        )?;
        self.mask = mask;
        guest::write_optional(old, &before).map(|()| 0)
    }

    pub fn sigaltstack(&mut self, [new, old, ..]: [u64; 6], sp: u64) -> Answer {
        let before = self.stack_seen_from(sp);
        guest::read_optional(new)?.map_or(Ok(()), |new| self.set_stack(&new, sp))?;
        guest::write_optional(old, &before).map(|()| 0)
    }
}
