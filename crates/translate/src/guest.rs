//! Reads and writes memory at addresses that the guest chose, and may have chosen badly.

use std::arch::global_asm;
use std::ffi::CString;

use bytemuck::Pod;

use crate::sys::{self, Answer, Errno, PAGE};

/// The kernel's limit on one argument of `exec`, which is above its limit on a path.
const MAX_STRING_BYTES: usize = 32 * PAGE as usize;

// A fault in the copy makes the signal handler resume at the label that reports failure.
global_asm!(
    ".globl dwell_copy, dwell_copy_risk, dwell_copy_failed",
    "dwell_copy:",
    "    mov rcx, rdx",
    "dwell_copy_risk:",
    "    rep movsb",
    "    mov eax, 1",
    "    ret",
    "dwell_copy_failed:",
    "    xor eax, eax",
    "    ret",
);

unsafe extern "C" {
    fn dwell_copy(to: u64, from: u64, bytes: usize) -> bool;
    safe static dwell_copy_risk: u8;
    safe static dwell_copy_failed: u8;
}

/// Where to go on after a fault at `pc`, if that is in the copy.
pub fn recovery(pc: u64) -> Option<u64> {
    (pc == sys::address(&dwell_copy_risk)).then(|| sys::address(&dwell_copy_failed))
}

pub fn read_into(address: u64, bytes: &mut [u8]) -> Answer<()> {
    // SAFETY: it writes only to `bytes`, and survives a bad source.
    let copied = unsafe { dwell_copy(sys::address_mut(bytes), address, bytes.len()) };
    copied.then_some(()).ok_or(Errno::EFAULT)
}

pub fn write_bytes(address: u64, bytes: &[u8]) -> Answer<()> {
    // SAFETY: the guest asked for this write and could have made it itself. It survives a bad destination.
    let copied = unsafe { dwell_copy(address, sys::address(bytes), bytes.len()) };
    copied.then_some(()).ok_or(Errno::EFAULT)
}

pub fn read<T: Pod>(address: u64) -> Answer<T> {
    let mut value = T::zeroed();
    read_into(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
}

pub fn write<T: Pod>(address: u64, value: &T) -> Answer<()> {
    write_bytes(address, bytemuck::bytes_of(value))
}

/// Reads an argument that may be a null pointer.
pub fn read_optional<T: Pod>(address: u64) -> Answer<Option<T>> {
    (address != 0).then(|| read(address)).transpose()
}

/// Writes a result that the guest may have declined with a null pointer.
pub fn write_optional<T: Pod>(address: u64, value: &T) -> Answer<()> {
    if address == 0 { Ok(()) } else { write(address, value) }
}

pub fn string(mut address: u64) -> Answer<CString> {
    const PIECE: u64 = 64;
    let mut bytes = Vec::new();
    while bytes.len() < MAX_STRING_BYTES {
        // An aligned piece cannot reach into a page that the string does not.
        let piece = &mut [0; PIECE as usize][(address % PIECE) as usize..];
        read_into(address, piece)?;
        bytes.extend(piece.iter().take_while(|&&byte| byte != 0));
        if piece.contains(&0) {
            return CString::new(bytes).map_err(|_| Errno::EINVAL);
        }
        address += piece.len() as u64;
    }
    Err(Errno::E2BIG)
}

/// The words from `address` up to the first that is 0.
pub fn pointers(address: u64) -> Answer<Vec<u64>> {
    let words = (address..).step_by(8).take_while(|_| address != 0).map(read);
    words.take_while(|word| *word != Ok(0)).collect()
}

/// A list such as `argv`.
pub fn strings(address: u64) -> Answer<Vec<CString>> {
    pointers(address)?.into_iter().map(string).collect()
}
