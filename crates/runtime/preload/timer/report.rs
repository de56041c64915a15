//! Sends messages to dwell.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::process;
use crate::sys::{self, Call};
use crate::threads::Thread;
use crate::wire::{Kind, Message, REGISTERS};

const REGISTER_BYTES: usize = REGISTERS * 8;
const STACK_POINTER: usize = 15;
/// How much is copied of a stack whose end is not known, such as a coroutine's.
const FOREIGN_STACK_BYTES: usize = 64 << 10;
const MAPS_BYTES: usize = 120 << 10;

/// Whether a sample was sent since the mappings were last listed.
static SAMPLED: AtomicBool = AtomicBool::new(false);
/// When a library was last unloaded. Until the next time, mappings are only added.
static UNLOADED_AT: AtomicU64 = AtomicU64::new(0);

fn message(kind: Kind, value: u64, length: usize) -> Message {
    const PR_GET_NAME: usize = 16;
    let mut name = [0; 16];
    // SAFETY: the call writes at most 16 bytes.
    unsafe { sys::call(Call::Prctl, [PR_GET_NAME, &raw mut name as usize]) };
    let (pid, tid) = (sys::id(Call::Getpid), sys::id(Call::Gettid));
    let (time, cpu) = (sys::clock(sys::CLOCK_MONOTONIC), sys::clock(sys::CLOCK_THREAD_CPU));
    Message { kind, pid, tid, length: length as u32, time, cpu, value, name }
}

/// Sends a message without a payload.
pub fn event(kind: Kind, value: u64) {
    if let Some(slot) = process::segment().and_then(|segment| segment.claim(0)) {
        slot.send(message(kind, value, 0));
    }
}

/// Sends the list of mappings, since the process may be gone before dwell could read it.
pub fn maps(kind: Kind) {
    let Some(mut slot) = process::segment().and_then(|segment| segment.claim(MAPS_BYTES)) else { return };
    let length = sys::read_file(c"/proc/self/maps", slot.payload());
    let message = message(kind, UNLOADED_AT.load(Relaxed), length);
    if kind == Kind::LOADED {
        UNLOADED_AT.store(message.time, Relaxed);
    }
    slot.send(message);
}

/// Lists the mappings if a sample may need them.
pub fn maps_if_sampled() {
    if sys::id(Call::Getpid) == process::pid() && SAMPLED.swap(false, Relaxed) {
        maps(Kind::MAPS);
    }
}

/// Says that a library was unloaded.
pub fn unloaded() {
    let now = sys::clock(sys::CLOCK_MONOTONIC);
    UNLOADED_AT.store(now, Relaxed);
    event(Kind::UNLOADED, now);
}

/// Sends a sample. It runs in the signal handler.
pub fn sample(thread: &Thread, registers: &[u64; REGISTERS]) {
    // One signal stands for all the ticks of a long system call.
    let ticks = sys::clock(sys::CLOCK_THREAD_TICKS);
    let weight = ticks.saturating_sub(thread.ticks.replace(ticks));
    let Some(segment) = process::segment().filter(|segment| !segment.header().paused.load(Relaxed)) else {
        return;
    };
    let (sp, (bottom, top)) = (registers[STACK_POINTER] as usize, thread.stack.get());
    let own_stack = (bottom..top).contains(&sp);
    let wanted = if own_stack { top - sp } else { FOREIGN_STACK_BYTES };
    let Some(mut slot) = segment.claim(REGISTER_BYTES + wanted) else {
        segment.header().lost.fetch_add(1, Relaxed);
        return;
    };
    let (head, room) = slot.payload().split_at_mut(REGISTER_BYTES);
    let (target, mut length) = (room.as_mut_ptr() as usize, wanted.min(room.len()));
    let pid = process::pid();
    // SAFETY: both copies stay inside the slot. A thread's own stack is mapped from `sp` to its top; the
    // copy avoids `memcpy`, which a sanitizer would check. The kernel copies any other stack up to its end.
    unsafe {
        head.as_mut_ptr().cast::<[u64; REGISTERS]>().write(*registers);
        if own_stack {
            asm!("rep movsb", inout("rdi") target => _, inout("rsi") sp => _, inout("rcx") length => _, options(nostack));
        } else {
            let (local, remote) = ([target, length], [sp, length]);
            let arguments = [pid as usize, &raw const local as usize, 1, &raw const remote as usize, 1];
            length = sys::call(Call::ProcessVmReadv, arguments).unwrap_or(0);
        }
    }
    SAMPLED.store(true, Relaxed);
    let (time, length) = (sys::clock(sys::CLOCK_MONOTONIC), (REGISTER_BYTES + length) as u32);
    slot.send(Message {
        kind: Kind::SAMPLE,
        pid,
        tid: thread.tid.get(),
        length,
        time,
        cpu: 0,
        value: weight,
        name: [0; 16],
    });
}
