//! The assembly that moves between Rust and translated code, and between stacks.

use std::arch::{asm, global_asm};
use std::mem::offset_of;

use super::context::{Context, DEFAULT_FLAGS, DEFAULT_MXCSR, Vectors};
use crate::sys::{self, Answer, Errno};

// To Rust, `dwell_enter` is a function that returns when translated code jumps to `dwell_leave`.
global_asm!(
    // Applies `op` to each general register but `rsp`, and its slot.
    ".macro dwell_each_register op",
    "    .set dwell_slot, {general}",
    "    .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
    "        .ifnc \\register, rsp",
    "            \\op \\register",
    "        .endif",
    "        .set dwell_slot, dwell_slot + 8",
    "    .endr",
    ".endm",
    ".macro dwell_load register",
    "    mov \\register, qword ptr gs:[dwell_slot]",
    ".endm",
    ".macro dwell_save register",
    "    mov qword ptr gs:[dwell_slot], \\register",
    ".endm",
    "",
    ".globl dwell_enter, dwell_leave",
    "dwell_enter:",
    "    push rbx; push rbp; push r12; push r13; push r14; push r15",
    "    mov qword ptr gs:[{host_sp}], rsp",
    "    mov eax, {parts}",
    "    xor edx, edx",
    "    xrstor64 gs:[{vectors}]",
    "    mov rax, qword ptr gs:[{fs}]",
    "    wrfsbase rax",
    "    push qword ptr gs:[{flags}]",
    "    popfq",
    "    dwell_each_register dwell_load",
    "    mov rsp, qword ptr gs:[{sp}]",
    "    jmp qword ptr gs:[{resume}]",
    "",
    "dwell_leave:",
    "    mov qword ptr gs:[{sp}], rsp",
    "    mov rsp, qword ptr gs:[{host_sp}]",
    "    dwell_each_register dwell_save",
    "    pushfq",
    "    pop qword ptr gs:[{flags}]",
    "    push {default_flags}",
    "    popfq",
    "    rdfsbase rax",
    "    mov qword ptr gs:[{fs}], rax",
    "    mov rax, qword ptr gs:[{host_fs}]",
    "    wrfsbase rax",
    "    mov eax, {parts}",
    "    xor edx, edx",
    "    xsave64 gs:[{vectors}]",
    "    push {default_mxcsr}",
    "    ldmxcsr [rsp]",
    "    pop rax",
    "    pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx",
    "    ret",
    vectors = const offset_of!(Context, cpu.vectors),
    general = const offset_of!(Context, cpu.general),
    sp = const offset_of!(Context, cpu.general) + 8 * 4,
    flags = const offset_of!(Context, cpu.flags),
    fs = const offset_of!(Context, cpu.fs),
    resume = const offset_of!(Context, resume),
    host_sp = const offset_of!(Context, host_sp),
    host_fs = const offset_of!(Context, host_fs),
    parts = const Vectors::PARTS,
    default_flags = const DEFAULT_FLAGS,
    default_mxcsr = const DEFAULT_MXCSR,
);

unsafe extern "C" {
    /// Runs translated code with the registers in the context that `gs` points at.
    pub fn dwell_enter();
    safe static dwell_leave: u8;
}

/// Where translated code jumps to exit.
pub fn leave_address() -> u64 {
    sys::address(&dwell_leave)
}

/// The base of the calling thread's `fs`.
pub fn fs_base() -> u64 {
    let base;
    // SAFETY: it only reads a register, with an instruction that the loader has required.
    unsafe { asm!("rdfsbase {}", out(reg) base, options(nomem, nostack, preserves_flags)) };
    base
}

/// Points `gs` at a context.
///
/// # Safety
/// The context must outlive the calling thread's use of it.
pub unsafe fn set_context(context: *mut Context) {
    // SAFETY: nothing else in the process uses `gs`.
    unsafe { asm!("wrgsbase {}", in(reg) context, options(nostack, preserves_flags)) };
}

/// The calling thread's context.
pub fn current_context() -> *mut Context {
    let context;
    // SAFETY: only threads that have set their context call this.
    unsafe {
        asm!("mov {}, qword ptr gs:[{}]", out(reg) context, const offset_of!(Context, own), options(nostack, preserves_flags))
    };
    context
}

/// The function that a thread starts in.
pub type Start<T> = unsafe extern "C" fn(*mut T) -> !;

/// Leaves the current stack for good, and calls `start` on another.
///
/// # Safety
/// `stack` must be the aligned top of unused memory, and `start` must be sound with `argument`.
pub unsafe fn move_to<T>(stack: u64, start: Start<T>, argument: *mut T) -> ! {
    // SAFETY: the caller vouches for it.
    unsafe {
        asm!("mov rsp, {}", "call {}", in(reg) stack, in(reg) start, in("rdi") argument, options(noreturn))
    }
}

/// Makes a thread that calls `start` on `stack`. `ids` are where the kernel puts and clears its id.
///
/// # Safety
/// As for [`move_to`].
pub unsafe fn clone<T>(flags: u64, ids: [u64; 2], stack: u64, start: Start<T>, argument: *mut T) -> Answer {
    let result: usize;
    // SAFETY: the parent sees a plain system call, and the child never comes back into its frames.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r13",
            "call r12",
            "2:",
            inout("rax") libc::SYS_clone as usize => result,
            in("rdi") flags, in("rsi") stack, in("rdx") ids[0], in("r10") ids[1], in("r12") start, in("r13") argument,
            out("rcx") _, out("r11") _,
        );
    }
    Errno::from_ret(result).map(|id| id as u64)
}

/// Unmaps memory that may hold the current stack, and ends the thread.
///
/// # Safety
/// No other thread may rely on that memory, and all signals must be blocked.
pub unsafe fn unmap_and_exit(start: u64, bytes: u64, status: u64) -> ! {
    // SAFETY: nothing after the first call touches memory.
    unsafe {
        asm!(
            "syscall",
            "mov eax, {exit}",
            "mov rdi, rdx",
            "syscall",
            exit = const libc::SYS_exit,
            in("rax") libc::SYS_munmap, in("rdi") start, in("rsi") bytes, in("rdx") status,
            options(noreturn, nostack),
        )
    }
}
