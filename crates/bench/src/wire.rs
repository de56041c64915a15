//! What dwell and its launcher say to each other. Both are built from this file, for one machine.

/// Which of the launcher's arguments make up the command to run. A spare argument follows each command.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub start: usize,
    pub end: usize,
}

/// Linux's `struct rusage`. Times are seconds and microseconds.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub user: [i64; 2],
    pub system: [i64; 2],
    pub peak_kibibytes: i64,
    _sizes: [i64; 3],
    pub minor_faults: i64,
    pub major_faults: i64,
    _traffic: [i64; 6],
    pub voluntary_switches: i64,
    pub involuntary_switches: i64,
}

/// How a run went.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Reply {
    pub nanoseconds: i64,
    /// As `wait` gives it.
    pub status: i32,
    /// Why the command did not start, or 0.
    pub errno: i32,
    pub usage: Usage,
}

/// A value that travels as its bytes.
///
/// # Safety
/// The type must hold only integers, with no padding.
pub unsafe trait Message: Default {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: every byte is initialized and may take any value, as the trait demands.
        unsafe { core::slice::from_raw_parts_mut(core::ptr::from_mut(self).cast(), size_of::<Self>()) }
    }
}

// SAFETY: two integers of one size.
unsafe impl Message for Request {}
// SAFETY: integers of 8 bytes, and one pair of 4.
unsafe impl Message for Reply {}
