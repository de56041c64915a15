//! The functions that this library stands in front of.

use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;

use crate::entries::{Call, entry};
use crate::events::{allocate, free as release, reallocate};
use crate::sys::{self, Next};
use crate::{pages, sampling, symbols};

// Most calls are not sampled, and for the two commonest kinds a few instructions find that out.
entry!(
    malloc,
    [
        "mov rax, [rip + dwell_thread@gottpoff]",
        "mov r11, fs:[rax]",
        "sub r11, rdi",
        "jbe 2f",
        "dec r11",
        "mov fs:[rax], r11",
        "jmp [rip + {next}]"
    ],
    [],
    sized::<0>
);

macro_rules! releasing {
    ($($name:ident)*) => {
        $(entry!(
            $name,
            [
                "cmp byte ptr [rip + {trusted}], 0", "je 2f",
                "mov eax, edi", "shr eax, {shift}", "movzx eax, ax",
                "lea r11, [rip + {filter}]", "cmp word ptr [r11 + 2 * rax], 0", "jne 2f",
                "jmp [rip + {next}]"
            ],
            [trusted = sym sampling::FILTER_DECIDES, filter = sym sampling::FILTER, shift = const sampling::FILTER_SHIFT],
            release
        );)*
        static RELEASING: &[&Next] = &[$(&$name::NEXT),*];
    };
}

macro_rules! handled {
    ($list:ident: $($body:expr => $($name:ident)*;)*) => {
        $($(entry!($name, [], [], $body);)*)*
        static $list: &[&Next] = &[$($(&$name::NEXT,)*)*];
    };
}

releasing! {
    free dallocx sdallocx mi_free mi_free_size mi_free_aligned mi_free_size_aligned tc_free tc_free_sized
    free_sized free_aligned_sized
    _ZdlPv _ZdlPvm _ZdlPvRKSt9nothrow_t _ZdlPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
    _ZdaPv _ZdaPvm _ZdaPvRKSt9nothrow_t _ZdaPvSt11align_val_t _ZdaPvmSt11align_val_t _ZdaPvSt11align_val_tRKSt9nothrow_t
}

handled! { PLAIN:
    sized::<0> => _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t mi_malloc mi_new tc_malloc;
}

handled! { OTHERS:
    sized::<0> => valloc pvalloc mallocx mi_zalloc mi_malloc_aligned mi_zalloc_aligned mi_new_aligned
        _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t;
    sized::<1> => aligned_alloc memalign tc_memalign;
    |call, next| allocate(call, product(call, 0), || call.forward(next)) => calloc mi_calloc mi_mallocn mi_new_n tc_calloc;
    |call, next| reallocate(call, call.arguments[1], next) => realloc rallocx mi_realloc mi_realloc_aligned tc_realloc;
    |call, next| reallocate(call, product(call, 1), next) => reallocarray;
    through_pointer => posix_memalign tc_posix_memalign;
    // mimalloc has its own, which do not call `malloc`.
    |call, next| duplicate(call, usize::MAX, next) => strdup mi_strdup;
    |call, next| duplicate(call, call.arguments[1], next) => strndup;
    pages::map => mmap mmap64;
    pages::unmap => munmap;
    pages::remap => mremap;
    pages::protect => mprotect;
}

#[inline(always)]
fn sized<const SIZE: usize>(call: &Call, next: &Next) -> usize {
    allocate(call, call.arguments[SIZE], || call.forward(next))
}

fn product(call: &Call, first: usize) -> usize {
    call.arguments[first].saturating_mul(call.arguments[first + 1])
}

fn through_pointer(call: &Call, next: &Next) -> usize {
    let ([result, _, size, ..], mut error) = (call.arguments, 0);
    allocate(call, size, || {
        error = call.forward(next);
        // SAFETY: after a success the caller's variable holds the block.
        if error as i32 == 0 { unsafe { *(result as *const usize) } } else { 0 }
    });
    error
}

fn duplicate(call: &Call, limit: usize, next: &Next) -> usize {
    unsafe extern "C" {
        fn strnlen(text: *const c_char, limit: usize) -> usize;
    }
    let text = call.arguments[0] as *const c_char;
    // SAFETY: the function is about to read the same bytes.
    let length = if text.is_null() { 0 } else { unsafe { strnlen(text, limit) } };
    allocate(call, length + 1, || call.forward(next))
}

/// The allocator's own `malloc`, after looking up the two functions that assembly jumps to unchecked.
pub fn real_malloc() -> usize {
    free::NEXT.address();
    malloc::NEXT.address()
}

/// Looks up every function, and withdraws those that the program would not have had without this library.
pub fn prepare() {
    let lacks = |next: &Next| next.address() == 0;
    let lacking = |name: &CStr| {
        [RELEASING, PLAIN, OTHERS].into_iter().flatten().any(|next| next.name == name && lacks(next))
    };
    symbols::withdraw(lacking);
    // A weak reference may be bound to one already, and then gets the nearest thing.
    for (list, substitute) in [(RELEASING, &free::NEXT), (PLAIN, &malloc::NEXT)] {
        list.iter()
            .for_each(|next| _ = next.found.compare_exchange(0, substitute.address(), Relaxed, Relaxed));
    }
    sys::clear_lookup_error();
}

/// Whether the program's calls to `malloc` go elsewhere, as to an allocator that is linked into it.
pub fn is_bypassed() -> bool {
    let first = sys::first_definition(c"malloc");
    // A program that is not position-independent can have a stub of its own, which only leads here.
    !symbols::own_extent().contains(&first) && symbols::is_definition(first)
}
