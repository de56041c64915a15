//! The frame that Linux puts on the stack for a signal handler on x86-64, and reads back after it.

use std::mem::offset_of;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use iced_x86::Register::{
    self, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP,
};

use super::catch::{Caught, Info};
use super::state::Stack;
use crate::guest;
use crate::sys::{Answer, Errno};
use crate::thread::{Cpu, Vectors};

const REGISTER_ORDER: [Register; 16] =
    [R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP];
/// `UC_FP_XSTATE`, `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`.
const CONTEXT_FLAGS: u64 = 0b111;
/// `cs`, `gs`, `fs` and `ss` of 64-bit user code.
const SEGMENTS: [u16; 4] = [0x33, 0, 0, 0x2b];
/// The status flags, the direction and the alignment check: those that a handler may change for its caller.
const RESTORED_FLAGS: u64 = 0x4_0cd5;
/// The marks that say that the vector state is in the format of `xsave`, and where the first goes.
const XSTATE_MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
const XSTATE_DESCRIPTION: u64 = 464;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct UserContext {
    flags: u64,
    link: u64,
    stack: Stack,
    registers: [u64; 16],
    pc: u64,
    processor_flags: u64,
    segments: [u16; 4],
    error: u64,
    trap: u64,
    old_mask: u64,
    cr2: u64,
    vectors: u64,
    /// In the words that the kernel reserves: `pc` as it was before the handler could change it.
    original_pc: u64,
    reserved: [u64; 7],
    mask: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Frame {
    return_address: u64,
    context: UserContext,
    info: Info,
}

/// What a frame saves besides the registers.
pub struct Interrupted {
    pub pc: u64,
    pub mask: u64,
    pub stack: Stack,
}

/// The handler's stack pointer and arguments.
pub struct Pushed {
    pub sp: u64,
    pub info: u64,
    pub context: u64,
}

/// Writes a frame at the top of `room`.
pub fn push(
    cpu: &Cpu,
    room: Range<u64>,
    signal: &Caught,
    restorer: u64,
    interrupted: &Interrupted,
) -> Answer<Pushed> {
    let state_bytes = Vectors::BYTES as u32;
    let vectors = room.end.wrapping_sub(u64::from(state_bytes) + 4) & !63;
    let sp = (vectors.wrapping_sub(size_of::<Frame>() as u64) & !15).wrapping_sub(8);
    if !room.contains(&sp) {
        return Err(Errno::EFAULT);
    }
    guest::write_bytes(vectors, &cpu.vectors.0)?;
    guest::write(
        vectors + XSTATE_DESCRIPTION,
        &[XSTATE_MAGIC[0], state_bytes + 4, Vectors::PARTS, 0, state_bytes],
    )?;
    guest::write(vectors + u64::from(state_bytes), &XSTATE_MAGIC[1])?;
    let context = UserContext {
        flags: CONTEXT_FLAGS,
        stack: interrupted.stack,
        registers: REGISTER_ORDER.map(|register| cpu[register]),
        pc: interrupted.pc,
        original_pc: interrupted.pc,
        processor_flags: cpu.flags,
        segments: SEGMENTS,
        error: signal.error,
        trap: signal.trap,
        old_mask: interrupted.mask,
        cr2: signal.cr2,
        vectors,
        mask: interrupted.mask,
        ..UserContext::zeroed()
    };
    guest::write(sp, &Frame { return_address: restorer, context, info: signal.info })?;
    Ok(Pushed {
        sp,
        info: sp + offset_of!(Frame, info) as u64,
        context: sp + offset_of!(Frame, context) as u64,
    })
}

/// Loads the registers from the frame of a handler that has returned, and says where the guest goes on.
pub fn pop(cpu: &mut Cpu) -> Answer<(Interrupted, u64)> {
    let context: UserContext = guest::read(cpu[RSP])?;
    cpu.vectors = Vectors::initial();
    if context.vectors != 0 {
        guest::read_into(context.vectors, &mut cpu.vectors.0)?;
        cpu.vectors.sanitize();
    }
    REGISTER_ORDER.into_iter().zip(context.registers).for_each(|(register, value)| cpu[register] = value);
    cpu.flags = cpu.flags & !RESTORED_FLAGS | context.processor_flags & RESTORED_FLAGS;
    Ok((Interrupted { pc: context.original_pc, mask: context.mask, stack: context.stack }, context.pc))
}
