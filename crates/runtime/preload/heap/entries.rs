//! The way from the program's call into Rust, and on to the allocator.

use core::arch::naked_asm;
use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use crate::lane::Writer;
use crate::sampling::Dice;
use crate::sys::{self, Next};

/// What a thread is in the middle of. One function of an allocator often calls another, and only the
/// outermost call counts.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Doing {
    Nothing,
    Allocating,
    Freeing,
    /// Only a signal handler can call in now.
    Sending,
}

/// What each thread keeps. All zeros is the state before it starts.
#[repr(C)]
pub struct Thread {
    /// The bytes that may pass before the next sample. Assembly expects it first.
    pub until: Cell<usize>,
    /// The last block that was sent, and `until` just after it.
    pub latest: Cell<(usize, usize)>,
    pub doing: Cell<Doing>,
    pub dice: Dice,
    pub writer: Writer,
    resolving: Cell<bool>,
}

sys::per_thread!(Thread);

impl Thread {
    #[inline(always)]
    pub fn while_doing<T>(&self, doing: Doing, work: impl FnOnce() -> T) -> T {
        let before = self.doing.replace(doing);
        let result = work();
        self.doing.set(before);
        result
    }
}

/// The program's call, as [`enter`] leaves it on the stack.
#[repr(C)]
pub struct Call {
    pub base: usize,
    pub arguments: [usize; 6],
    pub return_address: usize,
}

impl Call {
    /// The caller's stack pointer.
    pub fn stack(&self) -> usize {
        &raw const *self as usize + size_of::<Self>()
    }

    /// Makes the same call to `next`. The result is 0 if there is no such function.
    #[inline(always)]
    pub fn forward(&self, next: &Next) -> usize {
        let [a, b, c, d, e, f] = self.arguments;
        if next.found.load(Relaxed) == 0 && !resolve(next) {
            return 0;
        }
        // SAFETY: the program made this very call, and a C function ignores further arguments.
        unsafe {
            next.get::<extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize>()(a, b, c, d, e, f)
        }
    }
}

/// Before glibc 2.34 `dlsym` itself calls `calloc`, and copes if that fails.
#[cold]
fn resolve(next: &Next) -> bool {
    let resolving = &current().resolving;
    if resolving.replace(true) {
        return false;
    }
    let found = next.address() != 0;
    resolving.set(false);
    found
}

/// Calls the `extern "C" fn(&Call) -> usize` in `r11`. Its personality routine stands in for a destructor
/// when `operator new` throws, since no Rust frame in between has anything to clean up.
#[unsafe(naked)]
pub extern "C" fn enter() {
    const PC_RELATIVE_32: u8 = 0x1b;
    naked_asm!(
        ".cfi_startproc", ".cfi_personality {encoding}, {personality}",
        "sub rsp, 56", ".cfi_def_cfa_offset 64",
        "mov [rsp], rbp", "mov [rsp + 8], rdi", "mov [rsp + 16], rsi", "mov [rsp + 24], rdx",
        "mov [rsp + 32], rcx", "mov [rsp + 40], r8", "mov [rsp + 48], r9",
        "mov rdi, rsp", "call r11",
        "add rsp, 56", ".cfi_def_cfa_offset 8", "ret", ".cfi_endproc",
        encoding = const PC_RELATIVE_32,
        personality = sym unwinding,
    )
}

extern "C" fn unwinding(_version: i32, actions: i32) -> i32 {
    const CLEANUP_PHASE: i32 = 2;
    const CONTINUE_UNWINDING: i32 = 8;
    if actions & CLEANUP_PHASE != 0 {
        current().doing.set(Doing::Nothing);
    }
    CONTINUE_UNWINDING
}

/// Exports `$name`, which runs `$body` unless the assembly before it jumps to `{next}`.
macro_rules! entry {
    ($name:ident, [$($shortcut:literal),*], [$($operands:tt)*], $body:expr) => {
        #[allow(non_snake_case, reason = "the name is the C++ library's")]
        mod $name {
            use super::*;

            pub static NEXT: Next = Next::new(
                match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                },
            );

            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            pub extern "C" fn $name() {
                core::arch::naked_asm!(
                    $($shortcut,)* "2:", "lea r11, [rip + {handler}]", "jmp {enter}", "/* {next} */",
                    handler = sym handler, enter = sym $crate::entries::enter, next = sym NEXT, $($operands)*
                )
            }

            extern "C" fn handler(call: &Call) -> usize {
                let body: fn(&Call, &Next) -> usize = $body;
                body(call, &NEXT)
            }
        }
    };
}

pub(crate) use entry;
