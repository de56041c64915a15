//! The lists on a program's first stack: arguments, environment and auxiliary vector.

use std::ffi::{CStr, c_char};

use super::elf::{Image, SEGMENT_HEADER_BYTES};
use crate::sys;

/// What the kernel gave the translator.
pub struct Startup {
    pub arguments: Vec<&'static CStr>,
    pub environment: Vec<&'static CStr>,
    auxiliary: Vec<[u64; 2]>,
    /// The address of the argument count. The stack below is free once the translator has left it.
    bottom: u64,
}

impl Startup {
    /// # Safety
    /// The pointers must be to the lists that the kernel made.
    pub unsafe fn read(arguments: *const *const c_char, environment: *const *const c_char) -> Self {
        // SAFETY: each list ends with a 0, the auxiliary vector follows the environment, and all of it lasts.
        unsafe {
            let strings = |list: *const *const c_char| {
                let pointers = (0..).map(|index| *list.add(index)).take_while(|string| !string.is_null());
                pointers.map(|string| CStr::from_ptr(string)).collect::<Vec<_>>()
            };
            let variables = strings(environment);
            let pairs = environment.add(variables.len() + 1).cast::<[u64; 2]>();
            let auxiliary =
                (0..).map(|index| *pairs.add(index)).take_while(|pair| pair[0] != libc::AT_NULL).collect();
            Self {
                arguments: strings(arguments),
                environment: variables,
                auxiliary,
                bottom: arguments as u64 - 8,
            }
        }
    }

    pub fn auxiliary_value(&self, key: u64) -> u64 {
        self.auxiliary.iter().find(|pair| pair[0] == key).map_or(0, |pair| pair[1])
    }

    /// The same lists for the guest, from its stack pointer up.
    pub fn words_for(&self, program: &Image, loader: Option<&Image>, path: &CStr) -> Vec<u64> {
        let auxiliary = self.auxiliary.iter().flat_map(|&[key, own]| {
            let value = match key {
                libc::AT_PHDR => program.headers.0,
                libc::AT_PHNUM => program.headers.1,
                libc::AT_PHENT => SEGMENT_HEADER_BYTES,
                libc::AT_ENTRY => program.entry,
                libc::AT_BASE => loader.map_or(0, |loader| loader.bias),
                libc::AT_EXECFN => sys::address(path),
                _ => own,
            };
            [key, value]
        });
        let lists = [&self.arguments, &self.environment].into_iter();
        let pointers = lists.flat_map(|list| list.iter().map(|&string| sys::address(string)).chain([0]));
        [self.arguments.len() as u64]
            .into_iter()
            .chain(pointers)
            .chain(auxiliary)
            .chain([libc::AT_NULL, 0])
            .collect()
    }

    /// Where on the kernel's stack these words can go.
    pub fn room_for(&self, words: &[u64]) -> u64 {
        (self.bottom - size_of_val(words) as u64) & !15
    }
}
